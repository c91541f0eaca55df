"""Masks, and folders of unlabelled images."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from spark_bovw.errors import InputError
from spark_bovw.vision.masks import looks_like_mask
from tests.support.archives import PNG, counts, expanded, reading, tree
from tests.support.commands import TINY, attempt, cli, metrics, rows, summary, train
from tests.support.images import CLASSES, encoded, write_folder, write_zip
from tests.support.pictures import image_of, jpeg, photos


def mask(seed=0, fill=255, mode="L"):
    image = Image.new(mode, (200, 160))
    x, y = np.random.default_rng(seed).integers(9, 90, 2)
    ImageDraw.Draw(image).ellipse((x, y, x + 70, y + 50), fill)
    return image


def with_masks(images, masks):
    return dict.fromkeys(expanded(images), PNG) | dict.fromkeys(expanded(masks), encoded(mask()))


def test_masks_of_every_kind_are_told_from_photos():
    masks = [mask(), mask(fill=0), mask(fill=2), mask(fill="teal", mode="RGB")]
    masks += [image_of(jpeg(mask(), 75)), mask().filter(ImageFilter.GaussianBlur(0.7))]
    assert all(map(looks_like_mask, masks))
    for photo in map(image_of, photos()):
        on_white = Image.new("RGB", (2 * photo.width, 2 * photo.height), "white")
        on_white.paste(photo)
        assert not any(map(looks_like_mask, (photo, photo.convert("L"), on_white)))


@pytest.mark.parametrize("write", [write_folder, write_zip])
@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{a,b}/images/{1,2}.png", "{a,b}/masks/{1,2}.png"),
        ("{a,b}/{1,2}.png", "{a,b}/{1,2}_mask.png"),
        ("{a,b}/{1,2}.png", "{a,b}/1_mask_1.png {a,b}/2-GT.png"),
        ("images/{a,b}/{1,2}.png", "GroundTruth/{a,b}/{1,2}.png"),
        ("{a,b}/{1,2}.png", "masks/{1,2}.png"),
    ],
)
def test_masks_are_left_out_and_that_is_said(tmp_path, write, images, masks):
    place = write(tmp_path / write.__name__.replace("_", "."), with_masks(images, masks))
    assert counts(place) == {"/a": 2, "/b": 2}
    count = len(list(expanded(masks)))
    assert dict(reading(place).rows())["masks"].startswith(f"{count} are left out")


def test_photos_stay_where_their_masks_share_the_hint(tmp_path):
    files = with_masks("skin_seg/photos/{1,2}.png more/{1,2}.png", "skin_seg/{a,b}/{1,2}.png")
    cli("index", images=write_folder(tmp_path / "in", files), out=tmp_path / "out", config=TINY)
    kept = [name for name, row in rows(tmp_path / "out/images").items() if row["status"] == "ok"]
    assert sorted(kept) == list(expanded("more/{1,2}.png skin_seg/photos/{1,2}.png"))


@pytest.mark.parametrize("names", ["{mask,plain}/{1,2}.png", "mask/{1,2}_mask.png plain/{1,2}.png"])
def test_photos_of_masks_stay_a_class(tmp_path, names):
    assert counts(tree(tmp_path, names)) == {"/mask": 2, "/plain": 2}


def test_among_drawings_a_class_named_mask_is_a_question(tmp_path):
    write_folder(tmp_path, with_masks("", "{mask,hat}/{1,2}.png"))
    with pytest.raises(InputError, match=r"ingest\.masks=keep"):
        counts(tmp_path)
    assert counts(tmp_path, masks="keep") == {"/mask": 2, "/hat": 2}


@pytest.mark.parametrize("name", ["{}_mask.png", "{}.png"])
def test_no_command_uses_a_mask(files, tmp_path, name):
    photos = {path.replace(".png", ".jpg"): jpeg(image_of(data)) for path, data in files.items()}
    masks = {name.format(path[:-4]): encoded(mask(n)) for n, path in enumerate(files)}
    images = write_folder(tmp_path / "images", photos | masks)
    run = tmp_path / "run"
    index = tmp_path / "index"
    assert counts(images) == {f"/{label}": 10 for label in CLASSES}
    assert "30 masks are left out" in train(images, run).stderr
    assert metrics(run)["n_train"] + metrics(run)["n_test"] == 30
    cli("predict", model=run, images=images, out=tmp_path / "scored")
    assert rows(tmp_path / "scored/predictions").keys() == photos.keys()
    for setting, accepted in (("auto", 30), ("keep", 60), ("auto", 30)):
        cli("index", f"ingest.masks={setting}", images=images, out=index, config=TINY)
        assert summary(index)["images"]["accepted"] == accepted
        assert summary(index)["masks"] == 60 - accepted


@pytest.mark.parametrize("products", ["", "{bolt,tile}/"])
def test_no_advice_on_an_inspection_set_leads_to_the_classes_train_and_test(
    files, tmp_path, products
):
    names = list(expanded(f"{products}{{train/good,test/good,test/crack}}/{{1,2,3,4,5}}.png"))
    content = dict(zip(names, files.values(), strict=False))
    images = write_folder(
        tmp_path / "images", content | with_masks("", f"{products}ground_truth/crack/1_mask.png")
    )
    attempts = [[]]  # It grows by each new piece of advice.
    found = []
    for number, settings in enumerate(attempts):
        out = tmp_path / str(number)
        outcome = attempt("run", *settings, images=images, out=out, config=TINY)
        if outcome.status == 0:
            found.append(metrics(out)["classes"])
            continue
        advice = re.findall(r"--set ('[^']*')", outcome.stderr.partition("error:")[2])
        attempts += [each for each in map(shlex.split, advice) if each not in attempts]
    expected = [["bolt", "tile"], ["crack", "good"]] if products else [["crack", "good"]]
    assert sorted(found) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        *((f"{{a,b,{name}}}/1.png", "/a /b /") for name in ("no_label", "Unlabeled", "_unsorted")),
        ("{a,b}/1.png unlabelled_images/2024/1.png", "/a /b /"),
        ("labelled/{a,b}/1.png to_label/1.png", "/a /b /"),
        ("train/{a,b,untagged}/1.png test/a/1.png", "train/a train/b train/ test/a"),
        ("a/unsorted/1.png {b,unknown}/1.png", "/a /b /unknown"),
        ("unsorted/{a,b}/1.png", "/a /b"),
    ],
)
def test_a_folder_of_unlabelled_images_is_no_class(tmp_path, names, expected):
    assert counts(tree(tmp_path, names)) == dict.fromkeys(expected.split(), 1)


def test_inspect_says_how_to_make_such_a_folder_a_class(tmp_path):
    said = cli("inspect", images=tree(tmp_path, "{label,no_label}/1.png")).stdout
    (setting,) = re.findall("'(ingest.*)'", said)
    assert "label 1, no_label 1" in cli("inspect", setting, images=tmp_path).stdout
