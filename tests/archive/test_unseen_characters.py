"""Characters that cannot be seen make no class, wherever the label is written."""

import json

import pandas as pd
import pytest

from spark_bovw.archive.spelling import plain_label
from tests.support.archives import PNG, counts, tree
from tests.support.images import write_folder

TYPED = ["red oak", " red oak ", "red\u00a0oak", "\u200ered oak \u200b", "\ufeffred\u202foa\u00adk"]
PATHS = [f"{n}.png" for n in range(len(TYPED))]
ONE_CLASS = {"/red oak": len(TYPED)}
WRITERS = {
    "t.csv": lambda frame, file: frame.to_csv(file, index=False),
    "t.json": lambda frame, file: frame.to_json(file, orient="records"),
    "t.jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "t.xlsx": lambda frame, file: frame.to_excel(file, index=False),
    "t.ods": lambda frame, file: frame.to_excel(file, index=False, engine="odf"),
    "t.parquet": lambda frame, file: frame.to_parquet(file),
    "shard.parquet": lambda frame, file: frame.assign(image=PNG).to_parquet(file),
}


@pytest.mark.parametrize("name", WRITERS)
def test_in_a_table(tmp_path, name):
    tree(tmp_path, " ".join(PATHS))
    WRITERS[name](pd.DataFrame({"path": PATHS, "label": TYPED}), tmp_path / name)
    assert counts(tmp_path / name) == ONE_CLASS


def test_in_a_list(tmp_path):
    tree(tmp_path, " ".join(PATHS))
    WRITERS["t.json"](
        pd.DataFrame({"path": PATHS, "label": [TYPED] * len(PATHS)}), tmp_path / "t.json"
    )
    assert counts(tmp_path / "t.json") == ONE_CLASS


def test_around_a_path(tmp_path):
    tree(tmp_path, "0.png")
    write_folder(tmp_path, {"t.csv": "path,label\n\u202a0.png\u202c,ash\n".encode()})
    assert counts(tmp_path / "t.csv") == {"/ash": 1}


@pytest.mark.parametrize(
    "label",
    ["\u0645\u06cc\u200c\u0631\u0648\u062f", "\U0001f415\u200d\U0001f9ba", "\u8d64\u3000\u677e"],
)
def test_joiners_and_wide_spaces_that_show_are_kept(label):
    assert plain_label(f"\u200d{label}\u200c") == label


@pytest.mark.parametrize("ending", ["cls", "json"])
def test_in_a_label_file(tmp_path, ending):
    texts = [json.dumps({"label": text}) if ending == "json" else text for text in TYPED]
    write_folder(tmp_path, {f"{n}.{ending}": text.encode() for n, text in enumerate(texts)})
    assert counts(tree(tmp_path, " ".join(PATHS))) == ONE_CLASS


def test_a_folder_and_a_table_name_one_class(tmp_path):
    write_folder(tmp_path, {"in/red\u00a0oak/0.png": PNG, "in/ash/1.png": PNG})
    write_folder(tmp_path, {"t.csv": "path,label\nash/1.png,red\u00a0oak\n".encode()})
    assert counts(tmp_path / "in", tmp_path / "t.csv") == {"/red oak": 2}
