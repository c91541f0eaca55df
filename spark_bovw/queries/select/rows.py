"""An index's images, with the columns of other commands' answers, that meet a condition."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.engine import Engine, Table, count_of, quoted, read_table
from spark_bovw.engine.condition import Condition
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.pictures import FACTS, PUBLIC_FACTS
from spark_bovw.ledger import rows_of
from spark_bovw.predict.table import TABLE
from spark_bovw.queries.answers import AUDITED, DUPLICATES, TOPICS, summary_in
from spark_bovw.queries.select.spares import check_rules, with_spares_checked
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.train.scoring import RANKING

ROWS = schema_of(ITEM, "chunk", FACTS)

_OWN = schema_of("image_id", "location", "hash", PUBLIC_FACTS)
_SPARENESS = {"keep", "kind", "copy_of", "group", "exact"}


@dataclass(frozen=True)
class _Kind:
    command: str
    columns: pa.Schema
    otherwise: Mapping[str, str] = field(default_factory=dict)
    """SQL defaults for an image that has no row, in a table that does not list every image."""


def _some(schema: pa.Schema, *names: str) -> pa.Schema:
    return pa.schema(map(schema.field, names))


_KINDS = {
    TABLE: _Kind("predict", RANKING),
    "duplicates": _Kind(
        "duplicates",
        _some(DUPLICATES, "group", "kind", "keep", "exact", "copy_of"),
        {"group": "image_id", "kind": "'original'", "keep": "true", "exact": "false"},
    ),
    "topics": _Kind("topics", _some(TOPICS, "topic", "shares", "name")),
    "audit": _Kind("audit", AUDITED),
}


@dataclass(frozen=True)
class Question:
    """What `--with` and `--where` say. It is checked before any work."""

    tables: Mapping[str, Location]
    condition: Condition | None

    @classmethod
    def of(
        cls, folders: Sequence[Location], where: str | None, more: pa.Schema | None = None
    ) -> "Question":
        """`more` has the columns that the caller adds between `joined` and `matching`."""
        tables: dict[str, Location] = {}
        for name, table in (each for folder in folders for each in _tables_in(folder).items()):
            if tables.setdefault(name, table) != table:
                raise InputError(f"--with names two tables of {name}; give only one")
        others = " or ".join(kind.command for name, kind in _KINDS.items() if name not in tables)
        hint = f". For more, give the output of {others} as --with" * bool(others)
        columns = schema_of(_OWN, *(_KINDS[name].columns for name in tables))
        if more is not None:
            columns = schema_of(columns, more)
        return cls(tables, None if where is None else Condition.of(where, columns, hint))

    @property
    def has_predictions(self) -> bool:
        return TABLE in self.tables

    def rows(self, engine: Engine, index: Snapshot) -> Table:
        """The rows of `joined` that meet the condition, cached."""
        return self.matching(self.joined(engine, index), index)

    def joined(self, engine: Engine, index: Snapshot) -> Table:
        """A row of `ROWS` for each of the index's images, with the joined columns."""
        rows = rows_of(engine, index.ledger, schema_of(ROWS, "status")).where(IS_ACCEPTED)
        rows = rows.select(*ROWS.names).cache()
        for name, table in self.tables.items():
            rows = _joined(rows, _KINDS[name], table, index)
        if self.uses(_SPARENESS):
            rows = with_spares_checked(rows, self.tables["duplicates"])
        return rows

    def uses(self, columns: Collection[str]) -> bool:
        return self.condition is not None and not self.condition.columns.isdisjoint(columns)

    def matching(self, rows: Table, index: Snapshot) -> Table:
        if self.condition is None:
            return rows
        if self.uses(FACTS.names) and rows.where("width IS NULL").count():
            raise InputError(
                f"{index.folder.root} lacks its images' sizes and times; run spark-bovw index on "
                "it once, without --only"
            )
        judged = rows.select(*self.condition.schema.names)
        found = judged.apply(self.condition, schema_of("image_id")).cache()
        _warn_of_nulls(rows.join(found, "image_id", how="anti"), self.condition)
        chosen = rows.join(found, "image_id", how="semi").cache()
        if self.uses(_SPARENESS):
            check_rules(chosen, self.tables["duplicates"])
        return chosen


def _warn_of_nulls(left_out: Table, condition: Condition) -> None:
    """Say how many images may have failed the condition only for lack of a value."""
    # A null in `copy_of` is an answer: the file is no copy.
    names = sorted(condition.columns - {"copy_of"})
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


def _tables_in(folder: Location) -> dict[str, Location]:
    """Find the tables in a command's `--out` folder, or the one table that `folder` itself is."""
    tables = {name: folder / name for name in _KINDS if (folder / name).stat()}
    if not tables and folder.name in _KINDS and folder.stat():
        tables = {folder.name: folder}
    if not tables:
        raise InputError(
            f"--with {folder} is not an output of predict, duplicates, topics or audit"
        )
    for name, table in tables.items():
        if not (table / SUCCESS).stat():
            raise InputError(f"{table} is unfinished; run spark-bovw {_KINDS[name].command} again")
    return tables


def _joined(rows: Table, kind: _Kind, table: Location, index: Snapshot) -> Table:
    """Join a command's table to the rows, and warn or raise if it is older than the index.

    An outdated table would otherwise include or exclude images silently.
    """
    answer = read_table(rows.engine, table, schema_of("location", "hash", kind.columns))
    # The tables of release 0.1.0 have no hash, and are taken by their locations.
    answer = answer.join(rows.select("location", now="hash"), "location")
    answer = answer.where("coalesce(hash, now) = now").drop("hash", "now")
    both = rows.join(answer.with_columns(is_answered="true"), "location", how="left").cache()
    again = f"run spark-bovw {kind.command} on {index.folder.root} again"
    if kind.otherwise:
        if summary_in(table).get("index") != index.ledger.id:
            raise InputError(f"{table} was not made from this index as it is now; {again}")
    elif lacking := both.totals(n=count_of("is_answered IS NULL")).n:
        if lacking == index.ledger.accepted:
            raise InputError(
                f"{table} was made from other images, or from an archive in another place; {again}"
            )
        log.warning(
            "%s has no row for %s images, whose columns are null; %s", table, f"{lacking:,}", again
        )
    filled = {name: f"coalesce({quoted(name)}, {value})" for name, value in kind.otherwise.items()}
    return both.with_columns(**filled).drop("is_answered")
