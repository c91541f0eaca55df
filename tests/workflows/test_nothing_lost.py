"""No refusal, failure or change of settings costs what was described, or what a person wrote."""

import shutil
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from spark_bovw import Index
from tests.support.commands import (
    TINY,
    best_match,
    cli,
    read_csv,
    rows,
    snapshot,
    summary,
    train,
    verdicts,
)
from tests.support.images import collection, encoded, write_folder
from tests.support.pictures import faint, photos


@pytest.fixture
def indexed(files, tmp_path):
    """An archive and its index, whose first class lies in a chunk of its own."""
    archive = tmp_path / "images"
    out = tmp_path / "index"
    for some in (dict(list(files.items())[:10]), files):
        cli("index", images=write_folder(archive, some), out=out, config=TINY)
    return archive, out


def lasting(folder):
    return {name: time for name, time in snapshot(folder).items() if "_journal" not in name}


def test_a_refused_or_failed_update_keeps_the_encodings(indexed, files, model, tmp_path):
    archive, out = indexed
    cli("predict", model=model, images=archive, out=tmp_path / "scored")
    before = lasting(out)
    scored = verdicts(tmp_path / "scored/predictions")
    write_folder(archive, dict.fromkeys(list(files)[:10], b""))
    assert "10 of 30 images were rejected" in cli("index", images=archive, out=out, expect=2).stderr
    assert lasting(out) == before
    cli("predict", model=model, images=archive, out=tmp_path / "scored", expect=2)
    assert verdicts(tmp_path / "scored/predictions") == scored
    assert (tmp_path / "scored/predictions/_SUCCESS").exists()

    shutil.rmtree(archive / "across")
    with patch("spark_bovw.index.encode.add_vectors", side_effect=SystemExit(1)):
        cli("index", images=archive, out=out, expect=1)
    cli("index", images=write_folder(archive, files), out=out)
    assert summary(out)["described"] == 0
    assert summary(out)["images"]["accepted"] == 30


def test_other_settings_leave_what_models_and_runs_need(indexed, tmp_path):
    archive, out = indexed
    run = tmp_path / "run"
    train(archive, run, index=out, config=None)
    cli("predict", model=run, index=out, out=tmp_path / "before")
    vectors = rows(out / "vectors")
    cli("index", "seed=1", images=archive, out=out)
    assert rows(out / "vectors") != vectors
    cli("predict", model=run, index=out, out=tmp_path / "after")
    assert verdicts(tmp_path / "after/predictions") == verdicts(tmp_path / "before/predictions")
    assert best_match(run, archive / "down/000.png").image_id == "down/000.png"

    cli("index", images=write_folder(archive / "new", collection(1, seed=1)).parent, out=out)
    refusal = cli("predict", model=run, index=out, out=tmp_path / "later", expect=2)
    assert "has gained images since it had the model's settings" in refusal.stderr
    cli("index", "seed=0", images=archive, out=out)
    assert summary(out)["described"] == 3
    assert {name: rows(out / "vectors")[name] for name in vectors} == vectors
    cli("predict", model=run, index=out, out=tmp_path / "later")
    assert len(rows(tmp_path / "later/predictions")) == 33


def test_flat_is_judged_on_the_whole_image_and_again_under_other_levels(model, tmp_path):
    narrow = 30_000 + np.random.default_rng(0).integers(200, size=(48, 48), dtype=np.uint16)
    blank = encoded(Image.new("RGB", (300, 300), "teal"), "JPEG")
    files = {"faint.jpg": faint(), "deep.png": encoded(Image.fromarray(narrow)), "blank.jpg": blank}
    archive = write_folder(tmp_path / "images", files)

    def flat(table):
        return sorted(name for name, row in rows(table).items() if row["detail"] == "flat")

    cli("predict", model=model, images=archive, out=tmp_path / "scored")
    assert flat(tmp_path / "scored/predictions") == ["blank.jpg"]
    cli("index", "image.range=[0, 65535]", images=archive, out=tmp_path / "index", config=TINY)
    assert flat(tmp_path / "index/images") == ["blank.jpg", "deep.png"]
    cli("index", "image.range=[30000, 30200]", images=archive, out=tmp_path / "index")
    assert flat(tmp_path / "index/images") == ["blank.jpg"]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_in_a_handful_of_images_only_the_same_picture_has_a_similarity_of_1(count, tmp_path):
    own = photos()[:18:6][:count]
    strangers = photos()[20:30]
    archive = write_folder(tmp_path / "images", {f"{n}.jpg": data for n, data in enumerate(own)})
    cli("index", images=archive, out=tmp_path / "index", config=TINY)
    index = Index.load(tmp_path / "index")
    for number, ((best, same), *others) in enumerate(index.similar(own)):
        assert best == f"{number}.jpg"
        assert same == pytest.approx(1, abs=0.01)
        assert all(similarity < 0.9 for _, similarity in others)
    for matches in index.similar(strangers):
        _, best_similarity = matches[0]
        assert best_similarity < 0.95


@pytest.mark.parametrize(
    ("command", "name", "changes"),
    [
        ("similar", "a.csv", {"top": 2}),
        ("review", "a.csv", {"count": 2}),
        ("export", "a.csv", {"label": "down"}),
        ("explain", "a.png", {"label": "across"}),
        ("similar", "a.html", {"top": 2}),
    ],
)
def test_a_named_file_is_replaced_only_while_it_is_as_we_wrote_it(
    finished, archive, tmp_path, command, name, changes
):
    image = archive / "down/000.png"
    file = tmp_path / name
    inputs = {
        "similar": {"index": finished, "image": image},
        "review": {"index": finished},
        "export": {"predictions": finished},
        "explain": {"model": finished, "image": image},
    }
    options = inputs[command] | {"out": file}
    cli(command, **options)
    first = file.read_bytes()
    cli(command, **options, **changes)
    assert file.read_bytes() != first
    file.write_bytes(b"mine")
    assert "--overwrite" in cli(command, **options, expect=2).stderr
    assert file.read_bytes() == b"mine"
    cli(command, **options, overwrite=True)
    assert file.read_bytes() == first


def test_similar_takes_several_examples_and_no_other_option_is_repeated(
    finished, archive, tmp_path
):
    examples = [archive / "down/000.png", archive / "slant/001.png"]
    cli("similar", index=finished, image=examples, top=20, out=tmp_path / "a.csv")
    found = read_csv(tmp_path / "a.csv")
    assert {(tmp_path / row["path"]).resolve() for row in found[:2]} == set(examples)
    assert len({row["image_id"] for row in found}) == 20
    assert {row["example"] for row in found} == set(map(str, examples))
    for command, options in (
        ("explain", {"model": finished, "image": examples}),
        ("run", {"images": [archive, archive], "out": tmp_path}),
    ):
        assert "takes one value, and was given 2 times" in cli(command, **options, expect=2).stderr
