import json
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from spark_bovw.learning.search import varied
from tests.support.archives import counts
from tests.support.commands import (
    ROOT,
    TINY,
    cli,
    located,
    metrics,
    read_csv,
    rows,
    snapshot,
    train,
)
from tests.support.images import CLASSES, collection, encoded, stripes, write_folder, write_tar
from tests.support.traces import files_with
from tests.support.watching import opened_in

pytestmark = pytest.mark.slow

ODD_LABELS = ("../../up", "train", "Cat", "cat", "no_label", "=1+1", "x" * 300, ".hidden")


@pytest.fixture(scope="module")
def place(files, finished, tmp_path_factory):
    """Its images are `files`, a copy, a blank one and a wide one."""
    folder = tmp_path_factory.mktemp("place")
    more = {
        "down/twin.png": files["down/000.png"],
        "down/wide.jpg": encoded(stripes(1, 0, (90, 48)), "JPEG"),
    }
    write_folder(
        folder / "images",
        files | more | {"down/blank.png": encoded(stripes(0, 0).point(lambda _: 99))},
    )
    cli("index", images=folder / "images", out=folder / "index", config=TINY)
    cli("predict", model=finished, images=folder / "images", out=folder / "scored")
    for command in ("duplicates", "audit"):
        cli(command, index=folder / "index", out=folder / "found")
    cli("topics", index=folder / "index", out=folder / "found", count=3)
    return folder


def select(place, out, where=None, joined=("scored", "found"), **options):
    options["with"] = [place / name for name in joined]
    return cli("select", index=place / "index", out=out, where=where, **options)


def contents(folder):
    return {
        str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("[!.]*") if f.is_file()
    }


def labelled_oddly(folder, labels=ODD_LABELS):
    """An index of a table, in which all images have one name."""
    images = {f"{n}/test 1.0.png": encoded(stripes(n, n)) for n in range(len(labels))}
    lines = (json.dumps({"path": p, "label": c}) for p, c in zip(images, labels, strict=True))
    write_folder(folder / "images", images | {"list.jsonl": "\n".join(lines).encode()})
    cli("index", images=folder / "images/list.jsonl", out=folder / "index", config=TINY)
    return folder


@pytest.mark.parametrize(
    ("where", "is_chosen"),
    [
        ("label = 'across' AND keep AND size(flags) = 0", lambda name: name.startswith("across")),
        ("width >= 57 AND taken IS NULL", lambda name: "wide" in name),
        ("kind NOT IN ('exact', 'copy') AND topic >= 0", lambda name: "twin" not in name),
        (
            "array_contains(flags, 'flat') OR `group` != image_id",
            lambda n: "blank" in n or "twin" in n,
        ),
        ("image_id LIKE '%/00_.png' AND 7 / 2 > 3 -- a remark", lambda name: "/00" in name),
    ],
)
def test_a_condition_chooses_by_all_the_answers(place, tmp_path, where, is_chosen):
    select(place, tmp_path / "list.csv", where)
    expected = {str(place / "images" / n) for n in rows(place / "index/images") if is_chosen(n)}
    assert located(tmp_path / "list.csv").keys() == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (
            "lable = 'a'",
            "no column named lable. If it is text, write 'lable'. The columns are image_id,",
        ),
        ("keep", "give the output of duplicates or topics or audit as --with"),
        ("true; DROP TABLE images", "not one SQL condition"),
        ("true UNION SELECT * FROM images", "one condition"),
        ("true LIMIT 1", "one condition"),
        ("EXISTS (FROM read_text('/etc/hosts'))", "may hold no subquery"),
        ("reflect('java.lang.System', 'exit') = ''", "no function reflect"),
        ("random() < 0.5", "no function random"),
        ("label > 5", "--where: "),
        ("width < 0", "none of the 33 images"),
    ],
)
def test_a_condition_can_only_filter(place, tmp_path, where, cause):
    assert cause in select(place, tmp_path / "list.csv", where, ["scored"], expect=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [1, 7, 50])
def test_farthest_first_equals_its_definition(count, monkeypatch):
    monkeypatch.setattr(varied, "_BLOCK", 8)
    points = np.random.default_rng(count).normal(size=(50, 6)).astype(np.float32)
    order = [np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    while len(order) < count:
        order.append(np.linalg.norm(points[:, None] - points[order], axis=2).min(axis=1).argmax())
    assert varied.farthest_first(points, count)[0].tolist() == order


@pytest.mark.parametrize("at_once", [16, 1000])
def test_the_most_varied_come_from_every_class_and_are_no_copies(
    place, tmp_path, monkeypatch, at_once
):
    monkeypatch.setattr("spark_bovw.queries.select.varied.AT_ONCE", at_once)
    for count in (6, 32):
        select(place, tmp_path / "list.csv", joined=(), count=count)
        found = read_csv(tmp_path / "list.csv")
        assert len(found) == count
        assert {row["label"] for row in found} == set(CLASSES)
    assert len({(tmp_path / row["path"]).read_bytes() for row in found}) == 32


def test_shards_have_the_original_bytes_and_run_reads_them(place, files, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.queries.select.data_set.PART_IMAGES", 8)
    where = "keep AND size(flags) = 0 AND width < 57"
    out = tmp_path / "out"
    select(place, out, where, **{"as": "webdataset"})
    found = []
    for file in sorted(out.glob("*.tar")):
        with tarfile.open(file) as shard:
            found += [shard.extractfile(m).read() for m in shard if m.name.endswith(".png")]
    assert sorted(found) == sorted(files.values())
    assert file.name == "shard-000001.tar"
    assert counts(out) == {f"/{label}": 10 for label in CLASSES}


def test_class_folders_keep_the_archives_labels_and_split(tmp_path):
    content = {f"train/{path}": data for path, data in collection(4).items()}
    content |= {f"test/{path}": data for path, data in collection(1, seed=1).items()}
    write_tar(tmp_path / "images/all.tar", content)
    cli("index", images=tmp_path / "images", out=tmp_path / "index", config=TINY)
    out = tmp_path / "out"
    select(tmp_path, out, joined=(), **{"as": "folders"})

    def folders_by_content(files):
        return {data: path.rpartition("/")[0] for path, data in files.items()}

    assert folders_by_content(content) == folders_by_content(contents(out))
    train(out, tmp_path / "run")
    assert metrics(tmp_path / "run")["n_test"] == 3


@pytest.mark.parametrize("form", ["folders", "webdataset"])
@pytest.mark.parametrize("labels", [ODD_LABELS, (["a", "b"], ["a"], [])], ids=["odd", "tags"])
def test_no_label_or_name_leads_outside_collides_or_changes(tmp_path, form, labels):
    before = set(contents(labelled_oddly(tmp_path, labels)))
    out = tmp_path / "deep/out"
    select(tmp_path, out, joined=(), **{"as": form})
    assert all(path.startswith("deep/out/") for path in contents(tmp_path).keys() - before)
    assert len({path.casefold() for path in contents(out)}) == len(contents(out))
    assert counts(out) == counts(tmp_path / "images/list.jsonl")


@pytest.mark.parametrize("form", ["folders", "webdataset"])
def test_a_rerun_writes_what_is_lacking_and_removes_only_what_is_ours(place, tmp_path, form):
    out = tmp_path / "out"
    options = {"as": form}
    select(place, out, **options)
    whole = contents(out)
    before = snapshot(out)
    with opened_in(place / "images") as opened:
        select(place, out, **options)
    assert opened == set()
    assert [snapshot(out)[name] for name in whole] == [before[n] for n in whole]
    (out / min(whole)).unlink()
    select(place, out, **options)
    assert contents(out) == whole
    (out / "mine.txt").write_text("mine")
    select(place, out, "label = 'slant'", **options)
    select(place, tmp_path / "fresh", "label = 'slant'", **options)
    assert contents(out) == contents(tmp_path / "fresh") | {"mine.txt": b"mine"}
    assert not (out / "across").exists()
    edited = out / min(contents(tmp_path / "fresh"))
    edited.write_bytes(b"edited")
    status = 2 if form == "webdataset" else 0
    assert "edited" in select(place, out, "label = 'across'", expect=status, **options).stderr
    assert edited.read_bytes() == b"edited"


def test_other_files_an_archive_and_stale_answers_are_refused(place, tmp_path):
    for out, cause in (
        (write_folder(tmp_path, {"a.png": b""}), "holds other files"),
        (place / "images/new", "lies in"),
    ):
        assert cause in select(place, out, expect=2, **{"as": "folders"}).stderr
    copy = shutil.copytree(place, tmp_path / "copy")
    cli("index", images=copy / "images", out=copy / "index")
    for joined, command in ((["scored"], "predict"), (["found/duplicates"], "duplicates")):
        refusal = select(copy, tmp_path / "a.csv", None, joined, expect=2)
        assert f"run spark-bovw {command}" in refusal.stderr


@pytest.mark.parametrize("form", ["folders", "webdataset"])
def test_forget_erases_from_a_data_set_and_from_an_audit(tmp_path, form):
    gone = labelled_oddly(tmp_path) / "images/0/test 1.0.png"
    select(tmp_path, tmp_path / "out/set", joined=(), **{"as": form})
    cli("audit", "audit.tiny=0.1", index=tmp_path / "index", out=tmp_path / "out")
    (tmp_path / "gone.csv").write_text(f"path\n{gone}\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": tmp_path / "out"})
    assert not files_with(tmp_path / "out", ["0/test 1.0.png", "../../up"])
    assert not any(gone.read_bytes() in data for data in contents(tmp_path / "out").values())
    assert counts(tmp_path / "out/set") == {f"/{label}": 1 for label in ODD_LABELS[1:]}


@pytest.mark.parametrize("form", ["folders", "webdataset"])
def test_an_image_that_is_put_back_after_forget_is_written_again(tmp_path, form):
    images = write_folder(tmp_path / "in", {f"2024/{p}": d for p, d in collection(2).items()})
    cli(
        "index",
        "ingest.label_from=parent_folder",
        images=images,
        out=tmp_path / "index",
        config=TINY,
    )
    out = tmp_path / "set"
    select(tmp_path, out, joined=(), **{"as": form})
    before = contents(out)
    assert counts(out) == {f"/{name}": 2 for name in CLASSES}
    (tmp_path / "gone.csv").write_text("path\nin/2024/down/000.png\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": out})
    assert contents(out) != before
    select(tmp_path, out, joined=(), **{"as": form})
    assert contents(out) == before


def test_a_replaced_image_does_not_inherit_its_prediction(finished, tmp_path):
    files = collection(2)
    images = write_folder(tmp_path / "in", files)
    cli("predict", model=finished, images=images, out=tmp_path / "scored")
    write_folder(images, {"down/000.png": files["slant/000.png"]})
    cli("index", images=images, out=tmp_path / "index", config=TINY)
    said = select(tmp_path, tmp_path / "down.csv", "label = 'down'", ["scored"])
    assert "has no row for 1 images" in said.stderr
    assert list(located(tmp_path / "down.csv")) == [str(images / "down/001.png")]
    refused = select(tmp_path, tmp_path / "x.csv", "top_labels[0] = 'down'", ["scored"], expect=2)
    assert "count from 1" in refused.stderr

    cli("index", images=tmp_path / "down.csv", out=tmp_path / "two/index", config=TINY)
    select(tmp_path / "two", tmp_path / "down.csv", joined=(), expect=2)


def test_review_takes_the_same_condition(place, tmp_path):
    cli(
        "review",
        index=place / "index",
        where="topic = 1",
        out=tmp_path / "a.csv",
        **{"with": place / "found"},
    )
    topics = {row["location"]: row["topic"] for row in rows(place / "found/topics").values()}
    assert {topics[location] for location in located(tmp_path / "a.csv")} == {1}


def test_its_script_hides_no_standard_module_from_the_other_jobs():
    for job in ("select", "topics"):
        ended = subprocess.run(
            [sys.executable, ROOT / f"jobs/{job}.py", "--help"], capture_output=True, check=True
        )
        assert f"spark-bovw {job}".encode() in ended.stdout


def test_hugging_face_reads_each_form(place, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from datasets import load_dataset

    def read(source, form, builder):
        out = tmp_path / f"{source.name}-{form}"
        select(source, out, joined=(), **{"as": form})
        (split,) = load_dataset(builder, data_dir=str(out), cache_dir=tmp_path / "cache").values()
        name = getattr(split.features.get("label"), "int2str", str)
        return sorted(
            row["json"]["label"] if "json" in row else name(row["label"]) for row in split
        )

    odd = labelled_oddly(tmp_path / "odd")
    for form, builder in (("folders", "imagefolder"), ("webdataset", "webdataset")):
        assert read(place, form, builder) == sorted([*CLASSES * 10, *["down"] * 3])
        assert read(odd, form, builder) == sorted(ODD_LABELS)
