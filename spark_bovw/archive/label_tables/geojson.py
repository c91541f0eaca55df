"""Labelled polygons and points from a GeoJSON file, as QGIS and QuPath write them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spark_bovw.archive.entries import as_label
from spark_bovw.archive.label_tables.columns import EXPORTED, USUAL_LABELS, plain_name
from spark_bovw.archive.names import may_have_tiles
from spark_bovw.archive.parts.places import split_part
from spark_bovw.archive.spelling import plain_label
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

_LARGEST = 500_000_000
_PATHS = ("path", "source", "image", "file", "filename", "scene", "slide")
_LABELS = ("label", "classification", *USUAL_LABELS, "name")
_SHAPES = ("Polygon", "MultiPolygon", "Point", "MultiPoint")


@dataclass(frozen=True, kw_only=True)
class Feature:
    number: int
    """Its place in the file, counted from 1."""
    label: str
    geometry: Any
    """A shape of Shapely's."""
    path: str | None
    """The image that it names, if any."""
    is_prediction: bool


@dataclass(frozen=True)
class Features:
    labelled: list[Feature]
    system: str | None
    """The coordinate system that an older GeoJSON file may name."""


def is_geojson(file: Location) -> bool:
    name = file.name.lower()
    if not name.endswith(".json"):
        return name.endswith(".geojson")
    start = file.read(4096)
    return b'"FeatureCollection"' in start or (b'"Feature"' in start and b'"geometry"' in start)


def read_features(file: Location, label_field: str) -> Features:
    if (found := file.stat()) and found.size > _LARGEST:
        raise InputError(f"{file} is larger than {_LARGEST:,} bytes; split it")
    try:
        document = json.loads(file.read())
        records = document if isinstance(document, list) else document.get("features", [document])
        system = None if isinstance(document, list) else _system_of(document)
        return Features(list(_labelled(records, label_field)), system)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file} is not valid GeoJSON ({error}); export it again") from error


def _system_of(document: Json) -> str | None:
    stated = document.get("crs")
    return str(stated["properties"]["name"]) if stated else None


def _labelled(records: list[Json], label_field: str) -> Iterator[Feature]:
    properties = [
        {plain_name(name): value for name, value in (record.get("properties") or {}).items()}
        for record in records
    ]
    key = _label_key(properties, label_field)
    for number, (record, own) in enumerate(zip(records, properties, strict=True), 1):
        label = _text(own.get(key))
        if label is None:
            continue
        paths = (own[name] for name in _PATHS if isinstance(own.get(name), str))
        yield Feature(
            number=number,
            label=label,
            geometry=_shape(record["geometry"], number),
            path=next((path for path in paths if _may_be_path(path)), None),
            is_prediction=label == _text(own.get(plain_name(EXPORTED))),
        )


def _may_be_path(text: str) -> bool:
    """Maps often have a `source` that names an agency."""
    return may_have_tiles(split_part(text.strip())[0])


def _label_key(properties: list[Json], label_field: str) -> str:
    present = {name for own in properties for name, value in own.items() if value is not None}
    wanted = _LABELS if label_field == "label" else (plain_name(label_field),)
    for name in wanted:
        if name in present:
            return name
    others = f"set ingest.label_field to one of {', '.join(sorted(present)[:20])}"
    raise InputError(
        f"no feature has the property {label_field}; {others if present else 'give each one'}"
    )


def _text(value: object) -> str | None:
    if isinstance(value, dict):  # QuPath's classification
        value = value.get("name") or ": ".join(value.get("names", ()))
    if isinstance(value, list):
        return as_label(plain_label(str(tag)) for tag in value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else plain_label(str(value)) or None


def _shape(geometry: Json | None, number: int) -> Any:
    import shapely

    if geometry is None or geometry["type"] not in _SHAPES:
        kind = geometry["type"] if geometry else "nothing"
        raise InputError(
            f"feature {number} is a {kind}, and only polygons and points can label tiles; give a "
            "line a width with a buffer"
        )
    try:
        return shapely.force_2d(shapely.geometry.shape(geometry))
    except (ValueError, shapely.errors.ShapelyError) as error:
        raise InputError(f"feature {number} has no valid shape: {error}") from error
