"""One patient's images stay on one side of a split, whatever the column's usual name."""

import re
from collections import defaultdict

import pandas as pd
import pytest

from tests.support.archives import survey
from tests.support.commands import rows, train
from tests.support.images import encoded, stripes, write_folder

COUNT = 24
IMAGES = [encoded(stripes(7 * n, n)) for n in range(COUNT)]
PATHS = [f"{n}.png" for n in range(COUNT)]
PATIENTS = [f"P{n // 4}" for n in range(COUNT)]
LABELS = (["ash"] * 4 + ["elm"] * 4) * 3


def table(folder, name="t.csv", **columns):
    write_folder(folder, dict(zip(PATHS, IMAGES, strict=True)))
    frame = pd.DataFrame({"path": PATHS, "label": LABELS} | columns)
    if name == "shard.parquet":
        frame.assign(image=IMAGES).to_parquet(folder / name)
    elif name.endswith(".jsonl"):
        frame.to_json(folder / name, orient="records", lines=True)
    else:
        frame.to_csv(folder / name, index=False)
    return folder / name


def ingested(images, out, *settings, **options):
    """The log, and the patients that are on both sides."""
    log = train(images, out, *settings, command="ingest", **options).stderr
    sides = defaultdict(set)
    for name, row in rows(out / "inventory.parquet").items():
        if row["split"]:
            number = int(re.findall(r"\d+", name)[-1])
            sides[PATIENTS[number]].add(row["split"])
    assert set.union(*sides.values()) == {"train", "test"}
    return " ".join(log.split()), {patient for patient in sides if len(sides[patient]) > 1}


def groups(file, **options):
    found = sorted(survey(file, **options).values(), key=lambda e: int(e.member or e.file[:-4]))
    return [entry.group for entry in found]


@pytest.mark.every_engine
def test_each_patient_stays_on_one_side(tmp_path):
    log, on_both = ingested(table(tmp_path, patient_id=PATIENTS), tmp_path / "out")
    assert not on_both
    assert "images with the same patient_id stay on one side" in log


def test_an_empty_setting_turns_it_off(tmp_path):
    file = table(tmp_path, patient_id=PATIENTS)
    log, on_both = ingested(file, tmp_path / "out", "ingest.group_field=")
    assert on_both
    assert "patient_id" not in log


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "shard.parquet"])
@pytest.mark.parametrize("column", ["subject", "Patient ID", "lesion_id", "StudyInstanceUID"])
def test_usual_names_in_any_table(tmp_path, name, column):
    found = groups(table(tmp_path, name, **{column: PATIENTS}))
    assert found == [f"{column}={patient}" for patient in PATIENTS]


@pytest.mark.parametrize("name", ["t.csv", "shard.parquet"])
def test_the_widest_column_with_a_value_is_taken(tmp_path, name):
    file = table(tmp_path, name, lesion_id=["L1"] * COUNT, patient_id=["NA", *PATIENTS[1:]])
    assert groups(file)[:2] == ["lesion_id=L1", "patient_id=P0"]


@pytest.mark.parametrize("name", ["t.csv", "shard.parquet"])
def test_the_users_own_column_comes_first(tmp_path, name):
    file = table(tmp_path, name, patient_id=PATIENTS, group=["g"] * COUNT, farm=["f"] * COUNT)
    assert set(groups(file)) == {"g"}
    assert set(groups(file, group_field="farm")) == {"f"}


@pytest.mark.parametrize("name", ["t.csv", "shard.parquet"])
def test_the_label_is_no_group(tmp_path, name):
    assert set(groups(table(tmp_path, name, subject=LABELS), label_field="subject")) == {None}


@pytest.mark.every_engine
def test_a_class_of_one_patient_is_split_and_named(tmp_path):
    file = table(tmp_path, patient_id=PATIENTS, label=[*LABELS[:-4], *["oak"] * 4])
    log, on_both = ingested(file, tmp_path / "out")
    assert on_both == {"P5"}
    assert "1 of 3 classes have only one patient_id ('oak')" in log


@pytest.mark.every_engine
def test_a_tables_own_split_stands_with_a_warning(tmp_path):
    file = table(tmp_path, patient_id=PATIENTS, split=["test"] * 6 + ["train"] * 18)
    log, on_both = ingested(file, tmp_path / "out")
    assert on_both == {"P1"}
    assert "the same patient_id in both train and test (1 of them, such as 'P1')" in log


def test_a_table_beside_class_folders_gives_only_groups(tmp_path):
    names = [f"{label}/{path}" for label, path in zip(LABELS, PATHS, strict=True)]
    write_folder(tmp_path / "in", dict(zip(names, IMAGES, strict=True)))
    absent = [f"ash/gone{n}.png" for n in range(COUNT)]
    frame = pd.DataFrame({"file_name": names + absent, "patient_id": PATIENTS * 2})
    frame.to_csv(tmp_path / "in/metadata.csv", index=False)
    log, on_both = ingested(tmp_path / "in", tmp_path / "out")
    assert not on_both
    assert "ash 12, elm 12" in log


@pytest.mark.every_engine
def test_roboflows_copies_of_one_photo_stay_on_one_side(tmp_path):
    names = [f"{LABELS[n]}/{PATIENTS[n]}_jpg.rf.{n:032}.png" for n in range(COUNT)]
    write_folder(tmp_path / "in", dict(zip(names, IMAGES, strict=True)))
    log, on_both = ingested(tmp_path / "in", tmp_path / "out")
    assert not on_both
    assert "the same Roboflow original stay on one side" in log
