"""A table that an engine holds, and queries on it.

A table means the same on every engine. Making one runs nothing. Only `rows`, `collect`, `totals`
and `count` do, and they run only the tasks that their table needs. Those tasks may run again for
each such call, unless the table is built on one from `cache` or `pinned`.

Expressions are text, in the SQL that both Spark and DuckDB accept. Put a column's name in backticks
if it is a keyword, such as `group`, and pass any other text through `literal`.
"""

import re
from collections import namedtuple
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from spark_bovw.engine.tasks import OnBatches

if TYPE_CHECKING:
    from spark_bovw.engine.base import Engine

Row = Any  # a named tuple

_SPECIAL = re.compile(r"""([\x00-\x1f'"`\\$])""")


@dataclass(frozen=True)
class Partitioning:
    """How rows are shared out. Rows with equal keys meet in one task, which gets them sorted."""

    tasks: int
    keys: tuple[str, ...]
    then_by: tuple[str, ...] = ()
    in_ranges: bool = False
    """Whether each task must get one contiguous range of keys."""


@dataclass(frozen=True, eq=False)
class Table:
    """A lazy query, which is valid until the end of the engine's scope in which it was made."""

    engine: "Engine"
    query: str
    columns: tuple[str, ...]
    partitioning: Partitioning | None = None
    """How the next `apply` shares out the rows."""

    def select(self, *names: str, **expressions: str) -> "Table":
        columns = tuple(dict.fromkeys((*names, *expressions)))
        # A column that stays gets no alias, since Spark's optimiser can fail to remove one.
        items = (
            f"{expressions[name]} AS {quoted(name)}" if name in expressions else quoted(name)
            for name in columns
        )
        return Table(self.engine, f"SELECT {', '.join(items)} FROM ({self.query}) t", columns)

    def with_columns(self, **expressions: str) -> "Table":
        """Add or replace columns. The expressions see only those that were there before."""
        return self.select(*self.columns, **expressions)

    def drop(self, *names: str) -> "Table":
        return self.select(*(name for name in self.columns if name not in names))

    def conform(self, schema: pa.Schema) -> "Table":
        """The schema's columns, with nulls for those that this table lacks."""
        lacking = [field for field in schema if field.name not in self.columns]
        nulls = {each.name: self.engine.null(each.type) for each in lacking}
        return self.select(*schema.names, **nulls)

    def where(self, condition: str) -> "Table":
        return self._followed_by(f"WHERE {condition}")

    def top(self, count: int, *order: str) -> "Table":
        """The first `count` rows in this order. A `rows` or `collect` right after keeps it."""
        return self._followed_by(f"ORDER BY {', '.join(order)} LIMIT {count}")

    def first_of_each(self, keys: Sequence[str], *order: str, count: int = 1) -> "Table":
        """The first `count` rows, in this order, of each group of rows with equal keys."""
        rank = f"row_number() OVER (PARTITION BY {_listed(keys)} ORDER BY {', '.join(order)})"
        return self.with_columns(_rank=rank).where(f"_rank <= {count}").drop("_rank")

    def distinct(self) -> "Table":
        return self.group_by(*self.columns)

    def group_by(self, *keys: str, **aggregates: str) -> "Table":
        selected = self.select(*keys, **aggregates)
        if not keys:
            return selected
        return replace(selected, query=f"{selected.query} GROUP BY {_listed(keys)}")

    def join(
        self,
        other: "Table",
        *keys: str,
        how: Literal["inner", "left", "full", "semi", "anti"] = "inner",
    ) -> "Table":
        """The keys are the only columns that the two may share, except in a semi or anti join."""
        columns = self.columns
        if how not in ("semi", "anti"):
            columns += tuple(name for name in other.columns if name not in keys)
        joined = f"({self.query}) a {how} JOIN ({other.query}) b USING ({_listed(keys)})"
        return Table(self.engine, f"SELECT {_listed(columns)} FROM {joined}", columns)

    def pairs_with(self, short: "Table", condition: str) -> "Table":
        """A join on any condition, with a table that is short enough to send to every task."""
        joined = f"({self.query}) a JOIN ({short.query}) b ON {condition}"
        query = f"SELECT /*+ BROADCAST(b) */ * FROM {joined}"
        return Table(self.engine, query, (*self.columns, *short.columns))

    def union(self, *others: "Table") -> "Table":
        """All rows of all the tables, with this one's columns."""
        queries = (each.select(*self.columns).query for each in (self, *others))
        return Table(self.engine, " UNION ALL ".join(queries), self.columns)

    def in_ranges(self, tasks: int, *keys: str) -> "Table":
        """Give each task a similar-sized range of keys. This reads the table twice, so cache it."""
        return replace(self, partitioning=Partitioning(tasks, keys, in_ranges=True))

    def in_groups(self, tasks: int, key: str, *then_by: str) -> "Table":
        """Give each task all rows of some values of the key."""
        return replace(self, partitioning=Partitioning(tasks, (key,), then_by))

    def apply(self, function: OnBatches, schema: pa.Schema, *, are_wide: bool = False) -> "Table":
        """The rows that the function gives in each task, from that task's batches of rows.

        `are_wide` asks for short batches, where a row holds many kilobytes.
        """
        create = partial(
            self.engine.create_applied, function=function, schema=schema, are_wide=are_wide
        )
        return self.engine.declare(self, schema.names, create)

    def cache(self, *, may_be_long: bool = False) -> "Table":
        """Keep the rows once they are computed. If an executor loses them, it computes them again.

        Set `may_be_long` if `Engine.expect` cannot be told the table's length beforehand.
        """
        create = partial(self.engine.create_cached, may_be_long=may_be_long)
        return self.engine.declare(self, self.columns, create)

    def pinned(self) -> "Table":
        """Compute the rows once, and keep them where no executor can lose them.

        It costs more than `cache`. Use it where the rows could differ the second time, as those of
        a folder that the job writes to.
        """
        return self.engine.declare(self, self.columns, self.engine.create_pinned)

    def rows(self) -> list[Row]:
        """Bring a bounded number of rows to the driver."""
        self.engine.create_views(self)
        row_type = namedtuple("Row", self.columns)  # type: ignore[misc]
        return [row_type(*values) for values in self.engine.fetch(self.query)]

    def collect(self, schema: pa.Schema) -> pa.Table:
        """Like `rows`, but return an Arrow table with the schema's columns."""
        rows = self.rows()
        columns = [[getattr(row, name) for row in rows] for name in schema.names]
        return pa.table(columns, schema=schema)

    def totals(self, **aggregates: str) -> Row:
        (row,) = self.group_by(**aggregates).rows()
        return row

    def count(self) -> int:
        return int(self.totals(n="count(*)").n)

    def _followed_by(self, clause: str) -> "Table":
        return Table(self.engine, f"SELECT * FROM ({self.query}) t {clause}", self.columns)


def quoted(name: str) -> str:
    return f"`{name}`"


def literal(text: str) -> str:
    """Quote any text as an SQL expression. It uses no escapes, on which the engines differ."""
    parts = _SPECIAL.split(text)
    spelled = (f"chr({ord(part)})" if _SPECIAL.match(part) else f"'{part}'" for part in parts)
    return f"({' || '.join(spelled)})"


def equals(column: str, text: str) -> str:
    """An SQL test that the column equals the text. It is false, not null, for a null value."""
    return f"({column} IS NOT DISTINCT FROM {literal(text)})"


def count_of(condition: str) -> str:
    return f"count(if({condition}, 1, NULL))"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))
