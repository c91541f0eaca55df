"""The declaration of a derived table, and its files in an output folder.

NAME/part-N.parquet    the rows, which are complete while NAME/_SUCCESS exists
NAME/_summary.json     the summary, with a fingerprint of all that decided the rows
NAME/_memory/          whatever makes the next call cheaper; it may be deleted
NAME.html, NAME.csv    a page and a spreadsheet, if the table declares them
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import pyarrow as pa

from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS
from spark_bovw.archive.parts.places import PLACES, with_places
from spark_bovw.common.console import log
from spark_bovw.common.declared import load_declarations
from spark_bovw.common.randomness import digest
from spark_bovw.common.records import from_json, to_json
from spark_bovw.common.types import Json
from spark_bovw.engine import Engine, Table, write_table
from spark_bovw.formats.queries import remove_old_steps
from spark_bovw.ledger import Ledger, PublicTable
from spark_bovw.ledger.public import Maker
from spark_bovw.storage import ownership
from spark_bovw.storage.location import FORMAT, SUCCESS, Location, read_versioned
from spark_bovw.tables.erasure import Erasure, ImageSet

Summary = TypeVar("Summary")

SUMMARY_FILE = "_summary.json"
_MEMORY = "_memory"


@dataclass(frozen=True)
class Provenance:
    """What a table was made from, as its summary's file says."""

    fingerprint: str | None = None
    """None while the table is being written."""
    index: str | None = None
    """The id of the index's ledger, if the summary has that field."""


@dataclass(frozen=True)
class DerivedTable(Generic[Summary]):
    """A subclass declares one table, and is listed in `common/declared.py`."""

    out: Location

    name: ClassVar[str]
    command: ClassVar[str]
    schema: ClassVar[pa.Schema]
    """It must have `image_id`, `location` and `hash`, by which `select` and `forget` find rows."""
    joined: ClassVar[tuple[str, ...]]
    """The columns that `--with` offers to `--where`."""
    defaults: ClassVar[Mapping[str, str]] = {}
    """If not every image has a row, the SQL values of the joined columns for the others.

    The summary then needs an `index`, as no missing row would show that the table is outdated.
    """
    summary_type: ClassVar[type[Any]]
    """A dataclass. Its file leaves out each field that has its default value."""
    page_title: ClassVar[str] = ""
    """A table without one has no page."""
    has_spreadsheet: ClassVar[bool] = False

    @classmethod
    def joined_schema(cls) -> pa.Schema:
        return pa.schema(cls.schema.field(name) for name in cls.joined)

    @classmethod
    def owned_names(cls) -> Mapping[str, ownership.Test]:
        """The names that the table takes in `out`, each with a test that its content is ours."""
        summary = {SUMMARY_FILE: ownership.json_with("fingerprint")}
        names = {cls.name: ownership.folder_with(summary, passing_over=[_MEMORY])}
        if cls.has_spreadsheet:
            names[f"{cls.name}.csv"] = ownership.unedited_file()
        if cls.page_title:
            names[f"{cls.name}.html"] = ownership.page_titled(cls.page_title)
        return names

    @property
    def folder(self) -> Location:
        return self.out / self.name

    @property
    def page(self) -> Location:
        return self.out / f"{self.name}.html"

    @property
    def spreadsheet(self) -> Location:
        return self.out / f"{self.name}.csv"

    @property
    def summary_file(self) -> Location:
        return self.folder / SUMMARY_FILE

    @property
    def memory(self) -> Location:
        return self.folder / _MEMORY

    @property
    def working_folder(self) -> Location:
        """Where the engine may keep temporary files."""
        return self.folder

    # Reading

    def is_finished(self) -> bool:
        return (self.folder / SUCCESS).stat() is not None

    def provenance(self) -> Provenance:
        if not self.summary_file.stat():
            return Provenance()
        return from_json(Provenance, read_versioned(self.summary_file))

    def summary(self) -> Summary:
        """Read the summary of a finished table."""
        return self._summary_from(read_versioned(self.summary_file))

    def stored_summary(self, fingerprint: str) -> Summary | None:
        """Return the summary if the table and its page are complete, and have this fingerprint."""
        if not (self.is_finished() and self.summary_file.stat()):
            return None
        if self.page_title and not self.page.stat():
            return None
        values = read_versioned(self.summary_file)
        return self._summary_from(values) if values["fingerprint"] == fingerprint else None

    # Writing

    def begin(self) -> None:
        """Mark the table as ours and as unfinished. Writing its rows does that first."""
        self.mark_unfinished()
        self.summary_file.write_json({"format": FORMAT, "fingerprint": None})
        if self.page_title:
            self.page.delete()
        remove_old_steps(self.folder)

    def write_by_segment(
        self,
        engine: Engine,
        ledger: Ledger,
        settings: object,
        rows_of: Callable[[Location], pa.Table],
    ) -> None:
        """Keep a part for each of a ledger's segments, and compute only those that are lacking.

        Tasks call `rows_of` with a segment's file. `settings` are JSON values, and must cover all
        else that decides the rows.
        """
        segments = zip(ledger.segments, ledger.files(), strict=True)
        makers = {digest(each.digest, settings): partial(rows_of, file) for each, file in segments}
        self.write_parts(engine, makers)

    def write_parts(self, engine: Engine, makers: Mapping[str, Maker]) -> None:
        """Like `write_by_segment`, given a digest of all that decides each part."""
        self.begin()
        placed = {
            digest(origin, PLACES.names): partial(_with_places, make)
            for origin, make in makers.items()
        }
        PublicTable(self.folder).update(engine, placed)

    def write_whole(self, rows: Table, count: int) -> None:
        """Replace all rows, in a table where each depends on the whole index."""
        self.begin()
        write_table(rows, count, self.folder, self.schema, in_parts=True, is_public=True)

    def write_spreadsheet(self, rows: int) -> None:
        if rows <= MAX_ROWS:
            ownership.write_named(self.spreadsheet, self.as_csv())
            return
        log.warning(
            "%s is not written, as a spreadsheet holds only %s rows",
            self.spreadsheet.name,
            f"{MAX_ROWS:,}",
        )
        ownership.remove_named(self.spreadsheet)

    def write_summary(self, summary: Summary, engine: Engine, fingerprint: str | None) -> None:
        head = {"format": FORMAT, "engine": engine.name}
        if fingerprint:
            head["fingerprint"] = fingerprint
        self.summary_file.write_json(head | self._summary_values(summary))

    def summary_as_stored(self, summary: Summary) -> Json:
        """The values of the summary's file, though another job may since have replaced that."""
        return read_versioned(self.summary_file) | self._summary_values(summary)

    def mark_unfinished(self) -> None:
        PublicTable(self.folder).mark_unfinished()

    def mark_finished(self) -> None:
        PublicTable(self.folder).mark_finished()

    def _summary_values(self, summary: Summary) -> Json:
        values = to_json(summary)
        for field in fields(self.summary_type):
            if getattr(summary, field.name) == field.default:
                del values[field.name]
        return values

    def _summary_from(self, values: Json) -> Summary:
        summary: Summary = from_json(self.summary_type, values)
        return summary

    # A table with a spreadsheet overrides these two.

    def spreadsheet_rows(self, summary: Summary) -> int:
        raise NotImplementedError

    def as_csv(self) -> bytes:
        """Format the stored rows. `forget` finds an image by the column `path`."""
        raise NotImplementedError

    # A table overrides the rest where it has something to add.

    def erase(self, erasure: Erasure) -> None:
        """Erase what `forget` cannot: it takes care of the rows, the page and the spreadsheet."""
        if erasure.is_held and self.name in erasure.names:
            self.memory.delete()

    def other_versions(self, images: ImageSet) -> set[str]:
        """The locations of other files that the table knows to show the same pictures."""
        return set()


def _with_places(make: Maker) -> pa.Table:
    return with_places(make())


AnyTable = DerivedTable[Any]


def declared_tables() -> list[type[AnyTable]]:
    return load_declarations()
