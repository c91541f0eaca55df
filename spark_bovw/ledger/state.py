"""A ledger as one snapshot has it, and the files in its folder.

    _snapshots/            the latest snapshot, and the one before it
    NUMBER-NAME.parquet    a segment, whose writer built on the snapshot of that number
    _journal/              results of jobs that have not finished, which only spare them that work
    _state.json            format 2's snapshot; or a mark, by which that release refuses the folder

A job makes a *draft*, which is a ledger with other segments, and then commits it.
"""

import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa

from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.types import Json
from spark_bovw.errors import DamagedFileError, OvertakenError, StorageError
from spark_bovw.ledger import snapshots
from spark_bovw.ledger.segments import DESCRIBED, Segment
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import FORMAT, Location, as_parquet, read_versioned
from spark_bovw.storage.tables import part_name

_STATE, _SNAPSHOTS = "_state.json", "_snapshots"
_FORMAT_2_PART = re.compile(r"part-[0-9a-f]{16}\.parquet")
_NUMBERED = re.compile(r"\d{10}-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class Ledger:
    folder: Location
    snapshot: str = snapshots.NONE
    """The snapshot's name. For a draft, it names the snapshot that the draft is built on."""
    segments: tuple[Segment, ...] = ()
    images: str | None = None
    """The archive that was listed."""
    facts: Json = field(default_factory=dict)
    """Whatever else its owner commits with the rows."""
    is_damaged: bool = False
    """Whether the snapshot's file is damaged, so that this has the content of the one before."""

    @classmethod
    def open(cls, folder: Location) -> "Ledger":
        if not (found := snapshots.latest(folder / _SNAPSHOTS)):
            return cls._of_format_2(folder)
        values = found.values
        segments = tuple(Segment(**each) for each in values["segments"])
        return cls(
            folder, found.name, segments, values["images"], values["facts"], found.is_damaged
        )

    @classmethod
    def _of_format_2(cls, folder: Location) -> "Ledger":
        """Open a ledger of format 2, whose parts serve as segments.

        `facts` has the id by which its index refers to it. A segment's `origin` is the name of the
        matching part in the users' tables.
        """
        if not (folder / _STATE).stat():
            return cls(folder)
        state, segments = read_versioned(folder / _STATE), []
        parts = sorted((int(number), part) for number, part in state["parts"].items())
        for number, (name, _, size) in parts:
            with suppress(FileNotFoundError, DamagedFileError):
                rows = (folder / name).read_table(DESCRIBED.names)
                segment = Segment.of(name, size, name.removeprefix("part-")[:16], rows)
                segments.append(segment._replace(origin=part_name(number)))
        facts = {"format_2_id": digest(parts)} if len(segments) == len(parts) else {}
        return cls(folder, snapshots.NONE, tuple(segments), state.get("images"), facts)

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
        return [
            self.folder / each.name for each in (self.segments if segments is None else segments)
        ]

    def journal(self, places: Sequence[str] = ()) -> Location:
        """A job on part of an archive has a journal of its own, inside that of the whole."""
        return self.folder / "_journal" / (digest(places) if places else ".")

    def remove_journal(self, places: Sequence[str] = ()) -> None:
        with suppress(StorageError):  # Another job is adding to it, and will remove it.
            self.journal(places).delete()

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

    def near(self, places: Sequence[str]) -> "Ledger":
        """Only the segments that may have rows at or below the places; with no places, all."""
        return replace(
            self, segments=tuple(s for s in self.segments if not places or s.may_hold(places))
        )

    def mended(self) -> "Ledger":
        """Drop each segment whose file is missing or damaged, so that its rows are made again."""
        sizes = {child.name: child.size for child in self.folder.scan()}
        present = (each for each in self.segments if sizes.get(each.name) == each.size)
        whole = (each for each in present if not is_cut(self.folder / each.name))
        return replace(self, segments=tuple(whole))

    def new_name(self) -> str:
        """Name a draft's new file, with the snapshot number that `remove_unused` judges it by."""
        return f"{snapshots.number_of(self.snapshot):010}-{uuid.uuid4().hex[:16]}.parquet"

    def writer(self) -> Callable[[pa.Table], Segment]:
        """Return a function that writes a segment, and is small enough to send to tasks."""
        return Ledger(self.folder, self.snapshot)._write

    def noting(self, facts: Json) -> "Ledger":
        """Commit other facts with the same rows. Drafts of this job stay usable."""
        return replace(self, facts=facts)._committed(self.snapshot)

    def replaced_by(self, draft: "Ledger", *, erasing: bool = False) -> "Ledger":
        """Commit a draft, unless it changes nothing, and remove the files that are left over.

        This snapshot's files stay for its readers until the next commit, unless `erasing` is set.
        """
        is_same = replace(draft, snapshot=self.snapshot) == self and self.is_stored
        may_stay = is_same and not erasing and not self.is_damaged
        if may_stay and snapshots.is_settled(self._snapshots, self.snapshot):
            return self
        new = draft._committed(self.snapshot)
        (self.folder / _STATE).ensure_json({"format": FORMAT, "parts": {}})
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
        for name in {child.name for child in folder.scan()}.difference(used):
            is_outdated = _NUMBERED.fullmatch(name) and name[:10] < self.snapshot[:10]
            if is_outdated or _FORMAT_2_PART.fullmatch(name):
                (folder / name).delete()

    def discard(self, draft: "Ledger") -> None:
        for name in {s.name for s in draft.segments} - {s.name for s in self.segments}:
            (self.folder / name).delete()

    @property
    def _snapshots(self) -> Location:
        return self.folder / _SNAPSHOTS

    def _committed(self, base: str) -> "Ledger":
        values: Json = {"format": FORMAT, "images": self.images, "facts": self.facts}
        values["segments"] = [segment._asdict() for segment in self.segments]
        name = snapshots.commit(self._snapshots, base, values)
        return replace(self, snapshot=name, is_damaged=False)

    def _write(self, rows: pa.Table) -> Segment:
        data = as_parquet(rows := rows.sort_by("image_id").combine_chunks())
        (self.folder / (name := self.new_name())).write(data)
        return Segment.of(name, len(data), content_hash(data)[:16], rows)
