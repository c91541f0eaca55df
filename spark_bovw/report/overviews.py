"""A small picture of a whole scene, slide, page or frame."""

import math

from PIL import Image

from spark_bovw.archive.parts.places import Place
from spark_bovw.archive.parts.sources import Source
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.prepare import Preparation
from spark_bovw.vision.rasters.window_files import as_file


def overview(source: Source, view: Place, side: int, levels: Levels) -> Image.Image:
    """It is read from the file's own overviews, where there are any."""
    downsample = math.ceil(max(source.size_at(view)) / side)
    window = source.window(view._replace(box=None, downsample=downsample))
    data = as_file(window, source.raster(view).style)
    return Preparation(longest_side=side, **levels._asdict()).shown(data)
