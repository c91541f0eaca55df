"""Tables that we wrote come back with the labels that a person meant, wherever they now lie."""

import csv
import shutil

import pytest

from spark_bovw.archive.label_tables.spreadsheet import as_csv, paths_from
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.storage.location import Location
from tests.support.commands import cli, manifest, metrics, read_csv, rows, train
from tests.support.images import CLASSES, label_of, number_of, write_folder


def write_csv(file, listed):
    with file.open("w", newline="") as text:
        writer = csv.DictWriter(text, list(listed[0]))
        writer.writeheader()
        writer.writerows(listed)
    return file


def table(file, labels, **more):
    return write_csv(
        file, [{"path": path, "label": label, **more} for path, label in labels.items()]
    )


def ingested(archive, out, *settings, **options):
    outcome = train(archive, out, *settings, command="ingest", **options)
    labels = {name: row["label"] for name, row in rows(out / "inventory.parquet").items()}
    return labels, outcome.stderr


def test_exported_test_predictions_change_only_what_was_corrected(files, tmp_path):
    # Some of each class lie in another's folder, so the model is right where they are wrong.
    wrong_folder = {"across": "slant", "down": "across", "slant": "down"}
    swapped = {}
    for path, data in files.items():
        folder = wrong_folder[label_of(path)] if number_of(path) in (2, 5, 8) else label_of(path)
        swapped[f"{folder}/{path.replace('/', '-')}"] = data
    archive = write_folder(tmp_path / "photos", swapped)
    run = tmp_path / "run"
    train(archive, run, "split.test_fraction=0.4")
    accuracy = metrics(run)["accuracy"]
    file = tmp_path / "tested.csv"
    cli("export", predictions=run, out=file)
    wrong = [row for row in read_csv(file) if row["label"] != row["true_label"]]
    train(archive, run, "split.test_fraction=0.4", labels=file)
    assert metrics(run)["accuracy"] == accuracy < 1
    cli("evaluate", model=run, images=file, out=tmp_path / "again")
    assert metrics(tmp_path / "again")["accuracy"] == pytest.approx(accuracy)

    third = (set(CLASSES) - {wrong[0]["label"], wrong[0]["true_label"]}).pop()
    write_csv(file, [wrong[0] | {"label": third}, wrong[1] | {"exported_label": ""}, *wrong[2:]])
    first, second = (row["path"].removeprefix("photos/") for row in wrong[:2])
    expected = {name: label_of(name) for name in swapped} | {
        first: third,
        second: wrong[1]["label"],
    }
    labels, _ = ingested(archive, tmp_path / "next", labels=file)
    assert labels == expected


def test_a_prediction_fills_a_gap_and_a_correction_of_a_table_is_counted(files, tmp_path):
    flat = {name.replace("/", "-"): data for name, data in files.items()}
    archive = write_folder(tmp_path / "photos", flat)
    truth = {n: n.split("-")[0] for n in flat}
    tables = [
        table(tmp_path / "1.csv", dict(list(truth.items())[1:]) | {"down-000.png": "slant"}),
        table(tmp_path / "2.csv", {"down-000.png": "down"}),
        table(tmp_path / "3.csv", dict.fromkeys(truth, "across"), exported_label="across"),
        table(tmp_path / "4.csv", dict.fromkeys(truth, "slant"), exported_label="slant"),
    ]
    labels, messages = ingested(archive, tmp_path / "out", labels=tables)
    assert labels == truth
    assert "1 relabelled, 29 newly labelled" in messages


def test_an_export_that_cannot_show_its_corrections_overrides_nothing(archive, tmp_path):
    columns = {"probability": "0.5", "runner_up": "slant"}
    differing = {"down/000.png": "across"}
    doubtful = table(tmp_path / "a.csv", differing | {"down/001.png": "down"}, **columns)
    refusal = train(archive, tmp_path / "a", labels=doubtful, expect=2)
    assert "down/000.png), but no exported_label column" in refusal.stderr
    for ours in (columns, {"probability": "0.5", "score": "1"}):  # An export, or a run's own table.
        tested = table(tmp_path / "b.csv", differing, **ours, true_label="down")
        assert "line 2: its label differs" in cli("inspect", images=tested, expect=2).stderr
    corrected = table(tmp_path / "c.csv", {"down/002.png": "slant"}, **columns)
    predicted = table(tmp_path / "d.csv", {"down/003.png": "across"}, exported_label="across")
    labels, messages = ingested(archive, tmp_path / "b", labels=[corrected, predicted])
    assert [labels[f"down/00{n}.png"] for n in (2, 3)] == ["slant", "down"]
    assert "differ from a known label: 1." in messages
    confirmed = table(tmp_path / "e.csv", {"down/003.png": "down"})
    _, messages = ingested(archive, tmp_path / "b", labels=[predicted, confirmed])
    assert "0 relabelled" in messages


@pytest.mark.parametrize("is_inspected", [True, False])
def test_folders_that_no_label_names_are_not_classes(files, tmp_path, monkeypatch, is_inspected):
    if not is_inspected:  # As for a large archive, whose layout tasks find.
        monkeypatch.setattr("spark_bovw.archive.sample.FILES", 5)
    truth = {f"{2020 + n % 4}/{n}.png": label_of(name) for n, name in enumerate(files)}
    archive = write_folder(tmp_path / "photos", dict(zip(truth, files.values(), strict=True)))
    given = dict(list(truth.items())[::2])
    file = table(tmp_path / "first.csv", {f"photos/{name}": label for name, label in given.items()})
    labels, messages = ingested(archive, tmp_path / "out", labels=file)
    assert labels == dict.fromkeys(truth) | given
    assert manifest(tmp_path / "out", "ingest")["classes"] == list(CLASSES)
    assert "the folders are not classes" in messages


def test_folders_stay_classes_if_a_label_names_one_or_the_user_says_so(archive, files, tmp_path):
    def classes(labels, *settings):
        file = table(tmp_path / "a.csv", labels)
        return cli("inspect", *settings, images=archive, labels=file).stdout.split("images")[1]

    write_folder(tmp_path, {"new.png": files["down/000.png"]})
    assert "across 10, down 10, slant 10, wave 1" in classes({"new.png": "wave"})
    assert "down 9, slant 10, wave 1" in classes({"down/000.png": "wave", "slant/000.png": "slant"})
    assert "down 9, slant 10, wave 1" in classes({"down/000.png": "wave"}, "ingest.layout={label}")


def test_a_project_that_has_moved_keeps_its_labelling(files, tmp_path):
    old = tmp_path / "old"
    new = tmp_path / "elsewhere/deeper/new"
    flat = {name.replace("/", "-"): data for name, data in files.items()}
    truth = {name: name.split("-")[0] for name in flat}
    write_folder(old / "photos", flat)
    absolute = table(old / "absolute.csv", {old / "photos" / n: c for n, c in truth.items()})
    train(old / "photos", old / "run", labels=absolute)
    cli("predict", model=old / "run", images=old / "photos", out=old / "scored")
    cli("export", predictions=old / "scored", out=old / "tables/all.csv")
    assert str(tmp_path) not in (old / "tables/all.csv").read_text()
    shutil.move(old, new)
    for file in (new / "absolute.csv", new / "tables/all.csv"):
        labels, _ = ingested(new / "photos", tmp_path / file.stem, labels=file)
        assert labels == truth


@pytest.mark.parametrize(
    ("typed", "place", "as_labels"),
    [
        ("/gone/project/photos/{}", "project", True),
        ("/gone/project/photos/{}", "project/run", False),
        ("/gone/another name/{}", "project/photos", True),
        ("../photos/{}", "Downloads", True),
        ("photos/{}", "Downloads", True),
    ],
)
def test_a_moved_table_finds_its_images_and_no_others(tmp_path, typed, place, as_labels):
    names = ["a/1.png", "a/2.png", "b/1.png", "b/2.png", "b/3.png"]
    # One image is gone, and another file has its name.
    archive = write_folder(tmp_path / "project/photos", dict.fromkeys([*names[:-1], "3.png"], b"x"))
    (tmp_path / place).mkdir(exist_ok=True)
    file = Location.parse(table(tmp_path / place / "t.csv", {typed.format(n): n for n in names}))
    found = Archive.at(Location.parse(archive)).label_table(file) if as_labels else Archive.at(file)
    read = found.few_files(IngestOptions())
    assert {str(found.base / each.path): each.wanted[0].label for each in read if each.exists} == {
        str(archive / name): name for name in names[:-1]
    }


@pytest.mark.parametrize("start", ["may/", "/mnt/unplugged/may/", "../may/"])
def test_another_folders_labels_are_not_given_to_files_of_the_same_names(tmp_path, start):
    names = ["a/IMG_1.jpg", "a/IMG_2.jpg", "IMG_3.jpg"]
    june = Archive.at(Location.parse(write_folder(tmp_path / "june", dict.fromkeys(names, b"x"))))
    file = Location.parse(table(tmp_path / "t.csv", {start + name: "oak" for name in names}))
    found = june.label_table(file).few_files(IngestOptions())
    assert [each.exists for each in found] == [False] * 3


def test_written_paths_are_relative_where_that_is_safe_and_never_formulas(tmp_path):
    folder = Location.parse(tmp_path)
    names = ["=1+1.png", "-a/b.png", "007", "s3:/a.png", " a.png", "t.tar!../a.png"]
    write_folder(tmp_path, dict.fromkeys([*names[:-1], "t.tar"], b"x"))
    (tmp_path / "t.csv").write_bytes(as_csv(["path"], [[f"{folder}/{n}"] for n in names], folder))
    assert not any(row["path"][0] in "=-0 " for row in read_csv(tmp_path / "t.csv"))
    assert [row.image_id for row in Archive.at(folder / "t.csv").rows(IngestOptions())] == names
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/away")
    assert paths_from(folder / "far/away")(f"{folder}/a.png") == "../../a.png"
    for place, location in (
        ("link", f"{folder}/a.png"),
        ("far", "/a.png"),
        ("far", "s3://b/a.png"),
    ):
        assert paths_from(folder / place)(location) == location


@pytest.mark.parametrize("folder", ["", "test/"])
def test_an_unchecked_prediction_is_never_a_test_image(files, tmp_path, folder):
    known_folder = "train/" if folder else ""
    known = {known_folder + n: data for n, data in files.items() if number_of(n) < 5}
    new = {folder + n.replace("/", "-"): data for n, data in files.items() if number_of(n) >= 5}
    archive = write_folder(tmp_path / "photos", known | new)
    listed = [{"path": n, "label": "down", "exported_label": "down"} for n in new]
    listed[0]["exported_label"] = "slant"
    ingested(archive, tmp_path / "out", labels=write_csv(tmp_path / "labels.csv", listed))
    found = rows(tmp_path / "out/inventory.parquet")
    assert {found[n]["split"] for n in list(new)[1:]} == {None if folder else "train"}
    assert "test" in {row["split"] for row in found.values()}
