"""From scenes and slides to maps."""

import base64
import io
import json
import re

import numpy as np
import pytest
import rasterio
from PIL import Image

from spark_bovw import Model, UnreadableImageError
from spark_bovw.archive.parts.places import Place, split_part
from tests.support.browser import HOSTILE, opened
from tests.support.commands import TINY, cli, metrics, read_csv, rows, summary, train
from tests.support.images import CLASSES, encoded, write_folder, write_tar
from tests.support.scenes import (
    MERCATOR,
    SIDE,
    TURNED,
    UTM,
    bands_of,
    box,
    chip,
    degrees_of,
    in_bands,
    mosaic,
    pixels_of,
    polygon,
    tile_id,
    write_geojson,
    write_scene,
)

TILES = f"ingest.tile={SIDE}"
MIXED = np.random.default_rng(0).choice(CLASSES, (4, 5)).tolist()


def places(labels):
    return [(x, y, label) for y, row in enumerate(labels) for x, label in enumerate(row)]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A run on one scene, whose last row of tiles no polygon covers."""
    folder = tmp_path_factory.mktemp("drawn")
    scene = write_scene(folder / "scenes/a.tif", mosaic(in_bands(rows=7)))
    write_geojson(folder / "drawn.geojson", bands_of(scene, height=6.4))
    train(folder / "scenes", folder / "run", TILES, labels=folder / "drawn.geojson")
    return folder


@pytest.mark.every_engine
def test_each_tile_of_a_mosaic_gets_the_label_of_its_chip(model, tmp_path):
    write_scene(tmp_path / "new/a.tif", mosaic(MIXED))
    chips = {f"{x}-{y}.png": chip(label, (0, y, x)) for x, y, label in places(MIXED)}
    write_folder(tmp_path / "new", {n: encoded(Image.fromarray(c)) for n, c in chips.items()})
    cli("predict", TILES, model=model, images=tmp_path / "new", out=tmp_path / "scored")
    scored = rows(tmp_path / "scored/predictions")
    assert len(scored) == 2 * len(chips)
    for x, y, label in places(MIXED):
        tile = scored[tile_id("a.tif", x, y)]
        loose = scored[f"{x}-{y}.png"]
        assert tile["label"] == loose["label"] == label
        assert tile["score"] == pytest.approx(loose["score"], abs=1e-5)
        assert (tile["source"], tile["x"], tile["y"]) == ("a.tif", x * SIDE, y * SIDE)
        assert (loose["source"], loose["x"], tile["seconds"]) == (loose["image_id"], None, None)


@pytest.mark.every_engine
def test_polygons_label_the_tiles_that_lie_mostly_inside(drawn):
    inventory = rows(drawn / "run/inventory.parquet")
    expected = {tile_id("a.tif", x, y): label for x, y, label in places(in_bands())}
    assert {name: row["label"] for name, row in inventory.items() if row["label"]} == expected
    assert metrics(drawn / "run")["unlabelled"] == 9


@pytest.mark.every_engine
def test_one_scene_is_split_in_blocks_with_a_gap(drawn):
    inventory = rows(drawn / "run/inventory.parquet").values()
    trained, tested = (
        np.array([(row["x"], row["y"]) for row in inventory if row["split"] == side])
        for side in ("train", "test")
    )
    assert np.abs(trained[:, None] - tested).max(axis=2).min() >= 2 * SIDE
    assert metrics(drawn / "run")["accuracy"] == 1
    assert "by_source" not in metrics(drawn / "run")


@pytest.mark.parametrize(
    ("placement", "tags"), [(UTM, {}), (MERCATOR, {}), (TURNED, {"AREA_OR_POINT": "Point"})]
)
def test_gdal_finds_the_maps_where_the_tiles_are(placement, tags, drawn, tmp_path):
    pixels = np.pad(mosaic(MIXED), ((0, 10), (0, 6), (0, 0)), "symmetric")
    scene = write_scene(tmp_path / "new/a.tif", pixels, placement, tags)
    cli("predict", model=drawn / "run", images=scene, out=tmp_path / "scored")
    scored = rows(tmp_path / "scored/predictions")
    for name in ("map.geojson", "map.tif"):
        cli("export", predictions=tmp_path / "scored", out=tmp_path / name)

    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert len(features) == len(scored) == 5 * 6
    with rasterio.open(tmp_path / "map.tif") as classes, rasterio.open(scene) as original:
        assert classes.crs == original.crs
        corner = ~original.transform * (classes.transform * (classes.width, classes.height))
        assert corner == pytest.approx((original.width, original.height), abs=0.1)
        assert ~original.transform * (classes.transform * (0, 0)) == pytest.approx((0, 0), abs=0.1)
        for feature in features:
            row = scored[feature["properties"]["image_id"]]
            (ring,) = feature["geometry"]["coordinates"]
            corners = pixels_of(scene, ring)
            assert corners.min(axis=0) == pytest.approx((row["x"], row["y"]), abs=0.1)
            assert np.ptp(corners, axis=0) == pytest.approx((SIDE, SIDE), abs=0.1)
            ((value,),) = classes.sample([original.transform * corners[:4].mean(axis=0)])
            assert (
                classes.tags()[f"CLASS_{value}"] == feature["properties"]["label"] == row["label"]
            )


def test_a_corrected_map_trains_and_its_guesses_overrule_nobody(drawn, tmp_path):
    cli("predict", model=drawn / "run", images=drawn / "scenes", out=tmp_path / "scored")
    cli("export", predictions=tmp_path / "scored", out=tmp_path / "map.geojson")
    exported = json.loads((tmp_path / "map.geojson").read_text())["features"]
    first, second = (feature["properties"] for feature in exported[:2])
    first["label"] = "slant"
    second["label"] = second["exported_label"] = "slant"
    write_geojson(tmp_path / "map.geojson", exported)
    tables = [drawn / "drawn.geojson", tmp_path / "map.geojson"]
    train(drawn / "scenes", tmp_path / "run", TILES, command="ingest", labels=tables)
    inventory = rows(tmp_path / "run/inventory.parquet")
    assert [inventory[each["image_id"]]["label"] for each in (first, second)] == ["slant", "across"]


def test_points_and_qupath_shapes_are_in_the_pixels_of_their_namesake(tmp_path):
    image = encoded(Image.fromarray(mosaic(in_bands(rows=2, columns=1))))
    write_folder(tmp_path / "slides", {"a.png": image, "b.png": image})
    point = {"type": "MultiPoint", "coordinates": [[SIDE, 5], [SIDE + 9, SIDE + 9]]}
    features = [
        polygon(box(0, 0, 40, 90), classification={"name": "across"}),
        {"type": "Feature", "properties": {"classification": {"name": "down"}}, "geometry": point},
        polygon(box(100, 0, 110, 9), classification={"name": "slant"}),
    ]
    (tmp_path / "b.geojson").write_text(json.dumps(features))
    said = cli("inspect", TILES, images=tmp_path / "slides", labels=tmp_path / "b.geojson")
    assert "across 2, down 2; 8 unlabelled" in said.stdout
    assert "feature 3 ('slant')" in said.stderr


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        (lambda x, y: (x, y), [], "set ingest.tile"),
        (lambda x, y: (y, x), [TILES], "longitude comes before latitude"),
        (lambda x, y: (1e4 * x, 1e5 * y), [TILES], "export it in WGS 84"),
    ],
)
def test_polygons_that_cannot_be_used_say_why(change, settings, cause, drawn, tmp_path):
    ring = [change(*each) for each in degrees_of(drawn / "scenes/a.tif", box(0, 0, 99, 99))]
    table = write_geojson(tmp_path / "a.geojson", [polygon(ring, label="down")])
    said = train(drawn / "scenes", tmp_path / "run", *settings, labels=table, expect=2)
    assert cause in said.stderr


def test_polygons_may_name_their_coordinate_system(drawn, tmp_path):
    crs, matrix = UTM
    features = [polygon([matrix * each for each in box(0, 0, 99, 99)], landuse=7)]
    table = write_geojson(tmp_path / "a.json", features, crs={"properties": {"name": crs}})
    said = cli(
        "inspect", TILES, "ingest.label_field=landuse", images=drawn / "scenes", labels=table
    )
    assert "4 in 1 class: 7 4" in said.stdout


def test_a_large_scene_is_refused_with_the_setting_to_use(model, archive, finished, tmp_path):
    scene = write_scene(tmp_path / "new/a.tif", mosaic(MIXED))
    said = cli("predict", model=model, images=scene, out=tmp_path / "scored", expect=2)
    assert "set ingest.tile=56" in said.stderr
    with pytest.raises(UnreadableImageError, match=r"ingest\.tile"):
        Model.load(model).predict([scene])
    cli("predict", TILES, model=model, images=scene, out=tmp_path / "scored")
    assert summary(tmp_path / "scored")["images"]["accepted"] == 20


def test_a_large_scene_in_an_index_gets_no_label(files, tmp_path):
    images = write_folder(tmp_path / "images", files)
    write_scene(images / "a.tif", mosaic(MIXED))
    write_scene(images / "small.tif", chip("down", 0))
    train(images, tmp_path / "run")
    cli("predict", model=tmp_path / "run", index=tmp_path / "run", out=tmp_path / "scored")
    scored = rows(tmp_path / "scored/predictions")
    assert (scored["a.tif"]["reason"], scored["a.tif"]["label"]) == ("needs_tiles", None)
    assert scored["small.tif"]["label"] == "down"


def test_a_slide_needs_tiles_and_maps_in_its_pixels(model, data, tmp_path):
    slide = data / "scenes/cmu-1-small-region.svs"
    assert "ingest.tile" in cli("index", images=slide, out=tmp_path / "index", expect=2).stderr
    coarse = ("ingest.tile=64", "ingest.tile_downsample=4")
    said = cli("predict", *coarse, model=model, images=slide, out=tmp_path / "scored")
    counts = summary(tmp_path / "scored")
    assert counts["blank_tiles"] + counts["images"]["accepted"] == 9 * 12
    assert f"{counts['blank_tiles']} tiles are left out" in said.stderr
    cli("export", predictions=tmp_path / "scored", out=tmp_path / "map.geojson")
    for feature in json.loads((tmp_path / "map.geojson").read_text())["features"]:
        place = Place.parse(split_part(feature["properties"]["image_id"])[1])
        (ring,) = feature["geometry"]["coordinates"]
        assert (*np.min(ring, axis=0), *np.max(ring, axis=0)) == place.box


@pytest.mark.every_engine
def test_updates_and_forget_work_by_file(tmp_path):
    images = tmp_path / "scenes"
    for seed, name in enumerate("ab"):
        write_scene(images / f"{name}.tif", mosaic(MIXED, seed))
    write_tar(images / "c.tar", {"c.png": encoded(Image.fromarray(mosaic(MIXED[:1], 5)))})
    index = tmp_path / "index"
    cli("index", TILES, images=images, out=index, config=TINY)
    assert summary(index)["described"] == 45
    write_scene(images / "b.tif", mosaic(MIXED[:2], 2))
    cli("index", images=images, out=index, only="b.tif")
    assert (summary(index)["described"], summary(index)["dropped"]) == (10, 10)
    cli("index", images=images, out=index)
    assert summary(index)["described"] == 0
    (tmp_path / "gone.csv").write_text("path\nscenes/a.tif\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": index})
    assert {row["source"] for row in rows(index / "images").values()} == {"b.tif", "c.tar!c.png"}


def test_forget_takes_a_scene_out_of_maps(drawn, tmp_path):
    for seed, name in enumerate("ab"):
        write_scene(tmp_path / f"new/{name}.tif", mosaic(MIXED, seed))
    out = tmp_path / "out"
    cli("predict", model=drawn / "run", images=tmp_path / "new", out=out / "scored")
    for name in ("map.geojson", "map.html"):
        cli("export", predictions=out / "scored", out=out / name)
    cli("export", predictions=out / "scored", out=out / "files.csv", by="source")
    assert (
        "--source" in cli("export", predictions=out / "scored", out=out / "a.tif", expect=2).stderr
    )
    (tmp_path / "gone.csv").write_text("path\nnew/a.tif\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": out})
    features = json.loads((out / "map.geojson").read_text())["features"]
    assert {feature["properties"]["source"] for feature in features} == {"b.tif"}
    assert [row["source"] for row in read_csv(out / "files.csv")] == ["b.tif"]
    assert not (out / "map.html").exists()


def test_no_tile_is_spare_and_select_writes_them(tmp_path):
    pixels = mosaic([["down", "slant"]])
    images = write_scene(tmp_path / "scenes/a.tif", np.vstack([pixels, pixels])).parent
    index = tmp_path / "index"
    cli("index", TILES, images=images, out=index, config=TINY)
    cli("duplicates", index=index, out=tmp_path / "found")
    assert [row["keep"] for row in rows(tmp_path / "found/duplicates").values()] == [True] * 4
    where = f"x = {SIDE} AND y = 0 AND source = 'a.tif'"
    cli("select", index=index, where=where, out=tmp_path / "chips", **{"as": "folders"})
    (written,) = (tmp_path / "chips").rglob("*.png")
    assert np.array_equal(Image.open(written), pixels[:, SIDE:])


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_lays_the_classes_over_the_scene(width, drawn, tmp_path):
    scene = write_scene(tmp_path / f"new/{HOSTILE[0]}.tif", mosaic(in_bands(rows=2), 1))
    cli("predict", model=drawn / "run", images=scene.parent, out=tmp_path / "scored")
    cli("export", predictions=tmp_path / "scored", out=tmp_path / "map.html")
    with opened(tmp_path / "map.html", width) as page:
        assert page.inner_text("h2") == scene.name
        assert page.locator(".legend li").all_inner_texts() == [f"{n} 33.3%" for n in CLASSES]
        picture, classes = page.locator(".scene img").all()
        assert picture.bounding_box() == pytest.approx(classes.bounding_box(), abs=0.5)
        page.uncheck("input")
        assert not classes.is_visible()


def test_the_page_shows_no_class_where_a_tile_is_like_none(drawn, tmp_path):
    pixels = mosaic(in_bands(rows=1), 1)
    pixels[:, :SIDE] = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3))
    scene = write_scene(tmp_path / "new/a.tif", pixels)
    cli("decide", "decision.max_novelty=0.95", model=drawn / "run", out=tmp_path / "strict")
    cli("predict", model=tmp_path / "strict", images=scene.parent, out=tmp_path / "scored")
    cli("export", predictions=tmp_path / "scored", out=tmp_path / "map.html")
    page = (tmp_path / "map.html").read_text("utf-8")
    assert "(like none of the classes) 11.1%" in page
    (overlay,) = re.findall('src="data:image/png;base64,([^"]+)" alt="Its classes"', page)
    assert Image.open(io.BytesIO(base64.b64decode(overlay))).getpixel((0, 0)) == (128,) * 3 + (255,)
