"""Describing an image so that its mirrored and turned forms count as the same.

The descriptors of all the forms go into one bag. For most kinds a form only reorders a patch's
values and moves the patch, so they are computed once. Where patches are dense, each is given to
one of the forms, which keeps their number as it was.

Which patch goes to which form would depend on how the image was stored. So the image is first put
into a *standard form*, which is the same for all its forms. They then have equal encodings.
"""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache

import numpy as np
from PIL import Image

from spark_bovw.common.types import Array, Integers
from spark_bovw.native.compiler import compiled
from spark_bovw.vision.features import Descriptor, Features, Picture
from spark_bovw.vision.forms import FORMS, UPRIGHT, Form
from spark_bovw.vision.prepare import Preparation

_ENOUGH = 4096  # Each patch goes to as many forms as keeps an image's descriptors within this.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def describe_forms(
    preparation: Preparation, descriptors: Mapping[str, Descriptor], image: Image.Image
) -> dict[str, Features]:
    forms = FORMS[preparation.symmetry]
    standard = _standard_form(image, forms)
    pixels = standard.of_grid(np.asarray(image))
    aspect = pixels.shape[1] / pixels.shape[0]

    @cache
    def picture(form: Form) -> Picture:
        return preparation.picture(Image.fromarray(np.ascontiguousarray(form.of_grid(pixels))))

    described = {}
    for name, descriptor in descriptors.items():
        pooled = _pooled(descriptor, picture, forms, aspect)
        origins = standard.inverse.of_frames(pooled.places, aspect)
        described[name] = Features(pooled.values, pooled.frames, origins)
    return described


def _standard_form(image: Image.Image, forms: list[Form]) -> Form:
    """The form that is brightest towards its bottom right corner, and most so towards the right."""
    grey = np.asarray(image.convert("L"))
    down = _moment(grey.sum(axis=1, dtype=np.int64))
    across = _moment(grey.sum(axis=0, dtype=np.int64))

    def moments(form: Form) -> tuple[int, int]:
        x, y = (down, across) if form.swaps_axes else (across, down)
        return -x if form.reverses_x else x, -y if form.reverses_y else y

    return max(forms, key=moments)


def _moment(sums: Integers) -> int:
    """Around the middle. Integers are exact, so reversing the sums changes only its sign."""
    return int(sums @ (2 * np.arange(len(sums)) - (len(sums) - 1)))


def _pooled(
    descriptor: Descriptor, picture: Callable[[Form], Picture], forms: list[Form], aspect: float
) -> Features:
    """The descriptors of all forms. Their origins are in the upright picture."""
    described = cache(lambda form: descriptor.describe(picture(form)))
    shares = _share_count(len(described(UPRIGHT)), len(forms))
    values = []
    frames = []
    origins = []
    for number, form in enumerate(forms):
        computed, rest = _as_two_steps(descriptor, form)
        features = described(computed)
        rows = _share(len(features), shares, number % shares)
        order = descriptor.order_in(rest)
        values.append(
            features.values[rows] if order is None else _reordered(features.values, rows, order)
        )
        its_aspect = 1 / aspect if computed.swaps_axes else aspect
        places = features.frames[rows]
        frames.append(rest.of_frames(places, its_aspect))
        origins.append(computed.inverse.of_frames(places, its_aspect))
    return Features(np.concatenate(values), np.concatenate(frames), np.concatenate(origins))


def _as_two_steps(descriptor: Descriptor, form: Form) -> tuple[Form, Form]:
    """The form to describe from pixels, and the one that reordering its values can then add."""
    reversal = form._replace(swaps_axes=False)
    if descriptor.order_in(form) is not None:
        return UPRIGHT, form
    if descriptor.order_in(reversal) is not None:
        return Form(swaps_axes=True), reversal
    return form, UPRIGHT


def _share_count(patches: int, forms: int) -> int:
    """Into how many shares the patches are dealt. With one, every form has them all."""
    shares = 1
    while shares < forms and patches * forms > _ENOUGH * shares:
        shares *= 2
    return shares


@lru_cache(256)
def _share(patches: int, shares: int, number: int) -> Integers:
    """The rows of one share. Steps of the golden ratio spread them evenly over any grid."""
    dealt = (np.arange(patches) * _GOLDEN_RATIO % 1 * shares).astype(np.int64)
    return np.flatnonzero(dealt == number)


@compiled
def _reordered(values: Array, rows: Integers, order: Integers) -> Array:
    result = np.empty((len(rows), len(order)), values.dtype)
    for row in range(len(rows)):
        source = values[rows[row]]
        target = result[row]
        for axis in range(len(order)):
            target[axis] = source[np.uint64(order[axis])]
    return result
