"""An index's images, with the columns of other commands' answers, that meet a condition."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from spark_bovw.archive.items import ITEM
from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.label_tables.spreadsheet import locations_from
from spark_bovw.archive.parts.places import PLACES, with_places
from spark_bovw.common.arrow import Batches, schema_of
from spark_bovw.common.console import log
from spark_bovw.engine import Engine, Table, count_of, quoted, read_table
from spark_bovw.engine.condition import Condition
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.pictures import FACTS, PUBLIC_FACTS
from spark_bovw.ledger import rows_of
from spark_bovw.predict.table import PredictionTable
from spark_bovw.queries.duplicates.table import DuplicatesTable
from spark_bovw.queries.select.spares import check_rules, with_spares_checked
from spark_bovw.storage.location import Location
from spark_bovw.tables.table import AnyTable, declared_tables

ROWS = schema_of(ITEM, "chunk", FACTS)

_OWN = schema_of("image_id", "location", "hash", PUBLIC_FACTS, PLACES)
_SPARENESS = DuplicatesTable.joined


@dataclass(frozen=True)
class ImageFilter:
    """What `--with` and `--where` say. It is checked before any work."""

    tables: Mapping[str, AnyTable]
    condition: Condition | None
    lists: Sequence[Location] = ()
    """CSV files with a column of paths. An image must be in each."""

    @classmethod
    def of(
        cls, folders: Sequence[Location], where: str | None, more: pa.Schema | None = None
    ) -> "ImageFilter":
        """`more` has the columns that the caller adds between `joined` and `matching`."""
        tables: dict[str, AnyTable] = {}
        lists = [each for each in folders if is_list(each)]
        for folder in (each for each in folders if not is_list(each)):
            for table in _tables_in(folder):
                if tables.setdefault(table.name, table) != table:
                    raise InputError(f"--with names two tables of {table.name}; give only one")
        others = [kind.command for kind in declared_tables() if kind.name not in tables]
        hint = f". For more, give the output of {' or '.join(others)} as --with" if others else ""
        columns = schema_of(_OWN, *(table.joined_schema() for table in tables.values()))
        if more is not None:
            columns = schema_of(columns, more)
        return cls(tables, None if where is None else Condition.of(where, columns, hint), lists)

    @property
    def has_predictions(self) -> bool:
        return PredictionTable.name in self.tables

    @property
    def folders(self) -> list[Location]:
        return [*(table.folder for table in self.tables.values()), *self.lists]

    @property
    def duplicates(self) -> DuplicatesTable | None:
        table = self.tables.get(DuplicatesTable.name)
        return table if isinstance(table, DuplicatesTable) else None

    def rows(self, engine: Engine, index: Snapshot) -> Table:
        """The rows of `joined` that meet the condition, cached."""
        return self.matching(self.joined(engine, index), index)

    def joined(self, engine: Engine, index: Snapshot) -> Table:
        """A row of `ROWS` for each of the index's images, with the joined columns."""
        rows = rows_of(engine, index.ledger, schema_of(ROWS, "status")).where(IS_ACCEPTED)
        rows = rows.select(*ROWS.names).cache()
        for table in self.tables.values():
            rows = _joined(rows, table, index)
        if self.duplicates and self.uses(_SPARENESS):
            rows = with_spares_checked(rows, self.duplicates.folder)
        return rows

    def uses(self, columns: Collection[str]) -> bool:
        return self.condition is not None and not self.condition.columns.isdisjoint(columns)

    def matching(self, rows: Table, index: Snapshot) -> Table:
        for file in self.lists:
            rows = _listed_in(rows, file, index)
        if self.condition is None:
            return rows
        if self.uses(FACTS.names) and rows.where("width IS NULL").count():
            raise InputError(
                f"{index.folder.root} lacks its images' sizes and times; run spark-bovw index on "
                "it once, without --only"
            )
        judged = rows.select(*(n for n in self.condition.schema.names if n not in PLACES.names))
        found = judged.apply(partial(meeting, self.condition), schema_of("image_id")).cache()
        _warn_of_nulls(rows.join(found, "image_id", how="anti"), self.condition)
        chosen = rows.join(found, "image_id", how="semi").cache()
        if self.duplicates and self.uses(_SPARENESS):
            check_rules(chosen, self.duplicates)
        return chosen


def meeting(condition: Condition, batches: Batches) -> Batches:
    """The rows that meet the condition. The columns of `PLACES` are made from their ids."""
    return condition(map(with_places, batches))


def is_list(location: Location) -> bool:
    return location.name.lower().endswith(".csv")


def _listed_in(rows: Table, file: Location, index: Snapshot) -> Table:
    if not file.stat():
        raise InputError(f"--with {file} does not exist")
    entries = Manifest(file).rows(index.settings.ingest.for_tables)
    paths = (entry.image_id for entry in entries)
    locations = pa.array(map(locations_from(file.parent), paths), pa.string())
    listed = rows.engine.table(pa.table({"location": locations}))
    lacking = listed.join(rows, "location", how="anti").totals(n="count(*)", one="min(location)")
    if lacking.n:
        log.warning("images in %s that the index lacks: %d, such as %s", file, *lacking)
    return rows.join(listed, "location", how="semi").cache()


def _warn_of_nulls(left_out: Table, condition: Condition) -> None:
    """Say how many images may have failed the condition only for lack of a value."""
    # A null in `copy_of` is an answer: the file is no copy. So is one in `seconds`.
    names = sorted(condition.columns - {"copy_of", *PLACES.names})
    names = [name for name in names if not condition.asks_if_null(name)]
    if not names:
        return
    counts = left_out.totals(**{f"no_{n}": count_of(f"{quoted(n)} IS NULL") for n in names})
    for name, count in zip(names, counts, strict=True):
        if count:
            log.warning(
                "%s images have no %s, and are left out. To keep them, add OR %s IS NULL to "
                "that part of --where",
                f"{count:,}",
                "time" if name == "taken" else name,
                name,
            )


def _tables_in(folder: Location) -> list[AnyTable]:
    """Find the tables in a command's `--out` folder, or the one table that `folder` itself is."""
    kinds = declared_tables()
    tables = [kind(folder) for kind in kinds if kind(folder).folder.stat()]
    if not tables:
        tables = [
            kind(folder.parent) for kind in kinds if kind.name == folder.name and folder.stat()
        ]
    if not tables:
        commands = [kind.command for kind in kinds]
        raise InputError(
            f"--with {folder} is not an output of {', '.join(commands[:-1])} or {commands[-1]}"
        )
    for table in tables:
        if not table.is_finished():
            raise InputError(f"{table.folder} is unfinished; run spark-bovw {table.command} again")
    return tables


def _joined(rows: Table, table: AnyTable, index: Snapshot) -> Table:
    """Join a command's table to the rows, and warn or raise if it is older than the index.

    An outdated table would otherwise include or exclude images silently.
    """
    folder = table.folder
    answer = read_table(rows.engine, folder, schema_of("location", "hash", table.joined_schema()))
    # A row that has no hash is taken by its location.
    answer = answer.join(rows.select("location", now="hash"), "location")
    answer = answer.where("coalesce(hash, now) = now").drop("hash", "now")
    both = rows.join(answer.with_columns(is_answered="true"), "location", how="left").cache()
    again = f"run spark-bovw {table.command} on {index.folder.root} again"
    if table.defaults:
        if table.provenance().index != index.ledger.id:
            raise InputError(f"{folder} was not made from this index as it is now; {again}")
    elif lacking := both.totals(n=count_of("is_answered IS NULL")).n:
        if lacking == index.ledger.accepted:
            raise InputError(
                f"{folder} was made from other images, or from an archive in another place; {again}"
            )
        log.warning(
            "%s has no row for %s images, whose columns are null; %s", folder, f"{lacking:,}", again
        )
    filled = {name: f"coalesce({quoted(name)}, {value})" for name, value in table.defaults.items()}
    return both.with_columns(**filled).drop("is_answered")
