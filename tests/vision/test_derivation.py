from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from spark_bovw import UnreadableImageError
from spark_bovw.vision.decode import MAX_PIXELS
from spark_bovw.vision.derivation import Version, _errors, gives
from tests.support.images import encoded
from tests.support.pictures import document, glyph, image_of, jpeg, part, photos, written_on


def file_gives(source, copy):
    return gives(*(Version.of(each, MAX_PIXELS) for each in (source, copy)))


def scaled(image, factor, method=Image.Resampling.BICUBIC):
    return image.resize([round(factor * side) for side in image.size], method)


SPARE = {
    "half": lambda image: jpeg(image.reduce(2)),
    "third": lambda image: encoded(scaled(image, 0.33, Image.Resampling.LANCZOS)),
    "thumbnail": lambda image: jpeg(ImageOps.contain(image, (40, 40)), 70),
    "squashed": lambda image: jpeg(image.resize((64, 64))),
    "recompressed": lambda image: jpeg(image, 40),
    "finer": lambda image: jpeg(image, 97),
    "lossless": encoded,
}
KEPT = {
    "enlarged": lambda image: jpeg(scaled(image, 2), 70),
    "enlarged and sharpened": lambda image: jpeg(scaled(image, 2).filter(ImageFilter.SHARPEN)),
    "enlarged in blocks": lambda image: encoded(scaled(image, 3, Image.Resampling.NEAREST)),
    "framed": lambda image: jpeg(ImageOps.expand(image, 6, "white")),
    "marked": lambda image: jpeg(written_on(image, "DRAFT", colour="magenta"), 95),
    "marked and halved": lambda image: jpeg(written_on(image, "DRAFT", colour="magenta").reduce(2)),
    "blurred": lambda image: encoded(image.filter(ImageFilter.GaussianBlur(1))),
    "poor, then lossless": lambda image: encoded(image_of(jpeg(image, 20))),
    "fine, then lossless": lambda image: encoded(image_of(jpeg(image, 88))),
    "grey": lambda image: encoded(image.convert("L")),
    "darker and halved": lambda image: jpeg(ImageEnhance.Brightness(image).enhance(0.7).reduce(2)),
    "mirrored": lambda image: jpeg(ImageOps.mirror(image), 50),
}


@pytest.mark.parametrize("edit", [*SPARE, *KEPT])
def test_a_photo_gives_only_its_mere_copies_and_none_gives_it(edit):
    pairs = [(photo, (SPARE | KEPT)[edit](image_of(photo))) for photo in photos()[::4]]
    assert [file_gives(copy, photo) for photo, copy in pairs] == [False] * 9
    assert [file_gives(photo, copy) for photo, copy in pairs] == [edit in SPARE] * 9


@pytest.mark.parametrize(
    "save", [encoded, lambda image: jpeg(image, 70), lambda i: jpeg(i.reduce(2))]
)
def test_one_digit_or_a_hairline_crack_is_a_difference(save):
    invoices = [written_on(document(0), f"{n}00", (500, 800), 16, "black") for n in (3, 8)]
    for first, second in (invoices, [part(0, has_crack) for has_crack in (False, True)]):
        assert not file_gives(encoded(first), save(second))
        assert not file_gives(encoded(second), save(first))
    assert file_gives(encoded(part(0, True)), save(part(0, True)))


@pytest.mark.parametrize("quality", [50, 75])
def test_a_scratch_is_a_difference_in_a_busy_photo_too(quality):
    for photo in photos()[::3]:
        sound = image_of(photo)
        scratched = np.array(sound)
        scratched[60:100, 70] = np.where(scratched[60:100, 70] > 127, 90, 165)
        assert not file_gives(jpeg(sound, 92), jpeg(Image.fromarray(scratched), quality))


@pytest.mark.parametrize("qualities", [(85, 80), (90, 85), (100, 98), (75, 74), (95, 90)])
def test_a_slightly_coarser_copy_never_gives_its_original(qualities):
    for photo in photos()[::4]:
        original = jpeg(scaled(image_of(photo), 0.9), qualities[0])
        assert not file_gives(jpeg(image_of(original), qualities[1]), original)


def test_any_sample_that_decodes_can_be_compared(data):
    for file in sorted(data.glob("formats/[jp]*/*")):
        with suppress(UnreadableImageError):
            version = Version.of(file.read_bytes(), MAX_PIXELS)
            smaller = Version.of(jpeg(version.pixels.resize((1, 1))), MAX_PIXELS)
            assert gives(version, version) == version.is_whole
            assert not gives(smaller, version) or version.pixels.size == (1, 1)
            gives(version, smaller)


def test_more_frames_bits_or_transparency_are_never_given():
    first, second = (image_of(photo).resize((90, 90)).convert("L") for photo in photos()[:2])
    deep = Image.fromarray(np.asarray(first).astype(np.uint16) * 257)
    more = {"save_all": True, "append_images": [second]}
    for kind in ("GIF", "PNG", "TIFF"):
        assert not file_gives(encoded(first), encoded(first, kind, **more))
    assert not file_gives(encoded(first), encoded(deep))
    assert file_gives(encoded(deep), encoded(first))
    drawing = glyph("g", "black")
    on_white = Image.alpha_composite(Image.new("RGBA", drawing.size, "white"), drawing)
    assert not file_gives(encoded(on_white), encoded(drawing.resize((100, 100))))
    assert file_gives(encoded(drawing), encoded(drawing.resize((100, 100))))


def test_a_copy_is_compressed_as_it_is_stored():
    exif = Image.Exif()
    upright = image_of(photos()[1]).crop((0, 0, 170, 256))
    exif[0x0112] = 6
    stored = upright.transpose(Image.Transpose.ROTATE_90)
    assert file_gives(encoded(upright), jpeg(stored.reduce(2), 30, exif=exif))


@pytest.mark.parametrize("shape", [(1, 1), (13, 21), (300, 9)])
def test_block_errors_equal_a_loop(shape):
    random = np.random.default_rng(0)
    grey, colour = (random.integers(256, size=each, dtype="B") for each in (shape, (*shape, 3)))
    gaps = colour.astype(float) - grey[..., None]
    expected = [
        [np.mean(gaps[y : y + 8, x : x + 8] ** 2) for x in range(0, shape[1], 8)]
        for y in range(0, shape[0], 8)
    ]
    assert _errors(*map(Image.fromarray, (grey, colour))) == pytest.approx(
        np.array(expected), rel=1e-4
    )
