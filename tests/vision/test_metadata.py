"""What a file holds besides its picture."""

import pytest
from PIL import Image, PngImagePlugin

from spark_bovw.vision.decode import MAX_PIXELS
from spark_bovw.vision.derivation import Version, held_only_by
from spark_bovw.vision.metadata import WALKED
from tests.support.images import encoded
from tests.support.profiles import profile

PICTURE = Image.radial_gradient("L").resize((33, 21)).convert("RGB")


def extra(copy, source):
    return held_only_by(Version.of(copy, MAX_PIXELS), Version.of(source, MAX_PIXELS))


def tags(values, directory=None):
    exif = Image.Exif()
    (exif.get_ifd(directory) if directory else exif).update(values)
    return exif


def with_segment(marker, content):
    plain = encoded(PICTURE, "JPEG")
    return plain[:2] + bytes([255, marker]) + (len(content) + 2).to_bytes(2) + content + plain[2:]


def png_with(add):
    chunks = PngImagePlugin.PngInfo()
    add(chunks)
    return encoded(PICTURE, "PNG", pnginfo=chunks)


HOLDERS = {
    "caption": encoded(PICTURE, "JPEG", exif=tags({0x010E: "Grandmother"})),
    "time": encoded(PICTURE, "WEBP", exif=tags({0x9003: "2019:06:01 12:00:00"}, 0x8769)),
    "position": encoded(PICTURE, "PNG", exif=tags({1: "N"}, 0x8825).tobytes()),
    "damaged EXIF": with_segment(0xE1, b"Exif\0\0" + b"not a directory of tags"),
    "XMP": encoded(PICTURE, "JPEG", xmp=b"<x:xmpmeta/>"),
    "IPTC": with_segment(0xED, b"Photoshop 3.0\08BIM\x04\x04\0\0\0\0\0\x08\x1c\x02\x78\0\x03Ann"),
    "unknown segment": with_segment(0xEB, b"JP signed"),
    "JPEG comment": encoded(PICTURE, "JPEG", comment="a note"),
    "GIF comment": encoded(PICTURE, "GIF", comment="a note"),
    "PNG text": png_with(lambda chunks: chunks.add_text("prompt", "a cat", zip=True)),
    "late chunk": png_with(lambda chunks: chunks.add(b"prVt", b"layers", after_idat=True)),
    "profile": encoded(PICTURE, "PNG", icc_profile=profile("p3")),
    "resolution": encoded(PICTURE, "JPEG", dpi=(600, 600)),
    "gain map": encoded(PICTURE, "JPEG") + encoded(PICTURE.convert("L"), "JPEG"),
    **{f"after {kind}": encoded(PICTURE, kind) + b"\0\0\0\x18ftypmp42" for kind in WALKED},
}


@pytest.mark.parametrize("name", HOLDERS)
def test_a_plain_file_lacks_what_another_holds(name):
    plain = encoded(PICTURE)
    assert extra(HOLDERS[name], plain)
    assert extra(plain, HOLDERS[name]) is None


@pytest.mark.parametrize("kind", WALKED)
def test_a_plain_file_holds_nothing(kind):
    assert Version.of(encoded(PICTURE, kind), MAX_PIXELS).facts == frozenset()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_metadata_is_the_same_in_any_format(kind):
    options = {"exif": tags({0x010E: "Grandmother"}), "icc_profile": profile("p3")}
    assert extra(encoded(PICTURE, "JPEG", **options), encoded(PICTURE, kind, **options)) is None


def test_some_of_the_tags_are_nothing_more_but_another_value_is():
    whole, part, other = (
        encoded(PICTURE, "JPEG", exif=tags(values))
        for values in ({0x010E: "Ann", 0x013B: "Bo"}, {0x010E: "Ann", 0x0112: 1}, {0x010E: "Amy"})
    )
    assert extra(part, whole) is None
    assert extra(other, whole) == "EXIF data"
