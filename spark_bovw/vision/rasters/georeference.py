"""Where a GeoTIFF's pixels lie on the Earth."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from tifffile import TiffPage

from spark_bovw.common.types import Floats
from spark_bovw.errors import InputError

_DEGREES = "OGC:CRS84"
_KEY_TAGS = (34735, 34736, 34737)  # the keys, with their numbers and their texts
_PIXEL_SCALE = 33550
_TIE_POINTS = 33922
_TRANSFORMATION = 34264
_PIXEL_IS_POINT = 2
_GEOGRAPHIC = 2
_USER_DEFINED = 32767

Tag = tuple[int, int | str, int, Any, bool]
"""A TIFF tag as tifffile takes it."""


@dataclass(frozen=True, kw_only=True)
class Georeference:
    matrix: Floats
    """(3, 3): from a pixel's column and row, with 0 at the image's corner, to map coordinates."""
    code: int | None
    """The EPSG code of the map's coordinate system, if the file gives one."""
    is_point: bool
    """Whether the file's own tags count from the centre of the first pixel."""
    key_tags: tuple[Tag, ...]

    @classmethod
    def of(cls, page: TiffPage) -> "Georeference | None":
        """Return None unless the page is placed by an affine map. Control points are not used."""
        if not page.is_geotiff:
            return None
        matrix = _stated_matrix(page)
        if matrix is None:
            return None
        keys = page.geotiff_tags or {}
        is_point = keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT
        is_geographic = keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
        code = int(
            keys.get("GeographicTypeGeoKey" if is_geographic else "ProjectedCSTypeGeoKey", 0)
        )
        tags = (page.tags[number] for number in _KEY_TAGS if number in page.tags)
        return cls(
            matrix=matrix @ _shift(-0.5) if is_point else matrix,
            code=code if 0 < code < _USER_DEFINED else None,
            is_point=is_point,
            key_tags=tuple((tag.code, int(tag.dtype), tag.count, tag.value, True) for tag in tags),
        )

    def to_coordinates(self, pixels: Floats) -> Floats:
        """From (count, 2) columns and rows to longitudes and latitudes."""
        return in_degrees(_applied(self.matrix, pixels), self._system)

    def to_pixels(self, degrees: Floats) -> Floats:
        """From (count, 2) longitudes and latitudes to columns and rows."""
        on_map = np.column_stack(_transformer(_DEGREES, self._system).transform(*degrees.T))
        with np.errstate(invalid="ignore"):  # A point on the far side of the Earth is infinite.
            return _applied(np.linalg.inv(self.matrix), on_map)

    def tags_for(self, cell: tuple[int, int]) -> list[Tag]:
        """The tags that lay an image over this one, if its pixels are so wide and high."""
        matrix = self.matrix @ np.diag([*cell, 1])
        if self.is_point:
            matrix = matrix @ _shift(0.5)
        (a, b, east), (c, d, north), _ = matrix.tolist()
        if b or c or d > 0:
            values = (a, b, 0, east, c, d, 0, north, 0, 0, 0, 0, 0, 0, 0, 1)
            return [*self.key_tags, (_TRANSFORMATION, "d", 16, values, True)]
        return [
            *self.key_tags,
            (_PIXEL_SCALE, "d", 3, (a, -d, 0), True),
            (_TIE_POINTS, "d", 6, (0, 0, 0, east, north, 0), True),
        ]

    @property
    def _system(self) -> str:
        if self.code is None:
            raise InputError(
                "its coordinate system has no EPSG code; reproject it first, as with "
                "gdalwarp -t_srs EPSG:3857"
            )
        return f"EPSG:{self.code}"


def in_degrees(points: Floats, system: str) -> Floats:
    """From (count, 2) points in a coordinate system, east first, to longitudes and latitudes."""
    return np.column_stack(_transformer(system, _DEGREES).transform(*points.T))


def _stated_matrix(page: TiffPage) -> Floats | None:
    tags = page.tags
    if _TRANSFORMATION in tags:
        whole = np.reshape(tags[_TRANSFORMATION].value, (4, 4))
        return np.vstack([whole[:2, [0, 1, 3]], (0, 0, 1)])
    if _PIXEL_SCALE not in tags or _TIE_POINTS not in tags:
        return None
    width, height = tags[_PIXEL_SCALE].value[:2]
    column, row, _, east, north, _ = tags[_TIE_POINTS].value[:6]
    return np.array(
        [(width, 0, east - column * width), (0, -height, north + row * height), (0, 0, 1)]
    )


def _shift(pixels: float) -> Floats:
    return np.array([(1, 0, pixels), (0, 1, pixels), (0, 0, 1)])


def _applied(matrix: Floats, points: Floats) -> Floats:
    moved: Floats = points @ matrix[:2, :2].T + matrix[:2, 2]
    return moved


@lru_cache(16)
def _transformer(source: str, target: str) -> Any:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError as error:
        raise InputError(f"coordinates cannot be converted from {source} to {target}") from error
