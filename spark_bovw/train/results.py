"""The result files in a run's folder. A rerun repairs them, and leaves intact ones alone."""

from collections.abc import Sequence

from spark_bovw.common import alarms
from spark_bovw.engine import Stages
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import copy_table, remove_table
from spark_bovw.train import ingest, runs
from spark_bovw.train.kinds import trainer_for
from spark_bovw.train.label_history import LabelHistory
from spark_bovw.train.models import copy_model
from spark_bovw.train.report.page import write_report
from spark_bovw.train.runs import Earlier, FinishedRun
from spark_bovw.train.stage_records import Ingested, Trained

_EVALUATION = (runs.METRICS, runs.TEST_PREDICTIONS, runs.KERNEL_SAMPLE)


def review(stage: str, stages: Stages) -> None:
    """Log what the user should know of a finished stage."""
    if stage == "ingest":
        ingest.review(stages.manifest(stage, Ingested), stages.root.parent / runs.INVENTORY)
    if stage == "train":
        trained = stages.manifest(stage, Trained)
        alarms.warn_of_shortfalls(trained.shortfalls)
        alarms.warn_of_strangers(trained.strangers)


def expose(names: Sequence[str], stages: Stages) -> None:
    """Put these finished stages' results in the run's folder, in the place of any earlier ones."""
    out = stages.root.parent
    earlier = Earlier.in_place(out)  # The next evaluation compares with its model.
    needed = (earlier.inventory.parent, earlier.model.parent) if earlier else ()
    if earlier is None or _differ(stages, earlier.run):
        runs.set_aside(out)
    for name in names:
        stages.checkpoints[name].remove_others(needed)
        _copy_results(name, stages.folder(name), out)


def _differ(stages: Stages, run: FinishedRun) -> bool:
    recorded = run.stages.by_name()
    return any(manifest != recorded[name] for name, manifest in stages.manifests.items())


def _copy_results(stage: str, folder: Location, out: Location) -> None:
    if stage == "ingest":
        copy_table(folder / runs.INVENTORY, out / runs.INVENTORY)
    if stage == "train":
        if not (out / runs.RUN).stat():  # These would describe an earlier model.
            for name in (*_EVALUATION, runs.REPORT, runs.SUSPECTS):
                remove_table(out / name)
        copy_model(runs.model_folder(folder, 0), out / runs.MODEL)
        if (folder / runs.SUSPECTS).stat():
            (folder / runs.SUSPECTS).copy_to(out / runs.SUSPECTS)
    if stage == "evaluate":
        for name in _EVALUATION:
            if (folder / name).stat():
                copy_table(folder / name, out / name)


def finish(run: FinishedRun, stages: Stages, history: LabelHistory) -> None:
    """Write the report and `run.json`, remove what only earlier runs needed, and log warnings."""
    record = run.out / runs.RUN
    history.save()
    if not (
        record.stat() and record.read_json() == run.to_json() and (run.out / runs.REPORT).stat()
    ):
        write_report(run)
        record.write_json(run.to_json())
        (run.out / runs.SET_ASIDE).delete()
        history.remove_outdated()
        for checkpoint in stages.checkpoints.values():
            checkpoint.remove_others()
    run.metrics.warn_of_one_class()
    census = run.stages.ingest.census
    alarms.warn_of_flat_images(census.flat, census.images.accepted)
    trainer_for(run.settings).review(run)
