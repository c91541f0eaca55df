"""similar, duplicates, topics and review, on one index of drawn scenes with copies among them."""

import io
import json
import shutil
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.support.edits import EDITS, edited
from spark_bovw import Index, InputError, Model
from tests.support.browser import HOSTILE, opened
from tests.support.commands import TINY, cli, located, read_csv, rows, snapshot
from tests.support.images import encoded, label_of, write_folder, write_tar
from tests.support.pictures import drawn_scenes

QUICK = ("extract.sample_size=20000", "dictionaries.max_rounds=1")


@pytest.fixture(scope="module")
def scenes():
    return drawn_scenes()


@pytest.fixture(scope="module")
def copies(scenes):
    """Each edited copy's original."""
    return {
        f"{name[:-4]}-{edit}.jpg": name
        for name, edit in zip(list(scenes)[::30], EDITS, strict=False)
    }


@pytest.fixture(scope="module")
def place(scenes, copies, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exploring")
    first = next(iter(scenes))
    made = {copy: edited(scenes[name], copy[:-4].split("-")[-1]) for copy, name in copies.items()}
    blanks = {f"{n}.png": encoded(Image.new("L", (60 + n // 2, 60))) for n in range(1, 4)}
    extra = {f"{label_of(first)}/{HOSTILE[0]}.jpg": scenes[first], "bad.jpg": b""}
    write_tar(write_folder(folder / "images", scenes | made | extra) / "blanks.tar", blanks)
    cli("index", *QUICK, images=folder / "images", out=folder / "index", config="fast")
    return folder


@pytest.fixture(scope="module")
def example(place, scenes):
    """One of the archive's images, and its three best matches as Python gives them."""
    name = list(scenes)[45]
    file = place / "images" / name
    with_a_twin = next(iter(scenes.values()))
    matches, twins_matches = Index.load(place / "index").similar([file, with_a_twin], top=3)
    return SimpleNamespace(name=name, file=file, matches=matches, twins_matches=twins_matches)


def test_similar_ranks_by_the_published_vectors(place, example):
    vectors = {name: row["vector"] for name, row in rows(place / "index/vectors").items()}
    products = {name: np.dot(vector, vectors[example.name]) for name, vector in vectors.items()}
    best = sorted(products, key=products.get, reverse=True)[:3]
    assert [name for name, _ in example.matches] == best
    assert dict(example.matches) == pytest.approx({name: products[name] for name in best}, abs=0.01)


def test_a_twin_is_as_similar_as_the_image_itself(example):
    _, second_similarity = example.twins_matches[1]
    assert second_similarity == pytest.approx(1, abs=0.01)


def test_similar_takes_no_examples_and_any_positive_top(place, example):
    index = Index.load(place / "index")
    assert index.similar([]) == []
    (everything,) = index.similar([example.file], 1000)
    assert len(everything) == len(rows(place / "index/vectors"))
    with pytest.raises(InputError, match="top must"):
        index.similar([example.file], 0)


def test_the_command_prints_and_writes_the_same_matches(place, example, tmp_path):
    options = {"index": place / "index", "image": example.file, "top": 3}
    printed_names = cli("similar", **options).stdout.split()[1::2]
    assert printed_names == [name for name, _ in example.matches]
    for ending in ("csv", "html"):
        cli("similar", **options, out=tmp_path / f"found.{ending}")
    assert next(iter(located(tmp_path / "found.csv"))) == str(example.file)
    assert (tmp_path / "found.html").read_text("utf-8").count("data:image/jpeg") == 4


def test_similar_writes_nothing_into_its_index(place, example):
    options = {"index": place / "index", "image": example.file, "top": 3}
    refusal = cli("similar", **options, out=place / "index/vectors/a.csv", expect=2)
    assert "would alter" in refusal.stderr


@pytest.fixture(scope="module")
def grouped(place, tmp_path_factory):
    """The output of a `duplicates` that was stopped after its comparisons, and then run again."""
    out = tmp_path_factory.mktemp("grouped")
    with patch("spark_bovw.queries.duplicates.groups.judged", side_effect=SystemExit(1)):
        cli("duplicates", index=place / "index", out=out, expect=1)
    assert not (out / "duplicates/_SUCCESS").exists()
    cli("duplicates", index=place / "index", out=out)
    return out


@pytest.mark.every_engine
def test_a_stopped_duplicates_compares_no_pair_again(grouped):
    assert json.loads((grouped / "duplicates/_summary.json").read_text())["compared"] == 0


@pytest.mark.every_engine
def test_copies_are_grouped_and_only_mere_ones_are_spare(grouped, scenes, copies):
    found = rows(grouped / "duplicates")
    first = next(iter(scenes))
    twin = f"{label_of(first)}/{HOSTILE[0]}.jpg"
    blanks = {"blanks.tar!2.png", "blanks.tar!3.png"}
    assert found.keys() == {*copies, *copies.values(), twin, *blanks}
    assert all(found[copy]["group"] == found[name]["group"] for copy, name in copies.items())
    spare = {name for name, row in found.items() if not row["keep"]}
    mere = {copy for copy in copies if "resized" in copy}
    assert spare == {*mere, twin, "blanks.tar!3.png"}
    assert {name for name, row in found.items() if row["exact"]} == {first, twin, *blanks}


@pytest.mark.every_engine
def test_the_page_shows_every_grouped_image(grouped):
    with opened(grouped / "duplicates.html") as page:
        assert HOSTILE[0] in page.inner_text("body")
        assert page.locator("img").count() == len(rows(grouped / "duplicates"))


@pytest.mark.every_engine
def test_a_second_duplicates_changes_no_file(place, grouped):
    before = snapshot(grouped)
    cli("duplicates", index=place / "index", out=grouped)
    assert snapshot(grouped) == before


@pytest.mark.every_engine
def test_grouped_copies_straddle_no_split(place, grouped, scenes, copies, tmp_path):
    images = place / "images"
    lines = "".join(f"{images}/{name},{label_of(name)}\n" for name in (*scenes, *copies))
    (tmp_path / "list.csv").write_text(f"path,label\n{lines}")
    split = "split={repeats=8,test_fraction=0.5}"
    cli("ingest", split, images=tmp_path / "list.csv", out=tmp_path / "run", groups=grouped)
    inventory = rows(tmp_path / "run/inventory.parquet").values()
    sides = {row["location"]: row["tests"] for row in inventory}
    for copy, original in copies.items():
        assert sides[f"{images}/{copy}"] == sides[f"{images}/{original}"]


def test_a_batch_is_checked_against_an_index_with_other_dictionaries(place, scenes, tmp_path):
    names = list(scenes)
    new = next(iter(drawn_scenes(1, seed=1).values()))
    batch = {"a.jpg": scenes[names[1]], "b.jpg": edited(scenes[names[2]], "cropped")}
    write_folder(tmp_path / "batch", batch | {"c.jpg": new, "d.jpg": new})
    cli("index", *QUICK, images=tmp_path / "batch", out=tmp_path / "index", config="fast")
    options = {"index": tmp_path / "index", "against": place / "index", "out": tmp_path}
    cli("duplicates", **options)
    found = rows(tmp_path / "duplicates")
    assert {name: (row["group"], row["keep"], row["exact"]) for name, row in found.items()} == {
        "a.jpg": (names[1], False, True),
        names[1]: (names[1], True, True),
        "b.jpg": (names[2], True, False),
        names[2]: (names[2], True, False),
    }


def test_a_batch_that_has_gone_is_left_out_or_refused(place, scenes, tmp_path):
    write_folder(tmp_path / "batch", {"b.jpg": edited(list(scenes.values())[2], "cropped")})
    cli("index", images=tmp_path / "batch", out=tmp_path / "index", config=TINY)
    options = {"index": tmp_path / "index", "against": place / "index", "out": tmp_path}
    cli("duplicates", **options)
    shutil.rmtree(tmp_path / "batch")
    assert "run spark-bovw index again" in cli("duplicates", **options).stderr
    assert rows(tmp_path / "duplicates") == {}
    options["out"] = tmp_path / "fresh"
    assert "run spark-bovw index again" in cli("duplicates", **options, expect=2).stderr


def test_an_index_of_one_image_has_an_empty_table(scenes, tmp_path):
    write_folder(tmp_path / "one", dict(list(scenes.items())[:1]))
    cli("index", *QUICK, images=tmp_path / "one", out=tmp_path, config="fast")
    cli("duplicates", index=tmp_path, out=tmp_path)
    assert pq.read_table(tmp_path / "duplicates").select(["group", "keep", "exact"]).num_rows == 0
    refusal = cli("topics", index=tmp_path, out=tmp_path, count=2, expect=2)
    assert "only 1 different" in refusal.stderr
    cli("review", index=tmp_path, out=tmp_path / "one.csv")
    assert len(read_csv(tmp_path / "one.csv")) == 1


@pytest.mark.parametrize("method", ["kmeans", "nmf", "lda"])
def test_topics_follow_the_classes(place, scenes, method, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.queries.topics.shares.SAMPLE_IMAGES", 150)
    cli("topics", index=place / "index", count=6, method=method, out=tmp_path)
    found = rows(tmp_path / "topics")
    assert found.keys() == rows(place / "index/vectors").keys()
    shares = np.array([row["shares"] for row in found.values()])
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert shares.argmax(axis=1).tolist() == [row["topic"] for row in found.values()]
    topics = [found[name]["topic"] for name in scenes]
    assert normalized_mutual_info_score(list(map(label_of, scenes)), topics) >= 0.3
    topic, size = Counter(row["topic"] for row in found.values()).most_common(1)[0]
    assert f"Topic {topic} · {size} images" in (tmp_path / "topics.html").read_text("utf-8")


def test_queries_replace_no_file_of_the_users(place, tmp_path):
    write_folder(tmp_path, {"topics/notes.txt": b"", "duplicates.html": b"", "typed.csv": b"path"})
    before = snapshot(tmp_path)
    index = place / "index"
    assert "not written by" in cli("topics", index=index, out=tmp_path, count=2, expect=2).stderr
    assert "not written by" in cli("duplicates", index=index, out=tmp_path, expect=2).stderr
    assert "--overwrite" in cli("review", index=index, out=tmp_path / "typed.csv", expect=2).stderr
    refusal = cli("review", index=tmp_path, out=tmp_path / "a.csv", expect=2)
    assert "holds no index" in refusal.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("solver", ["exact", "scalable"])
def test_wrong_labels_are_suspected_and_review_asks_for_new_ones(place, scenes, solver, tmp_path):
    paths = [str(place / "images" / n) for n in scenes]
    classes = list(map(label_of, scenes))
    wrong = {paths[n]: classes[n - 80] for n in range(2, 200, 40)}
    given = {
        path: wrong.get(path, label)
        for n, (path, label) in enumerate(zip(paths, classes, strict=True))
        if n % 4 != 3
    }
    table = tmp_path / "labels.csv"
    table.write_text("path,label\n" + "".join(f"{p},{c}\n" for p, c in given.items()))
    options = {"index": place / "index", "images": table}
    run = tmp_path / "run"
    cli("run", "split.test_fraction=0", f"classifier.solver={solver}", **options, out=run)
    suspects = [row | {"path": path} for path, row in located(run / "suspect_labels.csv").items()]
    truth = dict(zip(paths, classes, strict=True))
    caught = [row for row in suspects[:8] if row["suggested"] == truth[row["path"]] != row["label"]]
    assert len(caught) >= 3
    cli("review", model=run, suspects=True, count=3, out=tmp_path / "again.csv")
    again = {path: row["label"] for path, row in located(tmp_path / "again.csv").items()}
    assert again == {row["path"]: row["suggested"] for row in suspects[:3]}
    cli("review", index=place / "index", model=run, count=10, out=tmp_path / "next.csv")
    picked = {path: row["label"] for path, row in located(tmp_path / "next.csv").items()}
    assert len(picked) == 10
    assert picked.keys() & given.keys() == set()
    assert list(picked.values()) == Model.load(run).predict(picked)
    with (run / "suspect_labels.csv").open("a") as file:
        file.write("\n")
    assert "has been edited" in cli("run", **options, out=run, expect=2).stderr


def test_review_serves_a_model_of_other_dictionaries(place, model, tmp_path):
    cli("review", index=place / "index", model=model, count=5, out=tmp_path / "next.csv")
    listed = located(tmp_path / "next.csv").items()
    picked = {path: row["label"] for path, row in listed if "!" not in path}
    assert list(picked.values()) == Model.load(model).predict(picked) != []


def test_many_versions_are_one_group_and_no_file_is_its_own_copy(scenes, tmp_path):
    photo = Image.open(io.BytesIO(next(iter(scenes.values()))))
    versions = {
        f"new/{by}-{quality}.jpg": encoded(photo.reduce(by), "JPEG", quality=quality)
        for by in (1, 2)
        for quality in (80, 85, 90, 95, 99)
    }
    write_folder(tmp_path / "all", dict(list(scenes.items())[::5]) | versions)
    for name, images in (("whole", "all"), ("part", "all/new")):
        cli("index", *QUICK, images=tmp_path / images, out=tmp_path / name, config="fast")
    cli("duplicates", index=tmp_path / "whole", out=tmp_path)
    group_sizes = Counter(row["group"] for row in rows(tmp_path / "duplicates").values())
    assert list(group_sizes.values()) == [11]
    outcome = cli("duplicates", index=tmp_path / "part", against=tmp_path / "whole", out=tmp_path)
    assert "copies of themselves: 10" in outcome.stderr
    found = rows(tmp_path / "duplicates").values()
    assert [row["group"] for row in found] == [next(iter(scenes))] * 11
