"""Which of a labelling tool's answers become labels, and where its images are found."""

import csv
import json

import pytest

from tests.support.archives import tree
from tests.support.commands import cli

BOX = {"x": 1, "y": 2, "width": 30, "height": 40}
POLYGON = {"points": [[1, 2], [3, 4], [5, 1]]}
BRUSH = {"format": "rle", "rle": [0, 1]}
TREES = {"a.png": "ash", "b.png": "elm"}
BOTH = "2 in 2 classes: ash 1, elm 1"


@pytest.fixture
def folder(tmp_path):
    return tree(tmp_path, "1/a.png 2/b.png")


def shown(file, *settings):
    return " ".join(cli("inspect", *settings, images=file).stdout.split())


def refusal(file, *settings):
    return " ".join(cli("inspect", *settings, images=file, expect=2).stderr.split())


def result(question, value, region=None):
    return {"from_name": question, "id": region or question, "value": value}


def whole_export(folder, results_of, start=""):
    tasks = [
        {"data": {"image": start + name}, "annotations": [{"result": results_of(label)}]}
        for name, label in TREES.items()
    ]
    (folder / "export.json").write_text(json.dumps(tasks))
    return folder / "export.json"


def flat_export(folder, ending, answers_of, start=""):
    records = [
        {"image": start + name, "id": 1, "annotator": 1, "annotation_id": 1} | answers_of(label)
        for name, label in TREES.items()
    ]
    file = folder / f"export.{ending}"
    with file.open("w", newline="") as text:
        if ending == "json":
            json.dump(records, text)
        else:
            rows = [
                [v if isinstance(v, str) else json.dumps(v) for v in r.values()] for r in records
            ]
            csv.writer(text).writerows([records[0], *rows])
    return file


@pytest.mark.parametrize("shape", [BOX, POLYGON, BRUSH])
@pytest.mark.parametrize("is_image_asked", [False, True])
def test_a_regions_choice_is_no_class(folder, shape, is_image_asked):
    def results(label):
        region = [
            result("part", shape | {"shapelabels": ["leaf" if is_image_asked else label]}, "r1"),
            result("state", shape | {"choices": ["torn"]}, "r1"),
        ]
        return [*region, result("species", {"choices": [label]})] if is_image_asked else region

    assert BOTH in shown(whole_export(folder, results))


def test_shapes_do_not_stand_in_for_an_unanswered_question(folder):
    def results(label):
        box = result("label", BOX | {"rectanglelabels": ["leaf"]})
        return [box, result("species", {"choices": [label]})] if label == "ash" else [box]

    assert "1 in 1 class: ash 1; 1 unlabelled" in shown(whole_export(folder, results))


def test_of_two_questions_one_must_be_named(folder):
    def results(label):
        return [result("species", {"choices": [label]}), result("light", {"choices": ["dim"]})]

    file = whole_export(folder, results)
    assert "ingest.label_field to one of species" in refusal(file)
    assert "light (a choice for the whole image)" in refusal(file, "ingest.label_field=typo")
    assert BOTH in shown(file, "ingest.label_field=species")


@pytest.mark.parametrize("ending", ["json", "csv"])
def test_of_two_questions_in_a_flat_export_one_must_be_named(folder, ending):
    file = flat_export(folder, ending, lambda label: {"species": label, "light": "dim"})
    assert "ingest.label_field to one of species, light" in refusal(file)
    assert BOTH in shown(file, "ingest.label_field=species")


@pytest.mark.parametrize("ending", ["json", "csv"])
@pytest.mark.parametrize("chosen", [["torn", "whole"], BOX | {"choices": ["torn", "dry"]}])
def test_regions_choices_in_a_flat_export_are_no_classes(folder, ending, chosen):
    def answers(label):
        return {"label": [BOX | {"rectanglelabels": [label]}] * 2, "choice": chosen}

    assert BOTH in shown(flat_export(folder, ending, answers))


@pytest.mark.parametrize(
    "start",
    [
        "upload/1/1a2b3c4d-",
        "/data/upload/2/1a2b3c4d-",
        "/label-studio/data/media/upload/7/1a2b3c4d-",
        "/storage-data/uploaded/?filepath=upload/1/1a2b3c4d-",
    ],
)
def test_an_upload_is_found_by_its_first_name(folder, start):
    assert BOTH in shown(whole_export(folder, lambda c: [result("q", {"choices": [c]})], start))
    for ending in ("json", "csv"):
        assert BOTH in shown(flat_export(folder, ending, lambda label: {"choice": label}, start))


def test_an_upload_is_found_under_its_stored_name(tmp_path):
    tree(tmp_path, "images/1a2b3c4d-{a,b}.png")
    file = flat_export(tmp_path, "csv", lambda label: {"choice": label}, "upload/1/1a2b3c4d-")
    assert BOTH in shown(file)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("default", f"images {BOTH}"),
        ("Train", "no split 1 in 1 class: ash"),
        ("Test", "train 1 in 1 class: ash"),
    ],
)
def test_cvats_default_subset_is_not_held_out(folder, other, expected):
    images = (
        f'<image name="{name}" subset="{subset}"><tag label="{TREES[name]}"/></image>'
        for name, subset in zip(TREES, ("default", other), strict=True)
    )
    (folder / "annotations.xml").write_text(f"<annotations>{''.join(images)}</annotations>")
    assert expected in shown(folder / "annotations.xml")
