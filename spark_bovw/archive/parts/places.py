"""Where a part lies in its source, and how its id says that: `scene.tif!xywh=800,400,400,400`."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import schema_of, with_columns

_NUMBER = "[0-9]{1,9}"
_TIME = f"{_NUMBER}(?:[.][0-9]{{1,6}})?"
_TILE = f"xywh={_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}(?:&downsample=[1-9][0-9]{{0,3}})?"
_VIEW = f"t={_TIME}|page=[1-9][0-9]{{0,8}}"
_PART = f"(?:{_VIEW})(?:&{_TILE})?|{_TILE}|t={_TIME},{_TIME}"
_SOURCE = "(?s)^(.*[.][A-Za-z0-9]+)!"
PART_PATTERN = f"{_SOURCE}({_PART})$"
"""It matches a part's id or location, alike in Python, Arrow, Spark and DuckDB."""
_WITH_PART = re.compile(PART_PATTERN)
_WITH_ANY_PART = f"{_SOURCE}({_PART}|)$"  # An empty name stands for the unreadable rest of a file.

SOURCE_SQL = f"coalesce(nullif(regexp_extract(image_id, '{_WITH_ANY_PART}', 1), ''), image_id)"
IS_PART_SQL = f"(regexp_extract(image_id, '{PART_PATTERN}', 2) != '')"
PLACES = schema_of("source", x=int, y=int, seconds=float, page=int)
"""The columns that the users' tables of images have for parts."""

_FIELDS = {
    "x": "xywh=(?P<value>[0-9]+)",
    "y": "xywh=[0-9]+,(?P<value>[0-9]+)",
    "seconds": "^t=(?P<value>[0-9.]+)",
    "page": "^page=(?P<value>[0-9]+)",
}


class Place(NamedTuple):
    seconds: float | None = None
    page: int | None = None
    """Counted from 1."""
    box: tuple[int, int, int, int] | None = None
    """A tile's left, top, right and bottom, in the source's pixels at full resolution."""
    downsample: int = 1

    @classmethod
    def parse(cls, part: str) -> "Place":
        values = dict(each.split("=") for each in part.split("&"))
        box = None
        if "xywh" in values:
            x, y, width, height = map(int, values["xywh"].split(","))
            box = x, y, x + width, y + height
        return cls(
            seconds=float(values["t"]) if "t" in values else None,
            page=int(values["page"]) if "page" in values else None,
            box=box,
            downsample=int(values.get("downsample", 1)),
        )

    def __str__(self) -> str:
        names = []
        if self.seconds is not None:
            names.append(f"t={_as_text(self.seconds)}")
        if self.page is not None:
            names.append(f"page={self.page}")
        if self.box:
            left, top, right, bottom = self.box
            names.append(f"xywh={left},{top},{right - left},{bottom - top}")
        if self.downsample > 1:
            names.append(f"downsample={self.downsample}")
        return "&".join(names)


class TimeRange(NamedTuple):
    """The frames from `start` up to, but not including, `end`. A label table can name one."""

    start: float
    end: float

    @classmethod
    def parse(cls, part: str) -> "TimeRange | None":
        match = re.fullmatch(f"t=({_TIME}),({_TIME})", part)
        return cls(float(match[1]), float(match[2])) if match else None

    def __str__(self) -> str:
        return f"t={_as_text(self.start)},{_as_text(self.end)}"


def split_part(name: str) -> tuple[str, str | None]:
    """Split an id or a location into its source's, and the part's name if it has one."""
    match = _WITH_PART.match(name) if "!" in name else None
    return (match[1], match[2]) if match else (name, None)


def source_of(name: str) -> str:
    """An id's or a location's source. An image that is no part is its own source."""
    return re.sub(_WITH_ANY_PART, r"\1", name)


def sources_of(names: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(names, _WITH_ANY_PART, r"\1")


def with_places(rows: pa.Table) -> pa.Table:
    """Add the columns of `PLACES`, from `image_id`."""
    ids = rows["image_id"]
    if not pc.any(pc.match_substring(ids, "!")).as_py():
        nulls = {name: pa.nulls(len(rows), PLACES.field(name).type) for name in _FIELDS}
        return with_columns(rows, source=ids, **nulls)
    sources = sources_of(ids)
    parts = pc.if_else(
        pc.equal(sources, ids), "", pc.replace_substring_regex(ids, _WITH_ANY_PART, r"\2")
    )
    columns = {
        name: pc.struct_field(pc.extract_regex(parts, pattern), 0).cast(PLACES.field(name).type)
        for name, pattern in _FIELDS.items()
    }
    return with_columns(rows, source=sources, **columns)


def _as_text(seconds: float) -> str:
    return f"{seconds:.3f}".rstrip("0").rstrip(".")
