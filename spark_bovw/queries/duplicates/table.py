"""What `duplicates` stores: a row for each file in a group. Other files have none.

Its memory has a ledger of each picture's neighbours, and the groups as they were last judged.
"""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.engine import Table, write_table
from spark_bovw.errors import InputError
from spark_bovw.ledger import Ledger, edited
from spark_bovw.storage.location import SUCCESS, Location, read_versioned
from spark_bovw.storage.ownership import remove_named
from spark_bovw.storage.tables import files_of, read_batches
from spark_bovw.tables.erasure import Erasure, ImageSet, remove_page
from spark_bovw.tables.table import SUMMARY_FILE, DerivedTable

RULES = 2
"""The version of the rules by which `duplicates` judges. Verdicts by other rules are not reused."""
NEIGHBOUR_LISTS = schema_of(related=list[str], unrelated=list[str], passed_over=list[str])
"""The hashes of a picture's neighbours. Those that were passed over were not worth comparing."""
SPARE_BYTES = "sum(if(keep, 0, bytes))"

_IN_SPREADSHEET = (
    *("image_id", "group", "kind", "keep", "reason", "copy_of"),
    *("exact", "bytes", "width", "height", "hash"),
)


@dataclass(frozen=True, kw_only=True)
class DuplicatesSummary:
    compared: int
    """How many pairs of pictures this call compared."""
    unread: int
    """How many pairs and files it could not read. The next call tries those again."""
    near_pairs: int
    images: int
    groups: int
    spare: int
    spare_bytes: int
    index: str | None = None
    rules: int | None = None


@dataclass(frozen=True, kw_only=True)
class SearchState:
    """What the neighbours in the ledger were found with."""

    search: str | None = None
    """A digest of the search. Under another, each picture seeks its neighbours again."""
    levels: tuple[str, ...] = ()
    """Each index's rule for grey levels. Under others, or other `rules`, no verdict is reused."""
    rules: int | None = None


class DuplicatesTable(DerivedTable[DuplicatesSummary]):
    name = "duplicates"
    command = "duplicates"
    schema = schema_of(
        schema_of("image_id", "group", keep=bool, exact=bool),
        schema_of("location", "hash", "kind", "reason", "copy_of"),
        schema_of(bytes=int, width=int, height=int),
        "stamp",  # of the file as it was judged
        "standing",  # a digest of its labels and companions at that time
    )
    joined = ("group", "kind", "keep", "exact", "copy_of")
    defaults: ClassVar[Mapping[str, str]] = {
        "group": "image_id",
        "kind": "'original'",
        "keep": "true",
        "exact": "false",
    }
    summary_type = DuplicatesSummary
    page_title = "Duplicate images"
    has_spreadsheet = True

    @property
    def neighbours(self) -> Location:
        """The folder of a ledger, whose rows are those of `pairs.REMEMBERED`."""
        return self.memory / "ledger"

    def remembered_groups(self) -> Location | None:
        return next((each for each in self._group_tables() if (each / SUCCESS).stat()), None)

    def remember_groups(self, rows: Table, count: int, schema: pa.Schema) -> None:
        earlier = self._group_tables()
        write_table(rows, count, self.memory / "groups" / uuid.uuid4().hex, schema, in_parts=True)
        for each in earlier:
            (each / SUCCESS).delete()
            each.delete()

    def _group_tables(self) -> list[Location]:
        folder = self.memory / "groups"
        return [folder / child.name for child in folder.children()]

    def spreadsheet_rows(self, summary: DuplicatesSummary) -> int:
        return summary.images

    def as_csv(self) -> bytes:
        return as_csv(("path", *_IN_SPREADSHEET), self._cells(), self.out)

    def _cells(self) -> Iterator[list[str | None]]:
        """The rows, group by group, with the kept files first."""
        order = [("group", "ascending"), ("keep", "descending"), ("image_id", "ascending")]
        tables = list(read_batches(self.folder))
        if not tables:
            return
        for batch in pa.concat_tables(tables).sort_by(order).to_batches(8192):
            for row in batch.to_pylist():
                yield [_cell(row[name]) for name in ("location", *_IN_SPREADSHEET)]

    def erase(self, erasure: Erasure) -> None:
        """Remove each group that holds one of the images, which may be all that linked the rest."""
        if self.name not in erasure.names:
            return
        if self.neighbours.stat():
            ledger = Ledger.open(self.neighbours, SearchState)
            draft = edited(erasure.engine, ledger, partial(_without_pairs, erasure.images))
            ledger.commit(draft, erasing=True)
        if erasure.is_held:
            (self.memory / "groups").delete()
        groups = self._groups_with(erasure.images)
        if not len(groups):
            return
        if self.page.name in erasure.names and self.page.stat():
            remove_page(self.page, self.command)
        remove_named(self.spreadsheet)
        rows_left = self._remove_groups(groups, erasure.images)
        if self.spreadsheet.name in erasure.names:
            self.write_spreadsheet(rows_left)

    def other_versions(self, images: ImageSet) -> set[str]:
        groups = self._groups_with(images)
        versions: set[str] = set()
        for rows in self._members():
            members = rows.filter(pc.is_in(rows["group"], groups))
            versions.update(images.without(members)["location"].to_pylist())
        return versions

    def _remove_groups(self, groups: pa.Array, images: ImageSet) -> int:
        rows_left = 0
        for file in files_of(self.folder):
            rows = file.read_table()
            is_other = ~pc.is_in(rows["group"], groups).to_numpy()
            file.write_table(rows.filter(is_other | images.among(rows)))
            rows_left += int(is_other.sum())
        # The images' own rows go last, so that a rerun can still find their groups.
        for file in files_of(self.folder):
            images.erase_from(file)
        return rows_left

    def _groups_with(self, images: ImageSet) -> pa.Array:
        groups: set[str] = set()
        for rows in self._members():
            groups.update(rows.filter(images.among(rows))["group"].to_pylist())
        return pa.array(groups, pa.string())

    def _members(self) -> Batches:
        return read_batches(self.folder, ["image_id", "location", "hash", "group"])


def finished_duplicates(location: Location) -> tuple[Location, str]:
    """Return the finished table of `duplicates` at or in this location, and its fingerprint."""
    for folder in (location / DuplicatesTable.name, location):
        file = folder / SUMMARY_FILE
        values = read_versioned(file) if file.stat() else {}
        if "groups" in values:
            return folder, values["fingerprint"]
    raise InputError(f"{location} holds no finished groups; spark-bovw duplicates writes them")


def _cell(value: object) -> str | None:
    if value is None:
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)


def _without_pairs(images: ImageSet, rows: pa.Table) -> pa.Table:
    """Drop the images from the ledger's rows. A row that loses a neighbour is searched again."""
    rows = images.without(rows)
    for name in NEIGHBOUR_LISTS.names:
        if name not in rows.column_names:  # An earlier release passed over none.
            continue
        lists = rows[name].to_pylist()
        is_unchanged = [images.hashes.isdisjoint(hashes or ()) for hashes in lists]
        if all(is_unchanged):
            continue
        kept = pa.array([_without(images, hashes) for hashes in lists], rows[name].type)
        is_whole = pc.and_(rows["is_whole"], pa.array(is_unchanged))
        rows = with_columns(rows, is_whole=is_whole, **{name: kept})
    return rows


def _without(images: ImageSet, hashes: list[str] | None) -> list[str] | None:
    if hashes is None:
        return None
    return [each for each in hashes if each not in images.hashes]
