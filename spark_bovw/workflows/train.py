"""The stages in order: which are finished, which must run, and what the user finds afterwards."""

import time
from typing import Protocol

from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.errors import InputError
from spark_bovw.report.page import write_report
from spark_bovw.stages import (
    dictionaries,
    encode,
    evaluate,
    extract,
    ingest,
    kernels,
    train,
    weights,
)
from spark_bovw.stages.job import Job
from spark_bovw.store import inventory
from spark_bovw.store.models import FORMAT, copy_model
from spark_bovw.store.runs import KERNEL_SAMPLE, METRICS, REPORT, RUN, TEST_PREDICTIONS, Run
from spark_bovw.store.stage_folders import Json, StageFolder
from spark_bovw.workflows import estimate


class Stage(Protocol):
    def depends_on(self, job: Job) -> object:
        """As JSON values, all that decides the result besides the stage before."""

    def run(self, job: Job, folder: StageFolder) -> Json:
        """Write the data, and return the counts for the manifest."""


STAGES: dict[str, Stage] = {
    "ingest": ingest,
    "extract": extract,
    "dictionaries": dictionaries,
    "encode": encode,
    "kernels": kernels,
    "weights": weights,
    "train": train,
    "evaluate": evaluate,
}


def run_stages(job: Job, first: str = "ingest", last: str = "evaluate") -> list[str]:
    """Bring the stages from `first` to `last` up to date. Returns those that had to run."""
    names, fingerprint, ran = list(STAGES), "", list[str]()
    if (job.out / RUN).stat() and (earlier := Run.read(job.out).images) != str(job.images):
        log.warning("%s holds a run on %s, whose model this one will replace", job.out, earlier)
    for name in names[: names.index(last) + 1]:
        fingerprint = digest(FORMAT, fingerprint, STAGES[name].depends_on(job))
        folder = job.folders[name] = StageFolder(job.out, name, fingerprint)
        manifest, is_wanted = folder.manifest(), names.index(name) >= names.index(first)
        if manifest is None and not is_wanted:
            raise InputError(_not_ready(folder, first))
        if manifest is None:
            if name != "ingest" and ran in ([], ["ingest"]):
                estimate.announce(job)
            manifest = _run_stage(job, folder)
            ran.append(name)
        elif is_wanted:
            log.info("%s: skipped, up to date", name)
        job.manifests[name] = manifest
        if is_wanted:
            _deliver(job, name)
    if last == "ingest":
        estimate.announce(job)
    return ran


def _run_stage(job: Job, folder: StageFolder) -> Json:
    log.info("%s: started", folder.stage)
    folder.begin()
    (job.out / RUN).delete()
    started = time.monotonic()
    with job.cluster.stage(folder.stage):
        facts = STAGES[folder.stage].run(job, folder)
    manifest = folder.commit(facts, round(time.monotonic() - started, 2))
    log.info("%s: done in %.1f s", folder.stage, manifest["seconds"])
    return manifest


def _not_ready(folder: StageFolder, wanted: str) -> str:
    state = "has not been run"
    if folder.has_earlier_result():
        state = "is stale or unfinished: the settings or the images changed, or it was stopped"
    return (
        f"{wanted} needs {folder.stage}, which {state}. "
        f"Run `spark-bovw {folder.stage}` with the same options, or `spark-bovw run`"
    )


def _deliver(job: Job, name: str) -> None:
    """Put a stage's results where users look. A rerun repairs this, and else touches nothing."""
    folder, out = job.folders[name], job.out
    if name == "ingest":
        ingest.review(job)
        (folder / inventory.FILE).copy_to(out / inventory.FILE)
    if name == "train":
        if not (out / RUN).stat():  # These would describe an earlier model.
            for file in (METRICS, TEST_PREDICTIONS, KERNEL_SAMPLE, REPORT):
                (out / file).delete()
        copy_model(job.model_folder(0), out / "model")
    if name == "evaluate":
        for file in {METRICS, TEST_PREDICTIONS, KERNEL_SAMPLE} & set(folder.files()):
            (folder / file).copy_to(out / file)
        run = Run(out, str(job.images), job.listing.base, job.settings, job.manifests)
        is_current = (out / RUN).stat() and (out / RUN).read_json() == run.plain()
        if not is_current or not (out / REPORT).stat():
            write_report(run)
            (out / RUN).write_json(run.plain())
