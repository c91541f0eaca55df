"""A GeoJSON file as a label table: a row for each tile that its polygons or points label."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from posixpath import basename, splitext
from typing import Any

import numpy as np
import shapely

from spark_bovw.archive.entries import UNTOUCHED, Entry
from spark_bovw.archive.label_tables.geojson import Feature, Features, read_features
from spark_bovw.archive.locating import opened_source
from spark_bovw.archive.names import composed, may_be_tiff
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.cutting import cut_source
from spark_bovw.archive.parts.places import Place, split_part
from spark_bovw.archive.parts.sources import Source
from spark_bovw.common.console import log
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.vision.rasters.coverage import NO_LABEL, label_tiles
from spark_bovw.vision.rasters.georeference import Georeference, in_degrees

_FEWEST_PIXELS = 4  # Shapes that together span less are in degrees, and not in pixels.


@dataclass(frozen=True, kw_only=True)
class RegionTable:
    file: Location
    base: Location
    options: IngestOptions
    images: Callable[[], Iterable[Entry]]
    """Lists the archive's whole images."""
    resolve: Callable[[Iterator[Entry]], Iterator[Entry]]
    """Turns typed paths into those of the archive."""
    _used: set[int] = field(default_factory=set)

    def rows(self) -> list[Entry]:
        if self.options.tile is None:
            raise InputError(
                f"{self.file} labels tiles by polygons or points, so set ingest.tile to the side "
                "of a tile in pixels, such as 256"
            )
        rows = []
        by_scene: dict[Entry, list[Feature]] = defaultdict(list)
        for feature, named in self._named():
            if named.part:  # It is one of the tiles that `export` wrote.
                rows.append(_row(named, feature.label, is_prediction=feature.is_prediction))
                self._used.add(feature.number)
            else:
                by_scene[named].append(feature)
        if unnamed := [feature for feature in self._features.labelled if not feature.path]:
            for scene in self._scenes():
                by_scene[scene] += unnamed
        drawn = [row for scene, own in by_scene.items() for row in self._rows_of(scene, own)]
        # What a person drew outranks a tile that nobody corrected.
        taken = {row.image_id for row in drawn}
        rows = [row for row in rows if not (row.detail and row.image_id in taken)]
        named_tiles = {row.image_id for row in rows}
        rows += [row for row in drawn if row.image_id not in named_tiles]
        self._review(rows)
        return rows

    @cached_property
    def _features(self) -> Features:
        return read_features(self.file, self.options.label_field)

    def _named(self) -> Iterator[tuple[Feature, Entry]]:
        features = [feature for feature in self._features.labelled if feature.path]
        typed = [split_part(str(feature.path).strip()) for feature in features]
        found = self.resolve(Entry(path, part=part) for path, part in typed)
        return zip(features, found, strict=True)

    def _scenes(self) -> list[Entry]:
        """The images that features with no path are about."""
        images = [Entry(entry.file, entry.member) for entry in self.images()]
        stem, _ = splitext(composed(self.file.name))
        namesakes = [each for each in images if stem in _names_of(each)]
        if len(images) == 1 or (len(namesakes) == 1 and not self._is_map(namesakes[0])):
            return namesakes or images
        if maps := [each for each in images if self._is_map(each)]:
            return maps
        raise InputError(
            f"{self.file} does not say which image its shapes are on, and none is georeferenced. "
            "Name it after the image, as slide.geojson for slide.svs, or give each feature a path"
        )

    def _is_map(self, image: Entry) -> bool:
        if not may_be_tiff(image.image_id):
            return False
        try:
            with opened_source(image.location(self.base), self.options) as source:
                return source.georeference() is not None
        except InputError:  # The job lists it as rejected.
            return False

    def _rows_of(self, scene: Entry, features: Sequence[Feature]) -> list[Entry]:
        with opened_source(scene.location(self.base), self.options) as source:
            features, shapes = self._in_pixels(features, source)
            if not features:
                return []
            places = cut_source(source).places or [Place()]
            boxes = np.array([place.box or (0, 0, *source.size_at(place)) for place in places])
        names, labels = np.unique([feature.label for feature in features], return_inverse=True)
        coverage = label_tiles(boxes, shapes, labels)
        self._used.update(features[number].number for number in np.flatnonzero(coverage.is_used))
        return [
            _row(scene._replace(part=str(place) or None), str(names[label]), is_prediction=False)
            for place, label in zip(places, coverage.labels, strict=True)
            if label != NO_LABEL
        ]

    def _in_pixels(self, features: Sequence[Feature], source: Source) -> tuple[list[Feature], Any]:
        """The features that may lie on the source, and their shapes in its pixels."""
        shapes = np.array([feature.geometry for feature in features], object)
        georeference = source.georeference()
        if georeference is None:
            self._require_pixels(shapes)
            return list(features), shapes
        if self._features.system:
            shapes = shapely.transform(
                shapes, lambda xy: in_degrees(xy, str(self._features.system))
            )
        self._require_degrees(shapes)
        is_near = shapely.intersects(shapely.envelope(shapes), _footprint(georeference, source))
        near = [feature for feature, is_it in zip(features, is_near, strict=True) if is_it]
        return near, shapely.transform(shapes[is_near], georeference.to_pixels)

    def _require_degrees(self, shapes: Any) -> None:
        if (np.abs(shapely.total_bounds(shapes)) > (360, 90, 360, 90)).any():
            raise InputError(
                f"the coordinates in {self.file} are not longitude and latitude, in that order; "
                "export it in WGS 84 (EPSG:4326)"
            )

    def _require_pixels(self, shapes: Any) -> None:
        bounds = shapely.total_bounds(shapes)
        span = (bounds[2:] - bounds[:2]).max()
        if self._features.system or (0 < span < _FEWEST_PIXELS and np.abs(bounds).max() <= 180):
            raise InputError(
                f"it is not georeferenced, but {self.file} has map coordinates; give the shapes "
                "in its pixels"
            )

    def _review(self, rows: Sequence[Entry]) -> None:
        cause = (
            "lie outside the images, cover less than half of any tile, or tie with another label"
        )
        if not rows:
            raise InputError(
                f"{self.file} gives no tile a label: its shapes {cause}. Check that longitude "
                "comes before latitude, or lower ingest.tile"
            )
        if unused := [each for each in self._features.labelled if each.number not in self._used]:
            _warn_once(
                f"{len(unused):,} shapes in {self.file} label no tile, such as feature "
                f"{unused[0].number} ({unused[0].label!r}): they {cause}. A smaller ingest.tile "
                "would use more of them"
            )


@lru_cache(1)
def _warn_once(message: str) -> None:
    """A job reads its tables several times."""
    log.warning("%s", message)


def _row(image: Entry, label: str, *, is_prediction: bool) -> Entry:
    return image._replace(label=label, declared=True, detail=UNTOUCHED if is_prediction else None)


def _names_of(image: Entry) -> tuple[str, str]:
    name = composed(basename(image.member or image.file))
    return name, splitext(name)[0]


def _footprint(georeference: Georeference, source: Source) -> Any:
    """A box in degrees that holds the scene."""
    width, height = source.size_at(Place())
    outline = shapely.box(0, 0, width, height).buffer(max(width, height) / 20, 2)
    points = georeference.to_coordinates(shapely.get_coordinates(outline.segmentize(width / 8)))
    if not np.isfinite(points).all():
        return shapely.box(-360, -90, 360, 90)
    return shapely.box(*points.min(axis=0), *points.max(axis=0))
