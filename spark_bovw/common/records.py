"""State is a frozen dataclass. It becomes JSON values only where a file is read or written."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import Field, TypeAdapter

from spark_bovw.common.types import Json

Record = TypeVar("Record")

INLINE = {"is_inline": True}
"""The `metadata` of a field that holds a record whose keys a file has among the outer one's."""


def stored_as(key: str) -> Any:
    """Annotate a field that files have under another name."""
    return Field(alias=key)


def from_json(kind: type[Record], values: Json) -> Record:
    """Build a record from a file's values. Keys that the record lacks are passed over.

    Raises `ValueError` if a field is missing or has the wrong type.
    """
    nested = values | dict.fromkeys(_inline_fields(kind), values)
    record: Record = _adapter(kind).validate_python(nested)  # type: ignore[arg-type]
    return record


def to_json(record: object) -> Json:
    kind: type = type(record)
    values: Json = _adapter(kind).dump_python(record, mode="json", by_alias=True)
    for name in _inline_fields(kind):
        values = values.pop(name) | values
    return values


def _inline_fields(kind: type) -> list[str]:
    assert is_dataclass(kind)
    return [field.name for field in fields(kind) if field.metadata == INLINE]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
