"""ICC profiles, and pictures whose values are stored in them."""

import io
import struct

from PIL import ImageCms

# Each space's gamma, and its red, green and blue in XYZ under D50.
_SPACES = {
    "p3": (2.2, [(0.5151, 0.2412, -0.0011), (0.292, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]),
    "prophoto": (1.8, [(0.7977, 0.288, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)]),
    "linear grey": (1.0, None),
}


def _fixed(values):
    return b"".join(round(value * 65536).to_bytes(4, signed=True) for value in values)


def profile(space):
    gamma, primaries = _SPACES[space]
    white = _fixed((0.9642, 1, 0.8249))
    curve = struct.pack(">4s4xI4s", b"curv", 1, round(gamma * 256).to_bytes(2))
    tags = [("wtpt", b"XYZ " + bytes(4) + white)]
    if primaries:
        for letter, primary in zip("rgb", primaries, strict=True):
            tags.append((f"{letter}XYZ", b"XYZ " + bytes(4) + _fixed(primary)))
            tags.append((f"{letter}TRC", curve))
    else:
        tags.append(("kTRC", curve))
    directory = len(tags).to_bytes(4)
    offset = 132 + 12 * len(tags)
    for name, content in tags:
        directory += struct.pack(">4sII", name.encode(), offset, len(content))
        offset += len(content)
    kind = b"RGB " if primaries else b"GRAY"
    header = struct.pack(
        ">I4x4s4s4s4s12x4s28x12s48x", offset, b"\x02\x10", b"mntr", kind, b"XYZ ", b"acsp", white
    )
    return header + directory + b"".join(content for _, content in tags)


def stored_in(space, image):
    """The same colours as other values. Save it with `icc_profile=profile(space)`."""
    mode = "RGB" if _SPACES[space][1] else "L"
    srgb = ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(image, srgb, io.BytesIO(profile(space)), outputMode=mode)
