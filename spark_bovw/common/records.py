"""State is a frozen dataclass. It becomes JSON values only where a file is read or written."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from spark_bovw.common.types import Json

Record = TypeVar("Record")


def from_json(kind: type[Record], values: Json) -> Record:
    """Build a record from a file's values. Keys that the record lacks are passed over.

    Raises `ValueError` if a field is missing or has the wrong type.
    """
    record: Record = _adapter(kind).validate_python(values)  # type: ignore[arg-type]
    return record


def to_json(record: object) -> Json:
    values: Json = _adapter(type(record)).dump_python(record, mode="json")  # type: ignore[arg-type]
    return values


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
