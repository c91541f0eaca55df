"""Checkpoints, which let a job resume where it stopped.

A job is a chain of stages. Each writes into a folder that is named by its fingerprint, which covers
its inputs and the stage before, and writes its manifest last. A stage with a matching manifest is
skipped. Results are deterministic, so two attempts that are alive at once write the same files.
"""

import re
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json, Result
from spark_bovw.errors import (
    DamagedFileError,
    InputError,
    OvertakenError,
    StartAgainError,
    StorageError,
)
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import FORMAT, Location, read_versioned

if TYPE_CHECKING:
    from spark_bovw.engine.base import Engine


_ATTEMPTS = 4
_MANIFEST, _STARTED = "manifest.json", ".started"
FINGERPRINT = re.compile("[0-9a-f]{16}")


@dataclass(frozen=True)
class Checkpoint:
    root: Location
    stage: str
    fingerprint: str

    @property
    def location(self) -> Location:
        return self.root / self.stage / self.fingerprint

    def __truediv__(self, name: str) -> Location:
        return self.location / name

    def files(self) -> dict[str, int]:
        """The size of each completely written data file, by its relative path."""
        return dict(_walk(self.location, ""))

    def manifest(self) -> Json | None:
        """The manifest, if the stage finished and its files are as it left them."""
        try:
            manifest = read_versioned(self / _MANIFEST)
        except (FileNotFoundError, InputError):
            return None
        files = self.files()
        if manifest.get("files") != digest(files) or any(is_cut(self / name) for name in files):
            return None
        return manifest

    def others(self) -> list[Location]:
        """The stage's folders for other fingerprints, that is, for other settings or inputs."""
        names = filter(FINGERPRINT.fullmatch, (c.name for c in self.location.parent.children()))
        return [self.location.parent / name for name in names if name != self.fingerprint]

    def begin(self) -> None:
        """Discard a damaged result, check that writing works, and invalidate the `others`."""
        if (self / _MANIFEST).stat() and not self.manifest():
            self.location.delete()
        (self / _STARTED).write(b"")
        for other in self.others():
            (other / _MANIFEST).delete()

    def commit(self, facts: Json, seconds: float) -> Json:
        files = self.files()
        if not (self / _STARTED).stat():  # A manifest would mark the remaining files as complete.
            raise StartAgainError(f"another job removed {self.location} as it was being written")
        manifest = {"format": FORMAT, "stage": self.stage, "fingerprint": self.fingerprint}
        manifest |= {"seconds": seconds, "files": digest(files), "bytes": sum(files.values())}
        (self / _MANIFEST).write_json(manifest | facts)
        return manifest | facts

    def remove_others(self, keep: Collection[Location] = ()) -> None:
        for other in self.others():
            if other not in keep:
                other.delete()


@dataclass
class Stages:
    """One attempt at a job's chain of stages, whose checkpoints lie in `root`."""

    root: Location
    engine: "Engine"
    fingerprint: object = FORMAT
    """The fingerprint of everything that the next stage builds on."""
    before_work: Callable[[Checkpoint], object] = bool
    """Called before a stage that has to run."""
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    manifests: dict[str, Json] = field(default_factory=dict)
    ran: list[str] = field(default_factory=list)

    def run(
        self,
        name: str,
        depends_on: object,
        work: Callable[[Location], Json],
        stands: Callable[[Json], bool] = bool,
    ) -> Json:
        """Do the work in the stage's folder, unless it is done. Returns the stage's manifest.

        `stands` says whether what the stage left outside its folder is still there.
        """
        checkpoint = Checkpoint(self.root, name, digest(self.fingerprint, depends_on))
        self.checkpoints[name], manifest = checkpoint, checkpoint.manifest()
        if manifest is None or not stands(manifest):
            manifest = self._run(checkpoint, work)
        else:
            log.info("%s: skipped, up to date", name)
        self.manifests[name] = manifest
        self.fingerprint = checkpoint.fingerprint, manifest.get("result")
        return manifest

    def folder(self, name: str) -> Location:
        return self.checkpoints[name].location

    def _run(self, checkpoint: Checkpoint, work: Callable[[Location], Json]) -> Json:
        self.before_work(checkpoint)
        log.info("%s: started", name := checkpoint.stage)
        checkpoint.begin()
        started = time.monotonic()
        with self.engine.stage(name):
            facts = work(checkpoint.location)
        manifest = checkpoint.commit(facts, round(time.monotonic() - started, 2))
        if reason := manifest.get("skipped"):
            log.info("%s: skipped, %s", name, reason)
        else:
            log.info("%s: done in %.1f s", name, manifest["seconds"])
            self.ran.append(name)
        return manifest


def with_retries(
    job: Callable[[], Result], on_damage: Callable[[], object] | None = None
) -> Result:
    """Run the job, and retry if a file vanishes because another attempt finished and tidied up.

    A retry costs little, since whatever either attempt has committed is kept.
    """
    failures = 0
    while True:
        try:
            return job()
        except DamagedFileError as error:
            if on_damage is None:
                raise
            log.warning("%s", error)
            on_damage()
            on_damage = None
        except (FileNotFoundError, StartAgainError) as error:
            # Being overtaken is no failure, since the other job made progress.
            failures += not isinstance(error, OvertakenError)
            if failures < _ATTEMPTS:
                log.info("starting again: %s", error)
            elif isinstance(error, StartAgainError):
                raise
            else:
                raise StorageError(f"a file went missing as it was being used: {error}") from error


def _walk(folder: Location, prefix: str) -> Iterator[tuple[str, int]]:
    for child in folder.children():
        if child.is_folder:
            yield from _walk(folder / child.name, f"{prefix}{child.name}/")
        elif child.name != _MANIFEST and not child.name.startswith("."):
            yield prefix + child.name, child.size
