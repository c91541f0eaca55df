"""A round of review builds on the earlier ones: in what it offers, and in how it says to train."""

import json
import shutil

import pytest

from tests.support.browser import launched, shown
from tests.support.commands import TINY, cli, located, metrics, rows, train
from tests.support.images import CLASSES, collection, label_of, write_folder
from tests.support.printed import paste, save_beside

pytestmark = pytest.mark.slow

FILES = {name.replace("/", "_"): data for name, data in collection(8).items()}
FIRST = {f"{label}_{n:03}.png": label for label in CLASSES for n in range(4)}
RULE = "decision.max_novelty=0.9"
EVERY_DECISION = ["accept", "review", "unknown"]


def write_table(file, labels, start="unsorted/"):
    file.parent.mkdir(exist_ok=True)
    file.write_text("path,label\n" + "".join(f"{start}{n},{c}\n" for n, c in labels.items()))
    return file


@pytest.fixture(scope="module")
def browser():
    with launched("chromium") as started:
        yield started


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    """Unlabelled images, one of them twice, and their index."""
    folder = tmp_path_factory.mktemp("indexed")
    write_folder(folder / "unsorted", FILES | {"copy.png": FILES["down_000.png"]})
    cli("index", images=folder / "unsorted", out=folder / "index", config=TINY)
    return folder


@pytest.fixture
def table(indexed, tmp_path):
    return write_table(tmp_path / "first.csv", FIRST, f"{indexed}/unsorted/")


@pytest.fixture
def run(indexed, table, tmp_path):
    options = {"index": indexed / "index", "labels": table}
    train(indexed / "unsorted", tmp_path / "mine", "split.test_fraction=0", RULE, **options)
    return tmp_path / "mine"


def offered(tmp_path, **options):
    cli("review", out=tmp_path / "next.csv", **options)
    return {path.rpartition("/")[2] for path in located(tmp_path / "next.csv")}


def label_one(browser, page_file, label="down"):
    """Label the page's first image. Gives its name, and the commands that the page then shows."""
    with shown(browser, page_file) as page:
        name = page.inner_text(".selected small")
        page.keyboard.type(f"{label}\n")
        _, commands = save_beside(page, page_file.parent)
    return name, commands


def trained_on(run):
    listed = rows(run / "inventory.parquet").items()
    return {name: row["label"] for name, row in listed if row["split"] == "train"}


@pytest.mark.every_engine
def test_labelled_images_and_their_copies_are_not_offered_again(indexed, table, tmp_path):
    assert offered(tmp_path, index=indexed / "index", labels=table) == FILES.keys() - FIRST.keys()


def test_a_prediction_that_nobody_edited_is_offered_again(indexed, tmp_path):
    lines = ["path,label,exported_label", "down_001.png,down,down", "down_002.png,down,slant"]
    (tmp_path / "guesses.csv").write_text("\n".join(lines))
    found = offered(tmp_path, index=indexed / "index", labels=tmp_path / "guesses.csv")
    assert "down_001.png" in found
    assert "down_002.png" not in found


def test_with_every_image_labelled_review_says_so(indexed, tmp_path):
    everything = write_table(tmp_path / "all.csv", dict.fromkeys(FILES, "a"), "")
    options = {"index": indexed / "index", "labels": everything, "out": tmp_path / "a.html"}
    assert "has a label in --labels" in cli("review", **options, expect=2).stderr


def test_the_page_has_the_latest_classes_of_a_folder_of_tables(browser, indexed, tmp_path):
    write_table(tmp_path / "labels/1.csv", {"down_001.png": "donw", "slant_001.png": "slant"}, "")
    write_table(tmp_path / "labels/2.csv", {"down_001.png": "down"}, "")
    cli("review", index=indexed / "index", labels=tmp_path / "labels", out=tmp_path / "a.html")
    with shown(browser, tmp_path / "a.html") as page:
        assert page.locator("#classes button").all_text_contents() == ["1 down", "2 slant"]


def test_labelled_predictions_make_room_for_others(indexed, run, table, tmp_path):
    cli("predict", model=run, index=indexed / "index", out=tmp_path / "scored")
    options = {"predictions": tmp_path / "scored", "decision": EVERY_DECISION, "count": 3}
    first = offered(tmp_path, **options)
    done = write_table(tmp_path / "done.csv", dict.fromkeys(first, "down"), "")
    second = offered(tmp_path, **options, labels=done)
    assert len(second) == 3
    assert second & first == set()


def test_the_first_page_trains_on_the_tables_that_it_was_given(browser, indexed, table, tmp_path):
    cli("review", index=indexed / "index", labels=table, count=2, out=tmp_path / "a.html")
    name, (command,) = label_one(browser, tmp_path / "a.html")
    paste(command)
    assert trained_on(tmp_path / "run") == FIRST | {name: "down"}


def test_a_page_with_no_model_adds_to_the_run_beside_it(browser, indexed, run, tmp_path):
    run = run.rename(tmp_path / "run")
    cli("review", index=indexed / "index", count=2, out=tmp_path / "a.html")
    name, (command,) = label_one(browser, tmp_path / "a.html")
    paste(command)
    assert trained_on(run) == FIRST | {name: "down"}


def test_a_run_on_another_archive_is_left_alone(browser, indexed, table, finished, tmp_path):
    other = shutil.copytree(finished, tmp_path / "run")
    cli("review", index=indexed / "index", labels=table, count=2, out=tmp_path / "a.html")
    _, commands = label_one(browser, tmp_path / "a.html")
    paste(commands[0])
    assert metrics(other) == metrics(finished)
    assert metrics(tmp_path / "run-2")["n_train"] == 13


@pytest.mark.parametrize("model", ["mine", "mine/model", "published", "bare", None])
def test_a_models_page_adds_to_the_run_that_trained_it(browser, indexed, run, model, tmp_path):
    cli("publish", model=run, to=tmp_path / "published")
    shutil.copytree(run / "model", tmp_path / "bare")
    if model:
        source = {"index": indexed / "index", "model": tmp_path / model}
    else:
        new = write_folder(tmp_path / "new", collection(1, seed=1))
        cli("predict", model=tmp_path / "published", images=new, out=tmp_path / "scored")
        source = {"predictions": tmp_path / "scored", "decision": EVERY_DECISION}
    settings = json.loads((run / "run.json").read_text())["settings"]
    cli("review", **source, count=2, out=tmp_path / "pages/a.html")
    name, (command,) = label_one(browser, tmp_path / "pages/a.html")
    paste(command)
    assert trained_on(run) == FIRST | {name if model else str(new / name): "down"}
    assert json.loads((run / "run.json").read_text())["settings"] == settings


def test_the_page_asks_for_a_run_that_it_cannot_find(browser, indexed, run, table, tmp_path):
    far = tmp_path / "far/away"
    cli("publish", model=run, to=far / "published")
    options = {"index": indexed / "index", "model": far / "published", "labels": table}
    cli("review", **options, count=2, out=far / "a.html")
    name, (going_on, anew) = label_one(browser, far / "a.html")
    paste(going_on, ITS_IMAGES=indexed / "unsorted", THE_RUN=run)
    paste(anew)
    assert trained_on(run) == trained_on(far / "run") == FIRST | {name: "down"}


def test_a_corrected_suspect_keeps_the_other_labels_and_is_not_shown_again(browser, tmp_path):
    files = collection(10)
    files["across/wrong.png"] = files.pop("down/000.png")
    files["across/wrong too.png"] = files.pop("slant/000.png")
    images = write_folder(tmp_path / "my photos", files)
    run = tmp_path / "run"
    train(images, run, "split.test_fraction=0")
    cli("review", model=run, suspects=True, count=1, out=tmp_path / "a.html")
    name, (command,) = label_one(browser, tmp_path / "a.html", "other")
    left = offered(tmp_path, model=run, suspects=True, labels=list(tmp_path.glob("a-*.csv")))
    assert left
    assert name.rpartition("/")[2] not in left
    paste(command)
    assert trained_on(run) == {path: label_of(path) for path in files} | {name: "other"}
