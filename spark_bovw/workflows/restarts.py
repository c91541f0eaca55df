"""Going on where a job stopped: stages that are skipped, and attempts that meet another."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.errors import DamagedFileError, InputError, StartAgainError, StorageError
from spark_bovw.store.formats import FORMAT
from spark_bovw.store.runs import RUN, SET_ASIDE, Earlier, Run, set_aside
from spark_bovw.store.stage_folders import StageFolder

Result = TypeVar("Result")

STAGES = ("ingest", "extract", "dictionaries", "encode", "kernels", "weights", "train", "evaluate")
_ATTEMPTS = 4


def persistently(
    job: Callable[[], Result], on_damage: Callable[[], object] | None = None
) -> Result:
    """Start again where a file of ours has gone: another attempt has finished, and tidied up.

    That costs little, since whatever either has committed is kept.
    """
    for _ in range(_ATTEMPTS - 1):
        try:
            return job()
        except DamagedFileError as error:
            if on_damage is None:
                raise
            log.warning("%s", error)
            on_damage()
            on_damage = None
        except (FileNotFoundError, StartAgainError) as error:
            log.info("starting again: %s", error)
    try:
        return job()
    except FileNotFoundError as error:
        raise StorageError(f"a file went missing as it was being used: {error}") from error


@dataclass
class Checkpoints:
    """A run's stages. Each one's fingerprint covers its settings and all before it."""

    out: Location
    cluster: Cluster
    first: str
    """Earlier stages must be finished already."""
    folders: dict[str, StageFolder] = field(default_factory=dict)
    manifests: dict[str, Json] = field(default_factory=dict)
    ran: list[str] = field(default_factory=list)
    before_work: Callable[[str], object] = bool
    """Called with the name of the next stage that has to run, and then forgotten."""
    _chain: object = FORMAT

    def is_wanted(self, name: str) -> bool:
        return STAGES.index(name) >= STAGES.index(self.first)

    def folder(self, name: str) -> Location:
        return self.folders[name].location

    def stage(
        self,
        name: str,
        depends_on: object,
        work: Callable[[Location], Json],
        stands: Callable[[Json], bool] = bool,
    ) -> Json:
        """The manifest. `stands` says whether what the stage left in the index is still there."""
        folder = self.folders[name] = StageFolder(self.out, name, digest(self._chain, depends_on))
        manifest = folder.manifest()
        if manifest is None or not stands(manifest):
            if not self.is_wanted(name):
                raise InputError(self._not_ready(folder))
            manifest = self._run(folder, work)
        elif self.is_wanted(name):
            log.info("%s: skipped, up to date", name)
        self.manifests[name], self._chain = manifest, (folder.fingerprint, manifest.get("result"))
        return manifest

    def finish(self, run: Run) -> None:
        (self.out / RUN).write_json(run.plain())
        (self.out / SET_ASIDE).delete()
        for folder in self.folders.values():
            folder.remove_others()

    def _run(self, folder: StageFolder, work: Callable[[Location], Json]) -> Json:
        self.before_work(folder.stage)
        self.before_work = bool
        log.info("%s: started", folder.stage)
        set_aside(self.out)
        folder.begin()
        started = time.monotonic()
        with self.cluster.stage(folder.stage):
            facts = work(folder.location)
        manifest = folder.commit(facts, round(time.monotonic() - started, 2))
        earlier = Earlier.in_place(self.out)
        folder.remove_others((earlier.inventory.parent, earlier.model.parent) if earlier else ())
        if reason := manifest.get("skipped"):
            log.info("%s: skipped, %s", folder.stage, reason)
        else:
            log.info("%s: done in %.1f s", folder.stage, manifest["seconds"])
            self.ran.append(folder.stage)
        return manifest

    def _not_ready(self, folder: StageFolder) -> str:
        state = "has not been run"
        if folder.location.parent.children():
            state = "is stale or unfinished: the settings or the images changed, or it was stopped"
        return (
            f"{self.first} needs {folder.stage}, which {state}. "
            f"Run `spark-bovw {folder.stage}` with the same options, or `spark-bovw run`"
        )
