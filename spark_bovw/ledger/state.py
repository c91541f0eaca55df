"""A ledger as one snapshot has it, and the files in its folder.

    _snapshots/            the latest snapshot, and the one before it
    NUMBER-NAME.parquet    a segment, whose writer built on the snapshot of that number
    _journal/              results of jobs that have not finished, which only spare them that work

A job makes a *draft*, which is a ledger with other segments or another state, and then commits it.
"""

import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self

import pyarrow as pa
from typing_extensions import TypeVar

from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.records import from_json, to_json
from spark_bovw.engine import Engine, remove_folder
from spark_bovw.errors import DamagedFileError, OvertakenError, StorageError
from spark_bovw.formats import ledgers as earlier_format
from spark_bovw.ledger import snapshots
from spark_bovw.ledger.segments import DESCRIBED, Segment
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import FORMAT, FORMAT_WITH_PARTS, Location, as_parquet

State = TypeVar("State", default=Any)

_SNAPSHOTS = "_snapshots"
_NUMBERED = re.compile(r"\d{10}-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class NoState:
    """The state of a ledger that has only rows."""


@dataclass(frozen=True)
class Ledger(Generic[State]):
    folder: Location
    state: State
    """A record of whatever else its owner commits with the rows."""
    snapshot: str = snapshots.NONE
    """The snapshot's name. For a draft, it names the snapshot that the draft is built on."""
    segments: tuple[Segment, ...] = ()
    images: str | None = None
    """The archive that was listed."""
    is_damaged: bool = False
    """Whether the snapshot's file is damaged, so that this has the content of the one before."""

    @classmethod
    def open(cls, folder: Location, kind: type[State]) -> "Ledger[State]":
        """Read the latest snapshot. `kind` is its state's record, whose fields need defaults."""
        latest = snapshots.latest(folder / _SNAPSHOTS)
        if latest is None:
            return cls(folder, kind())._with_unconverted_parts()
        return cls(
            folder,
            from_json(kind, latest.values["facts"]),
            latest.name,
            tuple(Segment(**each) for each in latest.values["segments"]),
            latest.values["images"],
            latest.is_damaged,
        )

    @property
    def id(self) -> str:
        """A digest that is equal for ledgers with the same rows in the same segments."""
        return digest(sorted(segment.digest for segment in self.segments))

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @property
    def accepted(self) -> int:
        return sum(segment.accepted for segment in self.segments)

    @property
    def snapshot_file(self) -> Location:
        return self._snapshots / f"{self.snapshot}.json"

    @property
    def is_stored(self) -> bool:
        """Whether it has a snapshot. A new ledger has none, and nor has one of format 2."""
        return self.snapshot != snapshots.NONE

    def files(self, segments: Iterable[Segment] | None = None) -> list[Location]:
        chosen = self.segments if segments is None else segments
        return [self.folder / segment.name for segment in chosen]

    def journal(self, places: Sequence[str] = ()) -> Location:
        """A job on part of an archive has a journal of its own, inside that of the whole."""
        whole = self.folder / "_journal"
        return whole / digest(places) if places else whole

    def remove_journal(self, engine: Engine, places: Sequence[str] = ()) -> None:
        with suppress(StorageError):  # Another job is adding to it, and will remove it.
            remove_folder(engine, self.journal(places))

    def is_latest(self) -> bool:
        return snapshots.latest_name(self._snapshots) == self.snapshot

    @contextmanager
    def building(self) -> Iterator[None]:
        """Wrap work on a draft, to raise `OvertakenError` if another commit removed its files."""
        try:
            yield
        except (FileNotFoundError, DamagedFileError, StorageError) as error:
            if self.is_latest():
                raise
            raise OvertakenError(f"another job has changed {self.folder}") from error

    def near(self, places: Sequence[str]) -> Self:
        """Only the segments that may have rows at or below the places; with no places, all."""
        if not places:
            return self
        return replace(self, segments=tuple(s for s in self.segments if s.may_hold(places)))

    def without_damaged_segments(self) -> Self:
        """Drop each segment whose file is missing or damaged, so that its rows are made again."""
        sizes = {child.name: child.size for child in self.folder.scan()}
        present = (each for each in self.segments if sizes.get(each.name) == each.size)
        whole = (each for each in present if not is_cut(self.folder / each.name))
        return replace(self, segments=tuple(whole))

    def new_name(self) -> str:
        """Name a draft's new file, with the snapshot number that `remove_unused` judges it by."""
        return _new_name(self.snapshot)

    def writer(self) -> Callable[[pa.Table], Segment]:
        """Return a function that writes a segment, and is small enough to send to tasks."""
        return partial(_write_segment, self.folder, self.snapshot)

    def commit_state(self, state: State) -> Self:
        """Commit another state with the same rows. Drafts of this job stay usable."""
        return replace(self, state=state)._write_snapshot(self.snapshot)

    def commit(self, draft: Self, *, erasing: bool = False) -> Self:
        """Commit a draft, unless it changes nothing, and remove the files that are left over.

        This snapshot's files stay for its readers until the next commit, unless `erasing` is set.
        """
        is_same = replace(draft, snapshot=self.snapshot) == self and self.is_stored
        may_stay = is_same and not erasing and not self.is_damaged
        if may_stay and snapshots.is_settled(self._snapshots, self.snapshot):
            return self
        new = draft._write_snapshot(self.snapshot)
        earlier_format.mark_as_converted(self.folder)
        kept = new.segments if erasing else (*new.segments, *self.segments)
        spared = None if erasing or self.is_damaged else self.snapshot
        snapshots.remove_before(self._snapshots, new.snapshot, spared)
        new.remove_unused(self.folder, {segment.name for segment in kept})
        return new

    def remove_unused(self, folder: Location, used: Collection[str]) -> None:
        """Delete the files of earlier snapshots and drafts that are not in `used`.

        Only the job that committed this snapshot may call it, as no older draft can now be
        committed.
        """
        number = snapshots.number_of(self.snapshot)
        for name in {child.name for child in folder.scan()}.difference(used):
            is_outdated = _NUMBERED.fullmatch(name) and snapshots.number_of(name) < number
            if is_outdated or earlier_format.is_part(name):
                (folder / name).delete()

    def discard(self, draft: Self) -> None:
        """Delete the segments that only the draft has."""
        for name in {s.name for s in draft.segments} - {s.name for s in self.segments}:
            (self.folder / name).delete()

    @property
    def _snapshots(self) -> Location:
        return self.folder / _SNAPSHOTS

    def _with_unconverted_parts(self) -> Self:
        """A segment's `origin` is then the name of its part in the users' tables."""
        stored = earlier_format.read_parts(self.folder)
        if stored is None:
            return self
        segments = []
        for part in stored.parts:
            with suppress(FileNotFoundError, DamagedFileError):
                rows = (self.folder / part.name).read_table(DESCRIBED.names)
                segment = Segment.of(part.name, part.size, part.digest, rows)
                segments.append(segment._replace(origin=part.public_name))
        return replace(self, segments=tuple(segments), images=stored.images)

    def _write_snapshot(self, base: str) -> Self:
        facts = {key: value for key, value in to_json(self.state).items() if value is not None}
        has_parts = any(segment.has_parts for segment in self.segments)
        values = {
            "format": FORMAT_WITH_PARTS if has_parts else FORMAT,
            "images": self.images,
            "facts": facts,
            "segments": [segment._asdict() for segment in self.segments],
        }
        name = snapshots.commit(self._snapshots, base, values)
        return replace(self, snapshot=name, is_damaged=False)


def _new_name(snapshot: str) -> str:
    return f"{snapshots.number_of(snapshot):010}-{uuid.uuid4().hex[:16]}.parquet"


def _write_segment(folder: Location, snapshot: str, rows: pa.Table) -> Segment:
    in_order = rows.sort_by("image_id").combine_chunks()
    data = as_parquet(in_order)
    name = _new_name(snapshot)
    (folder / name).write(data)
    return Segment.of(name, len(data), content_hash(data)[:16], in_order)
