"""Tiles, frames and pages are listed and read as independent readers see them."""

import io
import struct

import numpy as np
import pyarrow as pa
import pytest
import rasterio
import tifffile
from PIL import Image

from spark_bovw.archive.entries import Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.cutting import with_parts
from spark_bovw.archive.parts.places import Place, source_of, split_part, with_places
from spark_bovw.archive.reader import Reader
from spark_bovw.errors import StorageError
from spark_bovw.storage.location import Location
from spark_bovw.vision.decode import decode
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.rasters.video import Video
from tests.support.scenes import frame_number, write_scene, write_video

NOISE = np.random.default_rng(0).integers(1, 256, (150, 210, 3), np.uint8)
AS_STORED = Levels()


def parts(file, levels=AS_STORED, **settings):
    """Each part's pixels by its name; or for one that is not read, the reason."""

    def pixels(data):
        return np.asarray(decode(data, colour=True, needed=lambda size: size, levels=levels).image)

    found = {}
    with Reader(Location.parse(file.parent), IngestOptions(**settings)) as reader:
        for entry in with_parts(reader, [Entry(file.name, size=file.stat().st_size)]):
            verdict, read = reader.attempt(entry, pixels)
            found[entry.part] = verdict.reason if read is None else read
    return found


def assert_cut_from(found, whole):
    covered = np.zeros(whole.shape[:2], bool)
    for name, pixels in found.items():
        left, top, right, bottom = Place.parse(name).box
        assert np.array_equal(pixels, whole[top:bottom, left:right]), name
        covered[top:bottom, left:right] = True
    assert covered.all()


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"rowsperstrip": 7},
        {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
        {"tile": (32, 48), "compression": "zstd", "bigtiff": True, "byteorder": ">"},
        {"tile": (64, 64), "planarconfig": "separate"},
        {"planarconfig": "separate"},
    ],
    ids=str,
)
def test_the_tiles_of_any_tiff_cover_it_with_its_own_pixels(layout, tmp_path):
    values = np.moveaxis(NOISE, 2, 0) if "planarconfig" in layout else NOISE
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", **layout)
    found = parts(tmp_path / "a.tif", tile=50, tile_overlap=7)
    assert {pixels.shape for pixels in found.values()} == {(50, 50, 3)}
    assert_cut_from(found, NOISE)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGB"), ("a.jpg", "L"), ("a.tif", "CMYK"), ("a.tif", "P")]
)
def test_an_ordinary_image_is_cut_upright(name, mode, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6 if mode != "P" else 1
    Image.fromarray(NOISE).convert(mode).save(tmp_path / name, exif=exif)
    (whole,) = parts(tmp_path / name).values()
    assert_cut_from(parts(tmp_path / name, tile=64), whole)


def test_an_image_that_fits_a_tile_stays_whole(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    assert list(parts(tmp_path / "a.png", tile=210)) == [None]


def test_all_tiles_of_a_deep_scene_share_its_range(tmp_path):
    ramp = np.linspace(200, 900, 128 * 128 * 5).reshape(128, 128, 5).astype(np.uint16)
    file = write_scene(tmp_path / "a.tif", ramp)
    for levels in (Levels(), Levels(bands=(3, 2, 1)), Levels(bands=(5,), range=(0, 2000))):
        (whole,) = parts(file, levels).values()
        assert_cut_from(parts(file, levels, tile=32), whole)


def test_a_coarser_tile_comes_from_the_overview(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.full((256, 256), 50, np.uint8), tile=(64, 64), subifds=1)
        file.write(np.full((64, 64), 200, np.uint8), tile=(64, 64), subfiletype=1)
    assert [*parts(tmp_path / "a.tif", tile=32, tile_downsample=4)][-1] == (
        "xywh=128,128,128,128&downsample=4"
    )
    for downsample, level in ((2, 50), (4, 200), (8, 200)):
        found = parts(tmp_path / "a.tif", tile=32, tile_downsample=downsample).values()
        assert all(np.array_equal(each, np.full((32, 32), level)) for each in found)


def test_a_reduced_tile_averages_its_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.vision.rasters.raster._BLOCK", 40)
    found = parts(write_scene(tmp_path / "a.tif", NOISE), tile=50, tile_downsample=3)
    means = NOISE[:, :150].reshape(50, 3, 50, 3, 3).mean(axis=(1, 3))
    assert found["xywh=0,0,150,150&downsample=3"] == pytest.approx(means, abs=0.51)


@pytest.mark.parametrize("name", ["RGB.byte.tif", "cogeo.tif"])
def test_real_scenes_agree_with_gdal(name, data):
    with rasterio.open(data / "scenes" / name) as scene:
        whole = np.moveaxis(scene.read(), 0, 2)
        has_data = scene.dataset_mask() > 0
    for part, pixels in parts(data / "scenes" / name, tile=64).items():
        left, top, right, bottom = Place.parse(part).box
        if has_data[top:bottom, left:right].any():
            assert np.abs(pixels - whole[top:bottom, left:right].astype(int)).mean() < 1
        else:
            assert pixels == "blank_tile"


def test_masked_tiles_are_left_out(tmp_path):
    file = write_scene(tmp_path / "a.tif", NOISE[:128, :128])
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(file, "r+") as scene:
        scene.write_mask(np.tri(128, k=-63, dtype=bool))
    found = parts(file, tile=64)
    assert [name for name, each in found.items() if isinstance(each, str)] == ["xywh=64,0,64,64"]


def test_a_slide_gives_its_tissue_and_never_its_label(data):
    slide = data / "scenes/cmu-1-small-region.svs"
    found = parts(slide, tile=240, pages="all")
    assert all(name.startswith("xywh=") for name in found)
    assert found["xywh=240,0,240,240"] == "blank_tile"
    whole = tifffile.imread(slide, key=0)
    assert np.array_equal(found["xywh=960,960,240,240"], whole[960:1200, 960:1200])


def test_a_cut_scene_keeps_the_tiles_that_it_has(tmp_path):
    file = tmp_path / "a.tif"
    tifffile.imwrite(file, NOISE[:128, :128], tile=(64, 64))
    file.write_bytes(file.read_bytes()[:-100])
    reasons = [each if isinstance(each, str) else None for each in parts(file, tile=64).values()]
    assert reasons == [None, None, None, "truncated"]


def test_too_many_tiles_are_refused_from_the_header(tmp_path):
    file = tmp_path / "a.tif"
    with rasterio.open(file, "w", "GTiff", 10**6, 10**6, 1, dtype="uint8", **SPARSE):
        pass
    assert parts(file, tile=16) == {"": "too_many_parts"}


SPARSE = {"tiled": True, "blockxsize": 4096, "blockysize": 4096, "sparse_ok": True, "bigtiff": True}


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_pages_and_frames_of_animations_count_from_one(name, tmp_path):
    first, *others = (Image.new("L", (20, 20), level) for level in (10, 100, 200))
    first.save(tmp_path / name, save_all=True, append_images=others)
    found = parts(tmp_path / name, pages="all")
    assert {name: each.max() for name, each in found.items()} == {
        "page=1": 10,
        "page=2": 100,
        "page=3": 200,
    }


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "FFV1")]
)
def test_frames_have_their_times(name, codec, tmp_path):
    video = write_video(tmp_path / name, ["down"] * 4, rate=10, codec=codec)
    numbers = {name: frame_number(each) for name, each in parts(video, frame_every=1.3).items()}
    assert numbers == {"t=0": 0, "t=1.3": 13, "t=2.6": 26, "t=3.9": 39}


def test_a_frame_is_the_same_in_any_order(data):
    times = [0, 7.5, 21, 30, 39.5]
    with (data / "videos/bottle-detection.mp4").open("rb") as stream:
        video = Video(stream, 10**9)
        forwards = [video.frame_at(each) for each in times]
        for each, frame in reversed([*zip(times, forwards, strict=True)]):
            assert frame.seconds == pytest.approx(each, abs=0.02)
            assert np.array_equal(video.frame_at(each).pixels, frame.pixels)


def test_a_video_is_turned_as_it_says(tmp_path):
    file = write_video(tmp_path / "a.mp4", ["down"])
    plain = parts(file, frame_every=1)["t=0"]
    data = file.read_bytes()
    matrix = data.index(b"tkhd") + 44
    clockwise = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    file.write_bytes(data[:matrix] + clockwise + data[matrix + 20 :])
    turned = parts(file, frame_every=1)["t=0"]
    assert np.abs(turned - np.rot90(plain, -1).astype(int)).mean() < 8


def test_a_cut_video_gives_its_good_frames_and_a_rejected_row(data, tmp_path):
    whole = (data / "videos/car-detection.mp4").read_bytes()
    (tmp_path / "a.mp4").write_bytes(whole[: len(whole) // 2])
    found = parts(tmp_path / "a.mp4", frame_every=2)
    assert found.pop("") == "truncated"
    assert {name: each.shape for name, each in found.items()} == {
        f"t={seconds}": (432, 768, 3) for seconds in range(0, 14, 2)
    }


def test_frames_in_a_damaged_stretch_are_rejected(data, tmp_path):
    whole = (data / "videos/car-detection.mp4").read_bytes()
    (tmp_path / "a.mp4").write_bytes(whole[:1_000_000] + bytes(200_000) + whole[1_200_000:])
    found = parts(tmp_path / "a.mp4", frame_every=2.3)
    assert {name for name, each in found.items() if isinstance(each, str)} == {"t=11.5"}


def test_a_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "other.mp4", ["down"])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    assert parts(tmp_path / "a.mp4", frame_every=1) == {"": "unsupported"}


def test_a_failing_store_is_no_damaged_video(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size):
            if size > 256:
                raise StorageError("the store is away")
            return super().read(size)

    with pytest.raises(StorageError):
        Video(Failing(write_video(tmp_path / "a.mp4", ["down"]).read_bytes()), 10**9)


def test_an_id_says_its_source_and_place():
    ids = {
        "a/b.tif!xywh=8,4,2,2&downsample=2": ("a/b.tif", 8, 4, None, None),
        "s.tar!c.mp4!t=12.5&xywh=0,3,9,9": ("s.tar!c.mp4", 0, 3, 12.5, None),
        "scan.tif!page=2": ("scan.tif", None, None, None, 2),
        "clip.mp4!": ("clip.mp4", None, None, None, None),
        "wow!t=3/page=1.png": ("wow!t=3/page=1.png", None, None, None, None),
        "t=3.png": ("t=3.png", None, None, None, None),
    }
    rows = with_places(pa.table({"image_id": list(ids)})).to_pylist()
    assert {row.pop("image_id"): tuple(row.values()) for row in rows} == ids
    assert [*map(source_of, ids)] == [place[0] for place in ids.values()]
    names = [part for _, part in map(split_part, ids) if part]
    assert [str(Place.parse(name)) for name in names] == names
