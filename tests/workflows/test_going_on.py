"""A run into an earlier run's folder keeps that one's settings, rule, layout and labels."""

import json
import os
import shutil

import pytest

from tests.support.commands import TINY, cli, metrics, rows, snapshot, train
from tests.support.images import write_folder

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(archive, tmp_path):
    return shutil.copytree(archive, tmp_path / "project/photos")


@pytest.fixture
def out(photos):
    return photos.parent / "run"


@pytest.fixture
def names(photos):
    return sorted(str(file.relative_to(photos)) for file in photos.glob("across/*"))


def table(photos, name, labels, header="path,label"):
    file = photos.parent / name
    file.parent.mkdir(exist_ok=True)
    start = f"../{photos.name}" if "/" in name else photos.name
    lines = [f"{start}/{path},{label}" for path, label in labels.items()]
    file.write_text("\n".join([header, *lines]))
    return file


def labels_of(out, names):
    inventory = rows(out / "inventory.parquet")
    return [inventory[name]["label"] for name in names]


def settings_of(out):
    return json.loads((out / "run.json").read_text())["settings"]


def test_the_same_run_with_no_options_changes_nothing(photos, out, names):
    first = table(photos, "first.csv", {names[0]: "down"})
    train(photos, out, "decision.max_error=0.2", "channels.coarse=false", labels=first)
    before = snapshot(out)
    assert not cli("run", images=photos, out=out).ran
    assert not cli("run", "channels.coarse=false", images=photos, out=out, labels=first).ran
    assert snapshot(out) == before


def test_another_preset_keeps_the_rule_and_the_split_until_fresh(photos, out):
    train(photos, out, "decision.max_error=0.2", "split.train_per_class=4", "weights.triplets=500")
    train(photos, out)
    settings = settings_of(out)
    assert settings["decision"]["max_error"] == 0.2
    assert settings["split"]["train_per_class"] == 4
    assert settings["weights"]["triplets"] == 2000
    cli("run", "split.test_fraction=0.2", images=photos, out=out)
    assert settings_of(out)["split"]["train_per_class"] is None
    train(photos, out, fresh=True)
    assert settings_of(out)["decision"]["max_error"] is None


def test_new_labels_are_added_and_the_latest_wins(photos, out, names):
    first = table(photos, "first.csv", {names[0]: "down", names[1]: "down"})
    second = table(photos, "second.csv", {names[1]: "slant", names[2]: "slant"})
    train(photos, out, labels=first)
    cli("run", images=photos, out=out, labels=second)
    assert labels_of(out, names[:3]) == ["down", "slant", "slant"]
    assert not cli("run", images=photos, out=out, labels=first).ran
    cli("run", images=photos, out=out, labels=[second, first])
    assert labels_of(out, names[:3]) == ["down", "down", "slant"]
    train(photos, out, labels=second, fresh=True)
    assert labels_of(out, names[:3]) == ["across", "slant", "slant"]


def test_labels_outlast_their_file_and_a_move_of_the_project(photos, out, names, tmp_path):
    first = table(photos, "first.csv", {names[0]: "down", names[1]: "down"})
    second = table(photos, "second.csv", {names[1]: "slant"})
    train(photos, out, labels=[first, second])
    second.unlink()
    moved = photos.parent.rename(tmp_path / "moved")
    cli("run", images=moved / "photos", out=moved / "run")
    assert labels_of(moved / "run", names[:2]) == ["down", "slant"]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({0: "slant,", 1: "down,"}, ["slant", "down", "across", "across"]),
        ({3: "slant,"}, ["down", "down", "down", "slant"]),
        ({0: "slant,slant", 1: "down,", 2: "down,"}, ["down", "down", "down", "across"]),
    ],
    ids=["an edit counts", "another round is added", "a guess replaces no answer"],
)
def test_a_table_that_has_changed(photos, out, names, now, expected):
    train(photos, out, labels=table(photos, "review.csv", dict.fromkeys(names[:3], "down")))
    cells = {names[number]: cell for number, cell in now.items()}
    table(photos, "review.csv", cells, "path,label,exported_label")
    cli("run", images=photos, out=out)
    assert labels_of(out, names[:4]) == expected


def test_tags_and_odd_labels_outlast_their_file(photos, out, names):
    everything = sorted(str(file.relative_to(photos)) for file in photos.glob("*/*"))
    tags = {name: '"[""007"", ""a;b""]"' if name in names else "=x" for name in everything}
    file = table(photos, "tags.csv", tags)
    train(photos, out, labels=file)
    before = metrics(out)
    file.unlink()
    cli("run", images=photos, out=out)
    assert metrics(out)["classes"] == ["007", "=x", "a;b"]
    assert metrics(out)["model_id"] == before["model_id"]


def test_a_folder_of_tables_is_read_the_oldest_first(photos, out, names):
    newer = table(photos, "answers/a.csv", {names[0]: "slant"})
    older = table(photos, "answers/b.csv", {names[0]: "down", names[1]: "down"})
    (older.parent / "~$b.xlsx").write_bytes(b"a lock")
    os.utime(older, (1e9, 1e9))
    train(photos, out, labels=newer.parent)
    assert labels_of(out, names[:2]) == ["slant", "down"]


@pytest.mark.parametrize("uses_index", [False, True])
def test_folders_stay_classes_when_a_table_brings_only_a_new_one(photos, out, names, uses_index):
    train(photos, out)
    new = table(photos, "new.csv", dict.fromkeys(names[:3], "odd") | dict.fromkeys(names[3:6], "x"))
    cli("run", images=photos, out=out, labels=new, index=out if uses_index else None)
    assert metrics(out)["classes"] == ["across", "down", "odd", "slant", "x"]
    train(photos, out, labels=new, fresh=True)
    assert metrics(out)["classes"] == ["odd", "x"]


def test_folders_stay_no_classes_when_a_label_has_the_name_of_one(files, tmp_path):
    years = {f"{2020 + n % 2}/{n}.jpg": data for n, data in enumerate(files.values())}
    photos = write_folder(tmp_path / "photos", years)
    names = list(years)
    first = table(photos, "first.csv", {name: "ab"[n % 2] for n, name in enumerate(names[:8])})
    train(photos, tmp_path / "run", labels=first)
    second = table(photos, "second.csv", dict.fromkeys(names[8:11], "2020"))
    cli("run", images=photos, out=tmp_path / "run", labels=second)
    assert metrics(tmp_path / "run")["classes"] == ["2020", "a", "b"]
    assert metrics(tmp_path / "run")["unlabelled"] == len(years) - 11


@pytest.mark.parametrize("setting", ["split.train_per_class=1000", "decision.max_miss=0.001"])
def test_a_refused_run_leaves_the_good_one_whole(photos, out, setting):
    train(photos, out)

    def results():
        return {name: time for name, time in snapshot(out).items() if "stages" not in name}

    before = results()
    cli("run", setting, "seed=5", images=photos, out=out, config=TINY, expect=2)
    assert results() == before
    cli("report", out=out)
    cli("run", images=photos, out=out)
    assert settings_of(out)["seed"] == 0
