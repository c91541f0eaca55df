import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from spark_bovw import InputError, Model, UnreadableImageError
from spark_bovw.sklearn import BovwTransformer
from tests.support.commands import TINY


def test_every_form_of_an_image_gets_the_same_margins(model, files, archive):
    data = files["down/000.png"]
    pixels = np.asarray(Image.open(io.BytesIO(data)))
    forms = [
        data,
        archive / "down/000.png",
        (archive / "down/000.png").as_uri(),
        Image.fromarray(pixels),
    ]
    margins = Model.load(model).margins([*forms, pixels, pixels / 255])
    assert margins == pytest.approx(np.tile(margins[0], (6, 1)))
    assert Model.load(model).predict([]) == []


def test_encodings_are_those_of_the_transformer(model, files):
    vectors = Model.load(model).encode(files.values())
    assert np.array_equal(vectors, BovwTransformer(TINY).fit_transform(list(files.values())))
    assert Model.load(model).encode([]).shape == (0, 21 * (12 + 9))


def test_a_bad_image_is_named(model, files):
    with pytest.raises(UnreadableImageError, match="empty: image 1"):
        Model.load(model).predict([files["down/000.png"], b""])
    with pytest.raises(UnreadableImageError, match="image 0"):
        Model.load(model).predict([Image.open(io.BytesIO(files["down/000.png"][:300]))])
    with pytest.raises(UnreadableImageError, match="no such file"):
        Model.load(model).predict([model])
    for alone in ("one.png", np.zeros((9, 9)), np.zeros((9, 9, 3), np.uint8)):
        with pytest.raises(InputError, match="in a list"):
            Model.load(model).predict(alone)
    assert len(Model.load(model).predict(np.zeros((2, 9, 9)))) == 2


def test_a_saved_model_is_plain_and_equal(model, files, tmp_path):
    loaded = Model.load(model)
    loaded.save(tmp_path)
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".npz"]
    assert np.array_equal(
        Model.load(tmp_path).margins(files.values()), loaded.margins(files.values())
    )


def test_a_damaged_or_newer_model_says_so(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    next(copy.glob("*.npz")).write_bytes(b"PK")
    with pytest.raises(InputError, match="incomplete or damaged"):
        Model.load(copy)
    (copy / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade spark-bovw"):
        Model.load(copy)


def test_a_file_past_the_limit_on_bytes_is_not_read(model, tmp_path):
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(UnreadableImageError, match=r"oversized: .*huge\.png"):
        Model.load(model).predict([tmp_path / "huge.png"])
