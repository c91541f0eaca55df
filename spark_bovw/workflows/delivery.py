"""Putting a stage's results where users look. A rerun repairs them, and else touches nothing."""

from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import (
    review_metrics,
    warn_of_shortfalls,
    warn_of_small_classes,
    warn_of_unshared_classes,
)
from spark_bovw.config.settings import Settings
from spark_bovw.report.page import write_report
from spark_bovw.stages import ingest
from spark_bovw.store import runs
from spark_bovw.store.models import copy_model
from spark_bovw.store.runs import Run
from spark_bovw.store.tables import copy_table, remove_table
from spark_bovw.workflows.restarts import Checkpoints

_EVALUATION = (runs.METRICS, runs.TEST_PREDICTIONS, runs.KERNEL_SAMPLE)


def deliver(stage: str, checkpoints: Checkpoints, archive: Archive, settings: Settings) -> None:
    folder, out = checkpoints.folder(stage), checkpoints.out
    if stage == "ingest":
        ingest.review(checkpoints.manifests[stage], out / runs.INVENTORY)
        copy_table(folder / runs.INVENTORY, out / runs.INVENTORY)
    if stage == "train":
        if not (out / runs.RUN).stat():  # These would describe an earlier model.
            for name in (*_EVALUATION, runs.REPORT, runs.SUSPECTS):
                remove_table(out / name)
        copy_model(runs.model_folder(folder, 0), out / runs.MODEL)
        warn_of_shortfalls(checkpoints.manifests[stage].get("shortfalls", ()))
        if (folder / runs.SUSPECTS).stat():
            (folder / runs.SUSPECTS).copy_to(out / runs.SUSPECTS)
    if stage == "evaluate":
        for name in (name for name in _EVALUATION if (folder / name).stat()):
            copy_table(folder / name, out / name)
        run = Run(out, str(archive.location), archive.base, settings, checkpoints.manifests)
        is_current = (out / runs.RUN).stat() and (out / runs.RUN).read_json() == run.plain()
        if not is_current or not (out / runs.REPORT).stat():
            write_report(run)
            checkpoints.finish(run)
        counts = checkpoints.manifests["ingest"]
        tested = [name for name, each in run.metrics["per_class"].items() if each["support"]]
        warn_of_unshared_classes(counts["classes"], tested)
        review_metrics(run.metrics)
        if settings.classifier.class_weight == "none":
            warn_of_small_classes(run.metrics)
