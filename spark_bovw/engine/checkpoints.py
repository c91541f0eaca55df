"""Checkpoints, which let a job resume where it stopped.

A job is a chain of stages. Each writes into a folder that is named by its fingerprint, which covers
its inputs and the stage before, and writes its manifest last. A stage with a matching manifest is
skipped. Results are deterministic, so two attempts that are alive at once write the same files.
"""

import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.records import from_json, to_json
from spark_bovw.common.types import Result
from spark_bovw.errors import (
    DamagedFileError,
    OvertakenError,
    StartAgainError,
    StorageError,
)
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import FORMAT, Location, read_versioned

if TYPE_CHECKING:
    from spark_bovw.engine.base import Engine


_ATTEMPTS = 4
_MANIFEST = "manifest.json"
_STARTED = ".started"
FINGERPRINT = re.compile("[0-9a-f]{16}")


@dataclass(frozen=True, kw_only=True)
class StageRecord:
    """What a stage says of its work. Each stage adds fields of its own, and it is the manifest."""

    fingerprint: str = ""
    seconds: float = 0
    bytes: int = 0
    """The size of what it wrote."""
    files: str = ""
    """A digest of the names and sizes of the files in its folder."""
    skipped: str | None = None
    """Why there was nothing to do."""
    result: str | list[str] | None = None
    """Digests of results that the fingerprint does not decide. The next stage depends on them."""


Manifested = TypeVar("Manifested", bound=StageRecord)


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

    def manifest(self, kind: type[Manifested]) -> Manifested | None:
        """The manifest, if the stage finished and its files are as it left them."""
        try:
            manifest = from_json(kind, read_versioned(self / _MANIFEST))
        except (FileNotFoundError, ValueError):
            return None
        files = self.files()
        if manifest.files != digest(files) or any(is_cut(self / name) for name in files):
            return None
        return manifest

    def others(self) -> list[Location]:
        """The stage's folders for other fingerprints, that is, for other settings or inputs."""
        names = filter(FINGERPRINT.fullmatch, (c.name for c in self.location.parent.children()))
        return [self.location.parent / name for name in names if name != self.fingerprint]

    def begin(self) -> None:
        """Discard a damaged result, check that writing works, and invalidate the `others`."""
        if (self / _MANIFEST).stat() and not self.manifest(StageRecord):
            self.location.delete()
        (self / _STARTED).write(b"")
        for other in self.others():
            (other / _MANIFEST).delete()

    def commit(self, record: Manifested, seconds: float) -> Manifested:
        files = self.files()
        if not (self / _STARTED).stat():  # A manifest would mark the remaining files as complete.
            raise StartAgainError(f"another job removed {self.location} as it was being written")
        manifest = replace(
            record,
            fingerprint=self.fingerprint,
            seconds=seconds,
            bytes=record.bytes + sum(files.values()),
            files=digest(files),
        )
        (self / _MANIFEST).write_json({"format": FORMAT, "stage": self.stage} | to_json(manifest))
        return manifest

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
    manifests: dict[str, StageRecord] = field(default_factory=dict)
    ran: list[str] = field(default_factory=list)

    def run(
        self,
        name: str,
        kind: type[Manifested],
        depends_on: object,
        work: Callable[[Location], Manifested],
        stands: Callable[[Manifested], bool] = bool,
    ) -> Manifested:
        """Do the work in the stage's folder, unless it is done. Returns the stage's manifest.

        `stands` says whether what the stage left outside its folder is still there.
        """
        checkpoint = Checkpoint(self.root, name, digest(self.fingerprint, depends_on))
        self.checkpoints[name] = checkpoint
        manifest = checkpoint.manifest(kind)
        if manifest is None or not stands(manifest):
            manifest = self._run(checkpoint, work)
        else:
            log.info("%s: skipped, up to date", name)
        self.manifests[name] = manifest
        self.fingerprint = checkpoint.fingerprint, manifest.result
        return manifest

    def manifest(self, name: str, kind: type[Manifested]) -> Manifested:
        """The manifest of a stage that is up to date."""
        manifest = self.manifests[name]
        assert isinstance(manifest, kind)
        return manifest

    def folder(self, name: str) -> Location:
        return self.checkpoints[name].location

    def _run(self, checkpoint: Checkpoint, work: Callable[[Location], Manifested]) -> Manifested:
        self.before_work(checkpoint)
        with timed_stage(self.engine, checkpoint.stage) as timer:
            checkpoint.begin()
            record = work(checkpoint.location)
            timer.skipped = record.skipped
        manifest = checkpoint.commit(record, round(timer.seconds, 2))
        if not manifest.skipped:
            self.ran.append(checkpoint.stage)
        return manifest


@dataclass
class StageTimer:
    seconds: float = 0
    skipped: str | None = None
    """The stage sets this to say why it had nothing to do."""


@contextmanager
def timed_stage(engine: "Engine", name: str) -> Iterator[StageTimer]:
    """Show a stage's progress, and log its start and its end."""
    log.info("%s: started", name)
    timer = StageTimer()
    started = time.monotonic()
    with engine.stage(name):
        yield timer
    timer.seconds = time.monotonic() - started
    if timer.skipped:
        log.info("%s: skipped, %s", name, timer.skipped)
    else:
        log.info("%s: done in %.1f s", name, timer.seconds)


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
