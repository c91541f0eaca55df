"""Copies that are hard to find or to judge: augmented, in other colour spaces, or huge."""

import random
from collections import defaultdict

import pytest
from PIL import Image, ImageOps

from spark_bovw.vision.decode import MAX_PIXELS
from spark_bovw.vision.derivation import Version, gives
from tests.support.commands import TINY, cli, rows
from tests.support.images import encoded, write_folder
from tests.support.pictures import image_of, jpeg, photos, written_on
from tests.support.profiles import profile, stored_in


def duplicates_of(files, folder):
    cli("index", images=write_folder(folder / "all", files), out=folder / "index", config=TINY)
    cli("duplicates", index=folder / "index", out=folder / "out")
    return rows(folder / "out/duplicates")


def groups_of(table):
    found = defaultdict(set)
    for name, row in table.items():
        found[row["group"]].add(name)
    return {frozenset(names) for names in found.values()}


def tilted(image, seed):
    """Turned by 5 to 10 degrees, and cropped by a tenth."""
    draw = random.Random(seed)
    left, top = (draw.uniform(0, 0.1) * side for side in image.size)
    box = left, top, left + 0.9 * image.width, top + 0.9 * image.height
    turned = image.rotate(draw.choice((-1, 1)) * draw.uniform(5, 10), Image.Resampling.BICUBIC)
    return turned.resize(image.size, box=box)


def mirrored_and_tilted(numbers):
    return {f"{n}-m.jpg": jpeg(ImageOps.mirror(tilted(image_of(photos()[n]), n))) for n in numbers}


def test_copies_that_are_mirrored_and_tilted_are_found(tmp_path):
    numbers = range(0, 30, 3)
    originals = {f"{n}.jpg": photo for n, photo in enumerate(photos())}
    found = duplicates_of(originals | mirrored_and_tilted(numbers), tmp_path)
    assert groups_of(found) == {frozenset((f"{n}.jpg", f"{n}-m.jpg")) for n in numbers}
    assert all(row["keep"] for row in found.values())


def test_a_master_in_a_wide_colour_space_is_grouped_with_its_export_and_kept(tmp_path):
    files = {}
    for n, space in enumerate(("p3", "prophoto") * 2):
        image = image_of(photos()[6 * n])
        files[f"{n}-master.jpg"] = jpeg(stored_in(space, image), 95, icc_profile=profile(space))
        files[f"{n}-web.png"] = encoded(image if n < 2 else image.reduce(2))
    found = duplicates_of(files, tmp_path)
    assert groups_of(found) == {frozenset((f"{n}-master.jpg", f"{n}-web.png")) for n in range(4)}
    assert all(found[f"{n}-master.jpg"]["keep"] for n in range(4))


@pytest.fixture
def huge(monkeypatch):
    """A scan of four times the most pixels that are compared."""
    monkeypatch.setattr("spark_bovw.vision.derivation.MOST_PIXELS", 256 * 256)
    samples = Image.new("RGB", (512, 512))
    for n in range(12):
        samples.paste(image_of(photos()[n]), (n % 4 * 128, n // 4 * 170))
    return samples


def version(image):
    return Version.of(encoded(image), MAX_PIXELS)


def test_a_huge_picture_is_held_reduced_and_is_no_mere_copy(huge):
    assert version(huge).pixels.size == (256, 256)
    assert not gives(version(huge), version(huge))


def test_a_huge_picture_gives_its_small_copy_but_not_an_edited_one(huge):
    small = huge.resize((128, 128), Image.Resampling.LANCZOS)
    assert gives(version(huge), version(small))
    assert not gives(version(huge), version(written_on(small, "3")))
