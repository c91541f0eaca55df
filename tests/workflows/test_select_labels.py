"""`select` writes the best label that is known, and says where it came from."""

import json
import os
import shutil
import tarfile

import pyarrow.parquet as pq
import pytest

from tests.support.commands import TINY, cli, located, read_csv, rows, train
from tests.support.images import collection, label_of, write_folder

FILES = collection(4)
MISFILED = "down/astray.png"
ASTRAY = collection(5)["slant/004.png"]
LOOSE = {"unsorted/new.png": collection(5)["across/004.png"]}


def table(file, *lines, header="path,label"):
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join([header, *lines]) + "\n")
    return file


def selected(index, out, *settings, joined=None, **options):
    """Each image's label and its source, by the image's folder and name."""
    cli("select", *settings, index=index, out=out, **{"with": joined}, **options)
    return {
        "/".join(path.split("/")[-2:]): (row["label"], row["label_source"])
        for path, row in located(out).items()
    }


def as_an_earlier_release_left_it(run):
    inventory = pq.read_table(run / "inventory.parquet")
    pq.write_table(
        inventory.drop_columns(["label_source", "given_split"]), run / "inventory.parquet"
    )
    record = json.loads((run / "run.json").read_text())
    del record["stages"]["ingest"]["folders_are_classes"]
    for each in record["labels"]:
        each["copy"] = None
    (run / "run.json").write_text(json.dumps(record))


@pytest.fixture(scope="module")
def place(finished, tmp_path_factory):
    """Class folders with a misfiled image and an unlabelled one, their index, and predictions."""
    folder = tmp_path_factory.mktemp("place")
    write_folder(folder / "images", FILES | LOOSE | {MISFILED: ASTRAY})
    cli("index", images=folder / "images", out=folder / "index", config=TINY)
    cli("predict", model=finished, images=folder / "images", out=folder / "scored")
    return folder


@pytest.fixture(scope="module")
def corrected(place):
    """A run with one correction and one unchecked prediction, whose table has since gone."""
    lines = f"images/{MISFILED},slant,down", "images/unsorted/new.png,down,down"
    fixes = table(place / "fixes.csv", *lines, header="path,label,exported_label")
    train(place / "images", place / "run", index=place / "index", labels=fixes)
    fixes.unlink()
    return place / "run"


@pytest.mark.every_engine
def test_a_runs_corrections_outlive_its_table(corrected, tmp_path):
    assert selected(corrected, tmp_path / "a.csv") == {
        **{name: (label_of(name), "archive") for name in FILES},
        MISFILED: ("slant", "table"),
        "unsorted/new.png": ("down", "predicted"),
    }


def test_a_runs_drawn_split_is_not_written(corrected, tmp_path):
    selected(corrected, tmp_path / "a.csv")
    assert "split" not in read_csv(tmp_path / "a.csv")[0]


def test_a_prediction_labels_only_what_nobody_has(place, tmp_path):
    found = selected(place / "index", tmp_path / "a.csv", joined=place / "scored")
    assert found[MISFILED] == ("down", "archive")
    assert found["unsorted/new.png"] == ("across", "predicted")


@pytest.mark.every_engine
def test_a_new_prediction_replaces_an_old_one_but_no_answer(place, corrected, tmp_path):
    mine = table(tmp_path / "mine.csv", f"{place}/images/down/000.png,other")
    found = selected(corrected, tmp_path / "a.csv", joined=place / "scored", labels=mine)
    assert found["unsorted/new.png"] == ("across", "predicted")
    assert found["down/000.png"] == ("other", "table")


def test_none_of_these_meets_the_condition_and_leaves_the_folders_as_classes(place, tmp_path):
    mine = table(tmp_path / "mine.csv", f"{place}/images/down/000.png,other")
    options = {"joined": place / "scored", "labels": mine, "where": "label != 'other'"}
    found = selected(place / "index", tmp_path / "a.csv", **options)
    assert "down/000.png" not in found
    assert found["down/001.png"] == ("down", "archive")


def test_the_latest_table_in_a_folder_outranks_the_run(place, corrected, tmp_path):
    table(tmp_path / "labels/a.csv", f"{place}/images/{MISFILED},across")
    os.utime(table(tmp_path / "labels/b.csv", f"{place}/images/{MISFILED},down"), (0, 0))
    found = selected(corrected, tmp_path / "a.csv", labels=tmp_path / "labels")
    assert found[MISFILED] == ("across", "table")


def test_a_label_for_an_image_that_the_index_lacks_is_reported(place, archive, tmp_path):
    mine = table(tmp_path / "mine.csv", f"{archive}/down/000.png,down")
    said = cli("select", index=place / "index", labels=mine, out=tmp_path / "a.csv")
    assert "that the index lacks, and that are left out: 1" in said.stderr


def test_a_label_table_is_never_the_output(place, tmp_path):
    out = tmp_path / "a.csv"
    selected(place / "index", out)
    assert "alter" in cli("select", index=place / "index", labels=out, out=out, expect=2).stderr


def test_shards_say_where_each_label_came_from(corrected, tmp_path):
    cli("select", index=corrected, out=tmp_path / "set", **{"as": "webdataset"})
    with tarfile.open(tmp_path / "set/shard-000000.tar") as shard:
        records = [json.load(shard.extractfile(m)) for m in shard if m.name.endswith(".json")]
    sources = {record["image_id"]: record["label_source"] for record in records}
    expected = {MISFILED: "table", "unsorted/new.png": "predicted"}
    assert sources == dict.fromkeys(FILES, "archive") | expected


@pytest.mark.parametrize("option", ["labels", "images"])
def test_a_guess_is_still_one_after_training_on_the_manifest(place, tmp_path, option):
    manifest = tmp_path / "a.csv"
    settings = "ingest.unlabelled_folders=['unsorted', 'slant']"
    before = selected(place / "index", manifest, settings, joined=place / "scored")
    inputs = {"images": place / "images", option: manifest}
    cli("run", settings, index=place / "index", out=tmp_path / "run", **inputs)
    after = selected(tmp_path / "run", tmp_path / "b.csv")
    guesses = {name for name, (_, source) in before.items() if source == "predicted"}
    assert {name for name, (_, source) in after.items() if source == "predicted"} == guesses
    assert len(guesses) == 5
    tested = rows(tmp_path / "run/test_predictions.parquet").values()
    assert "slant" not in {row["true_label"] for row in tested}


@pytest.mark.parametrize("has_table", [True, False])
def test_a_run_of_an_earlier_release_keeps_its_corrections(place, corrected, tmp_path, has_table):
    run = shutil.copytree(corrected, place / f"old-{has_table}")
    as_an_earlier_release_left_it(run)
    if has_table:
        lines = f"images/{MISFILED},slant,down", "images/unsorted/new.png,down,down"
        table(place / "fixes.csv", *lines, header="path,label,exported_label")
    found = selected(run, tmp_path / "a.csv")
    (place / "fixes.csv").unlink(missing_ok=True)
    assert found[MISFILED] == ("slant", "table")
    assert found["down/000.png"] == ("down", "archive")
    assert found["unsorted/new.png"] == ("down", "predicted" if has_table else "table")


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    """Folders that are not classes, and a run on tags, splits and groups for all but one image."""
    folder = tmp_path_factory.mktemp("years")
    names = {f"{2020 + n % 2}/{n}.png": name for n, name in enumerate(FILES)}
    content = {new: FILES[old] for new, old in names.items()}
    write_folder(folder / "images", content | {"2020/new.png": ASTRAY})
    cli("index", images=folder / "images", out=folder / "index", config=TINY)
    splits = ("train", "train", "validation", "test")
    lines = [
        f"images/{new},{label_of(old)};all,{splits[n % 4]},g{n}"
        for n, (new, old) in enumerate(names.items())
    ]
    mine = table(folder / "mine.csv", *lines, header="path,label,split,group")
    options = {"index": folder / "index", "labels": mine}
    train(folder / "images", folder / "run", "ingest.label_separator=;", **options)
    mine.unlink()
    return folder


def test_a_run_keeps_its_tags_splits_groups_and_layout(years, tmp_path):
    assert selected(years / "run", tmp_path / "a.csv")["2020/new.png"] == ("", "")
    row = located(tmp_path / "a.csv")[str(years / "images/2020/2.png")]
    assert json.loads(row["label"]) == ["across", "all"]
    assert row["label_source"] == "table"
    assert row["split"] == "validation"
    assert row["group"] == "g2"


def test_an_earlier_releases_run_keeps_its_layout(years, tmp_path):
    run = shutil.copytree(years / "run", years / "old")
    as_an_earlier_release_left_it(run)
    found = selected(run, tmp_path / "a.csv")
    assert found["2020/new.png"] == ("", "")
    _, source = found["2020/2.png"]
    assert source == "table"


def test_folders_that_hide_the_predictions_are_pointed_out(years, finished, tmp_path):
    cli("predict", model=finished, images=years / "images", out=tmp_path / "scored")
    options = {"index": years / "index", "out": tmp_path / "a.csv", "with": tmp_path / "scored"}
    setting = "ingest.label_from=no_folder"
    assert setting in cli("select", **options).stderr
    cli("select", setting, **options)
    assert {row["label_source"] for row in read_csv(tmp_path / "a.csv")} == {"predicted"}


def test_a_label_follows_an_image_that_was_renamed_after_the_run(tmp_path):
    flat = {name.replace("/", "-"): data for name, data in FILES.items()}
    images = write_folder(tmp_path / "images", flat)
    cli("index", images=images, out=tmp_path / "index", config=TINY)
    mine = table(tmp_path / "mine.csv", *(f"images/{n},{n.split('-')[0]}" for n in flat))
    train(images, tmp_path / "run", "split.test_fraction=0", index=tmp_path / "index", labels=mine)
    (images / "down-000.png").rename(images / "renamed.png")
    cli("index", images=images, out=tmp_path / "index")
    found = selected(tmp_path / "run", tmp_path / "a.csv")
    assert found["images/renamed.png"] == ("down", "table")
    assert {source for _, source in found.values()} == {"table"}
