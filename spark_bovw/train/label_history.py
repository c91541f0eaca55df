"""The label tables of a run, which the next run in that folder goes on from.

A run reads each earlier table again, so edits to it count. It also keeps a copy of each in
`kept_labels/`. The copy takes the table's place once that is gone, or holds another round's labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from spark_bovw.archive.entries import UNTOUCHED, Entry, is_tagged, tags_of
from spark_bovw.archive.label_tables.columns import EXPORTED, SEPARATOR
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import remove_named, write_named

KEPT_LABELS = "kept_labels"

_BETWEEN_TAGS = "~|~"


@dataclass(frozen=True)
class LabelTable:
    """A table that was given as `--labels`."""

    source: Location | None
    """The user's file; None once it is gone or replaced."""
    copy: Location | None = None
    """None for a table that is longer than a spreadsheet, or that an earlier release read."""

    @property
    def location(self) -> Location:
        """Where its labels are now."""
        if self.source and (self.copy is None or self.source.stat()):
            return self.source
        assert self.copy
        return self.copy


@dataclass(frozen=True)
class LabelHistory:
    """A run's label tables, in which later ones win, and the copies to write when it finishes."""

    tables: Sequence[LabelTable] = ()
    new_copies: Mapping[Location, bytes] = field(default_factory=dict)
    outdated_copies: Sequence[Location] = ()

    def save(self) -> None:
        for file, data in self.new_copies.items():
            if not file.stat():
                write_named(file, data)

    def remove_outdated(self) -> None:
        for file in self.outdated_copies:
            remove_named(file)


def continue_history(
    earlier: Sequence[LabelTable],
    given: Sequence[Location],
    archive: Archive,
    options: IngestOptions,
    out: Location,
) -> LabelHistory:
    """Add the given tables to an earlier run's, and find out what has become of those."""
    tables: list[LabelTable] = []
    new_copies: dict[Location, bytes] = {}
    outdated: list[Location] = []
    for table in _in_order(earlier, given):
        if table.source is None or (table.source not in given and not table.source.stat()):
            tables += _without_source(table, given, out)
            continue
        rows = _read(archive, table.source, options)
        copy = None
        if rows is not None:
            data = _as_csv(rows, archive.base, out / KEPT_LABELS)
            copy = out / KEPT_LABELS / f"{content_hash(data)[:16]}.csv"
            new_copies[copy] = data
        if table.copy and table.copy != copy and table.copy.stat():
            if rows is not None and _is_edit(_read(archive, table.copy, options) or [], rows):
                outdated.append(table.copy)
            else:
                log.info(
                    "%s was replaced; its earlier labels stay, in %s", table.source, table.copy
                )
                tables.append(LabelTable(None, table.copy))
        tables.append(LabelTable(table.source, copy))
    used = {table.copy for table in tables}
    return LabelHistory(tables, new_copies, [file for file in outdated if file not in used])


def _in_order(earlier: Sequence[LabelTable], given: Sequence[Location]) -> list[LabelTable]:
    """New tables come last. One that is given again moves only to follow those given before it."""
    tables = list(earlier)
    last_given = -1
    for source in given:
        sources = [table.source and table.source.resolved() for table in tables]
        if source.resolved() not in sources:
            tables.append(LabelTable(source))
            last_given = len(tables) - 1
            continue
        place = sources.index(source.resolved())
        tables[place] = LabelTable(source, tables[place].copy)
        if place < last_given:
            tables.append(tables.pop(place))
            place = len(tables) - 1
        last_given = place
    return tables


def _without_source(
    table: LabelTable, given: Sequence[Location], out: Location
) -> list[LabelTable]:
    """What remains of a table whose file is gone: its copy, or nothing if it has only moved."""
    if table.copy and table.copy.stat():
        if table.source:
            log.info("%s is gone; its labels stay, in %s", table.source, table.copy)
        return [LabelTable(None, table.copy)]
    if table.source is None:  # The user has deleted the copy, to drop its labels.
        return []
    if any(source.name == table.source.name for source in given):
        return []
    raise InputError(
        f"the run in {out} used --labels {table.source}, which is gone. Give its new place as "
        "--labels, or add --fresh to train without the earlier labels and settings"
    )


def _read(archive: Archive, table: Location, options: IngestOptions) -> list[Entry] | None:
    """The table's labelled rows; None if they are too many to copy."""
    rows = list(islice(archive.label_table(table).rows(options), MAX_ROWS + 1))
    return rows if len(rows) <= MAX_ROWS else None


def _is_edit(before: Sequence[Entry], after: Sequence[Entry]) -> bool:
    """Whether a person edited the table, so that a row which is missing was deleted on purpose.

    Another round's table under the same name lacks most of the earlier answers, or has a
    prediction in the place of one.
    """
    answered = {row.image_id for row in before if row.detail != UNTOUCHED}
    predicted_now = {row.image_id for row in after if row.detail == UNTOUCHED}
    if answered & predicted_now:
        return False
    earlier = answered or {row.image_id for row in before}
    remaining = earlier & {row.image_id for row in after}
    return 2 * len(remaining) >= len(earlier)


def _as_csv(rows: Sequence[Entry], base: Location, folder: Location) -> bytes:
    """Format the rows so that they are read back alike, with predictions still marked as such."""

    def cells(row: Entry) -> list[str | None]:
        label = row.label
        separator = None
        if label and is_tagged(label):
            separator = _BETWEEN_TAGS
            label = separator.join(tags_of(label)) or separator
        exported = label if row.detail == UNTOUCHED else None
        return [row.location(base), label, row.split, row.group, exported, separator]

    header = ["path", "label", "split", "group", EXPORTED, SEPARATOR]
    return as_csv(header, map(cells, rows), folder)
