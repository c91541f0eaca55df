"""A user's SQL condition, which can only say yes or no to each row.

No engine sees its text. Tasks judge their rows with DuckDB, so it means the same on every engine.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from spark_bovw.common.arrow import Batches
from spark_bovw.errors import InputError

FUNCTIONS = (
    *("abs", "array_contains", "array_size", "cardinality", "ceil", "concat", "contains", "day"),
    *("ends_with", "floor", "greatest", "hour", "least", "len", "length", "list_contains", "lower"),
    *("md5", "month", "regexp_matches", "round", "size", "sqrt", "starts_with", "substr"),
    *("substring", "trim", "upper", "year"),
)

_PARTS = {
    *("BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"),
    *("FUNCTION", "OPERATOR"),
}
_SPELLED_OTHERWISE = ("list_value", "date_part", "like_escape", "regexp_full_match")
_SPARKS_NAMES = ("array_size", "cardinality", "size")  # Spark's names for DuckDB's `len`
_TEXT_OR_BACKTICK = re.compile(r"'[^']*'|`")


@dataclass(frozen=True)
class Condition:
    query: str
    schema: pa.Schema
    columns: frozenset[str]
    """The columns that the condition refers to."""

    @classmethod
    def of(cls, text: str, schema: pa.Schema, hint: str = "") -> "Condition":
        """Parse and check a condition. `hint` is appended to the error for an unknown column."""
        text = _TEXT_OR_BACKTICK.sub(lambda match: '"' if match[0] == "`" else match[0], text)
        if re.search(r"\w\s*\[\s*0\s*\]", _TEXT_OR_BACKTICK.sub("", text)):
            raise InputError("--where: lists count from 1, so write [1] for the first value")
        query = f"SELECT * FROM images WHERE {text}"
        with _database() as database:
            parsed, plain = (_parsed(database, each) for each in (query, "SELECT * FROM images"))
        parts = [*_parts(parsed.get("where_clause"))]
        if parsed | {"where_clause": None} != plain:
            raise InputError('--where takes one condition, such as "width >= 512", and no more')
        for part in parts:
            _check(part, schema, hint)
        names = (name.lower() for part in parts for name in part.get("column_names", ()))
        condition = cls(query, schema, frozenset(names))
        list(condition(iter([schema.empty_table()])))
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


def _parsed(database: duckdb.DuckDBPyConnection, query: str) -> dict[str, Any]:
    ((text,),) = database.execute("SELECT json_serialize_sql(?::text)", [query]).fetchall()
    if (tree := json.loads(text))["error"] or len(tree["statements"]) != 1:
        raise InputError(
            f"--where is not one SQL condition ({tree.get('error_message', 'it has a ;')}). "
            "Put text in single quotes, and the column group in backticks"
        )
    return dict(tree["statements"][0]["node"])


def _parts(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _parts(child)


def _check(part: dict[str, Any], schema: pa.Schema, hint: str) -> None:
    if part["class"] not in _PARTS:
        raise InputError(f"--where can only filter rows, so it may hold no {part['class'].lower()}")
    if (name := ".".join(part.get("column_names", ()))) and name.lower() not in schema.names:
        raise InputError(
            f"--where: there is no column named {name}. If it is text, write '{name}'. The "
            f"columns are {', '.join(schema.names)}{hint}"
        )
    function = part.get("function_name", "")
    if re.search("[a-z]", function) and function not in (*FUNCTIONS, *_SPELLED_OTHERWISE):
        raise InputError(
            f"--where has no function {function}; it has {', '.join(FUNCTIONS)}, and operators"
        )
