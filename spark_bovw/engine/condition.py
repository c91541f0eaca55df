"""A user's SQL condition, which can only say yes or no to each row.

No engine sees its text. Tasks judge their rows with DuckDB, so it means the same on every engine.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from spark_bovw.common.arrow import Batches
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError

FUNCTIONS = (
    *("abs", "array_contains", "array_size", "cardinality", "ceil", "concat", "contains", "day"),
    *("ends_with", "floor", "greatest", "hour", "least", "len", "length", "list_contains", "lower"),
    *("md5", "month", "regexp_matches", "round", "size", "sqrt", "starts_with", "substr"),
    *("substring", "trim", "upper", "year"),
)

_ALLOWED_KINDS = {
    *("BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"),
    *("FUNCTION", "OPERATOR"),
}
_SPELLED_OTHERWISE = ("list_value", "date_part", "like_escape", "regexp_full_match")
_SPARKS_NAMES = ("array_size", "cardinality", "size")  # Spark's names for DuckDB's `len`
_TEXT_OR_BACKTICK = re.compile(r"'[^']*'|`")


@dataclass(frozen=True)
class _Part:
    """One expression in DuckDB's parse tree."""

    kind: str
    column: str
    """The column that it refers to, if any."""
    function: str
    """The function or operator that it calls, if any."""


@dataclass(frozen=True)
class Condition:
    query: str
    schema: pa.Schema
    columns: frozenset[str]
    """The columns that the condition refers to."""

    def asks_if_null(self, column: str) -> bool:
        return re.search(rf'(?i)\b{column}"?\s+IS\s+(NOT\s+)?NULL', self.query) is not None

    @classmethod
    def of(cls, text: str, schema: pa.Schema, hint: str = "") -> "Condition":
        """Parse and check a condition. `hint` is appended to the error for an unknown column."""
        text = _TEXT_OR_BACKTICK.sub(lambda match: '"' if match[0] == "`" else match[0], text)
        if re.search(r"\w\s*\[\s*0\s*\]", _TEXT_OR_BACKTICK.sub("", text)):
            raise InputError("--where: lists count from 1, so write [1] for the first value")
        query = f"SELECT * FROM images WHERE {text}"
        parts = _parse(query)
        for part in parts:
            _check(part, schema, hint)
        columns = frozenset(part.column.lower() for part in parts if part.column)
        condition = cls(query, schema, columns)
        list(condition(iter([schema.empty_table()])))  # This finds mistakes in the types.
        return condition

    def __call__(self, batches: Batches) -> Batches:
        with _database() as database:
            for rows in batches:
                database.register("images", rows.select(self.schema.names).cast(self.schema))
                try:
                    yield database.sql(self.query).to_arrow_table()
                except duckdb.Error as error:
                    raise InputError(f"--where: {str(error).splitlines()[0]}") from None


def _database() -> duckdb.DuckDBPyConnection:
    """Open a DuckDB connection that can reach no file, host or extension."""
    switches = (
        "enable_external_access",
        "autoinstall_known_extensions",
        "autoload_known_extensions",
    )
    database = duckdb.connect(config={"threads": 1, **dict.fromkeys(switches, False)})
    for name in _SPARKS_NAMES:
        database.execute(f"CREATE MACRO {name}(list) AS len(list)")
    return database


def _parse(query: str) -> list[_Part]:
    """Every part of the query's WHERE clause. A query that has any other clause is refused."""
    with _database() as database:
        tree = _parse_tree(database, query)
        bare_tree = _parse_tree(database, "SELECT * FROM images")
    if tree | {"where_clause": None} != bare_tree:
        raise InputError('--where takes one condition, such as "width >= 512", and no more')
    return list(_parts(tree["where_clause"]))


def _parse_tree(database: duckdb.DuckDBPyConnection, query: str) -> Json:
    ((text,),) = database.execute("SELECT json_serialize_sql(?::text)", [query]).fetchall()
    parsed = json.loads(text)
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise InputError(
            f"--where is not one SQL condition ({parsed.get('error_message', 'it has a ;')}). "
            "Put text in single quotes, and the column group in backticks"
        )
    (statement,) = parsed["statements"]
    return dict(statement["node"])


def _parts(tree: object) -> Iterator[_Part]:
    if isinstance(tree, list):
        for child in tree:
            yield from _parts(child)
    elif isinstance(tree, dict):
        if "class" in tree:
            column = ".".join(tree.get("column_names", ()))
            yield _Part(tree["class"], column, tree.get("function_name", ""))
        yield from _parts(list(tree.values()))


def _check(part: _Part, schema: pa.Schema, hint: str) -> None:
    if part.kind not in _ALLOWED_KINDS:
        raise InputError(f"--where can only filter rows, so it may hold no {part.kind.lower()}")
    if part.column and part.column.lower() not in schema.names:
        raise InputError(
            f"--where: there is no column named {part.column}. If it is text, write "
            f"'{part.column}'. The columns are {', '.join(schema.names)}{hint}"
        )
    is_operator = not re.search("[a-z]", part.function)
    if not is_operator and part.function not in (*FUNCTIONS, *_SPELLED_OTHERWISE):
        raise InputError(
            f"--where has no function {part.function}; it has {', '.join(FUNCTIONS)}, and operators"
        )
