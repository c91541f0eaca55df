"""Mosaics of striped chips as scenes, and videos of them."""

import json

import cv2
import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.warp import transform

from tests.support.images import CLASSES, stripes

SIDE = 48
UTM = "EPSG:32618", Affine(30, 0, 101985, 0, -30, 2826915)
MERCATOR = "EPSG:3857", Affine(0.6, 0, 14321853.1, 0, -0.6, 4533021.5)
TURNED = "EPSG:32633", Affine(9, 2, 500000, 2, -9, 5300000)


def chip(label, seed, size=(SIDE, SIDE)):
    angle = np.pi * CLASSES.index(label) / len(CLASSES)
    return np.asarray(stripes(angle, seed, size, colour=True))


def mosaic(labels, seed=0):
    """`labels` has a list of classes for each row of chips."""
    rows = (
        np.hstack([chip(label, (seed, y, x)) for x, label in enumerate(row)])
        for y, row in enumerate(labels)
    )
    return np.vstack(list(rows))


def in_bands(rows=6, columns=3):
    """Each class has so many columns of chips."""
    return [[label for label in CLASSES for _ in range(columns)]] * rows


def tile_id(source, column, row):
    return f"{source}!xywh={column * SIDE},{row * SIDE},{SIDE},{SIDE}"


def write_scene(file, pixels, placement=UTM, tags=None, **options):
    """GDAL writes it. `pixels` are (height, width, bands)."""
    file.parent.mkdir(parents=True, exist_ok=True)
    height, width, bands = pixels.shape
    crs, matrix = placement
    options = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"} | options
    with rasterio.open(
        file, "w", "GTiff", width, height, bands, crs, matrix, pixels.dtype, **options
    ) as scene:
        scene.write(np.moveaxis(pixels, 2, 0))
        scene.update_tags(**(tags or {}))
    return file


def degrees_of(scene, pixels):
    """GDAL's longitudes and latitudes for some columns and rows."""
    with rasterio.open(scene) as opened:
        east, north = zip(*(opened.transform * point for point in pixels), strict=True)
        return [*zip(*transform(opened.crs, "EPSG:4326", east, north), strict=True)]


def pixels_of(scene, degrees):
    with rasterio.open(scene) as opened:
        on_map = transform("EPSG:4326", opened.crs, *zip(*degrees, strict=True))
        return np.array([~opened.transform * point for point in zip(*on_map, strict=True)])


def box(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]


def polygon(ring, **properties):
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def bands_of(scene, height=6):
    """A polygon over each class of `in_bands`."""
    rings = (box(3 * SIDE * n, 0, 3 * SIDE * (n + 1), height * SIDE) for n in range(3))
    return [
        polygon(degrees_of(scene, ring), label=name)
        for name, ring in zip(CLASSES, rings, strict=True)
    ]


def write_geojson(file, features, **members):
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))
    return file


def write_video(file, labels, seed=0, rate=5, codec="mp4v"):
    """Each label is on show for a second. The top rows tell each frame's number."""
    file.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter_fourcc(*codec), rate, (64, 48))
    for number in range(rate * len(labels)):
        frame = chip(labels[number // rate], (seed, number), (64, 48)).copy()
        frame[:8] = np.repeat([255 * (number >> bit & 1) for bit in range(8)], 8)[:, None]
        writer.write(frame[:, :, ::-1])
    writer.release()
    return file


def frame_number(pixels):
    return sum(int(pixels[3, 8 * bit + 4, 0] > 128) << bit for bit in range(8))
