"""Tiles as GeoJSON polygons: in longitude and latitude (RFC 7946), or in a slide's pixels."""

import json
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import paths_from
from spark_bovw.archive.locating import opened_source
from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.common.types import Floats, Json
from spark_bovw.predict.maps.sources import LabelledPart, LabelledSource, one_scene
from spark_bovw.storage.location import Location

_DECIMALS = 9  # of a degree, which is a tenth of a millimetre
_RING = [[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]  # a box's corners, as places in its four values


def as_geojson(scenes: list[LabelledSource], folder: Location) -> bytes:
    return feature_collection(each for scene in scenes for each in _features(scene, scenes, folder))


def feature_collection(features: Iterable[Json]) -> bytes:
    lines = ",\n".join(json.dumps(feature, ensure_ascii=False) for feature in features)
    return f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n'.encode()


def _features(
    scene: LabelledSource, scenes: list[LabelledSource], folder: Location
) -> Iterator[Json]:
    rings = np.array([part.place.box for part in scene.parts])[:, _RING]
    with opened_source(scene.location, USUAL_LIMITS) as source:
        georeference = source.georeference()
        if georeference:
            rings = georeference.to_coordinates(rings.reshape(-1, 2)).reshape(rings.shape)
    if georeference is None:
        one_scene(scenes, f"the tiles of {scene.name} can only be given in its own pixels")
    path_of = paths_from(folder)
    for part, ring in zip(
        scene.parts, _anticlockwise(rings).round(_DECIMALS).tolist(), strict=True
    ):
        properties = _properties(part, scene.name, path_of)
        if georeference is None:  # QuPath takes an object's class from here.
            properties |= {"objectType": "tile", "classification": {"name": part.label}}
        geometry = {"type": "Polygon", "coordinates": [ring]}
        yield {"type": "Feature", "properties": properties, "geometry": geometry}


def _anticlockwise(rings: Floats) -> Floats:
    first_x, first_y = (rings[:, 1] - rings[:, 0]).T
    second_x, second_y = (rings[:, 2] - rings[:, 1]).T
    turns_left = first_x * second_y > first_y * second_x
    return np.where(turns_left[:, None, None], rings, rings[:, ::-1])


def _properties(part: LabelledPart, source: str, path_of: Callable[[str], str]) -> Json:
    label = part.label if part.tags is None else part.tags
    return {
        "label": label,
        "probability": round(part.probability, 4),
        "decision": part.decision,
        "image_id": part.image_id,
        "source": source,
        "path": path_of(part.location),
        EXPORTED: label,
    }
