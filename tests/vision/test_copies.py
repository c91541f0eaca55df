import io
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from skimage.data import chelsea

from benchmarks.support.edits import EDITS, edited
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.vision.copies import are_related, sketch
from spark_bovw.vision.decode import MAX_PIXELS
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.signature import as_rows, glance, signature
from tests.support import pictures
from tests.support.images import encoded


def sketched(image):
    return sketch(image if isinstance(image, bytes) else encoded(image), MAX_PIXELS, Levels())


@pytest.fixture(scope="module")
def photos(scenes):
    return list(scenes.values())[::10]


@pytest.mark.parametrize("edit", EDITS)
def test_edited_photos_are_related_either_way_round(photos, edit):
    pairs = [(sketched(each), sketched(edited(each, edit))) for each in photos]
    assert sum(are_related(a, b) and are_related(b, a) for a, b in pairs) >= 18


def test_a_shared_caption_or_frame_makes_no_copies(photos):
    for edit in ("captioned", "framed"):
        sketches = [sketched(edited(each, edit)) for each in photos]
        assert not any(are_related(*pair) for pair in combinations(sketches, 2))


def test_views_that_only_overlap_are_not_copies(photos):
    whole = Image.open(io.BytesIO(photos[0])).resize((400, 300))
    first, near, far = (sketched(whole.crop((x, 0, x + 250, 300))) for x in (0, 15, 100))
    assert are_related(first, near)
    assert not are_related(first, far)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (900, 700)])
def test_blank_images_of_any_shape_match_nothing(size):
    blank = sketched(encoded(Image.new("L", size), "JPEG"))
    assert blank.size == size
    assert not are_related(blank, blank)


def test_a_copy_may_be_grey_but_not_of_another_colour():
    cat = Image.fromarray(chelsea())
    swapped = Image.merge("RGB", cat.split()[::-1])
    found = [are_related(sketched(cat), sketched(each)) for each in (cat.convert("L"), swapped)]
    assert found == [True, False]


@pytest.mark.parametrize("turn", Image.Transpose)
def test_a_turned_thumbnail_has_nearly_the_signature_of_its_photo_and_is_related(turn):
    def signed(files):
        found = [signature(glance(each, MAX_PIXELS, Levels()).image) for each in files]
        return at_unit_length(as_rows(found))

    originals = pictures.photos()[::3]
    copies = [
        pictures.jpeg(pictures.image_of(each).reduce(3).transpose(turn)) for each in originals
    ]
    similarities = signed(originals) @ signed(copies).T
    assert similarities.diagonal().min() > 0.85 > np.triu(similarities, 1).max()
    assert all(
        are_related(sketched(a), sketched(b)) for a, b in zip(originals, copies, strict=True)
    )
