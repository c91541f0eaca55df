"""Updates and questions cost what changed, and survive whatever happens in between."""

import os
import shutil
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from spark_bovw import Index
from spark_bovw.index import encode
from spark_bovw.index.segments import VectorSegment, shares
from spark_bovw.queries import similar
from tests.support.commands import (
    TINY,
    attempt,
    cli,
    manifest,
    metrics,
    read_csv,
    rows,
    snapshot,
    summary,
    train,
    verdicts,
)
from tests.support.faults import Killed, failing_after, in_one_process
from tests.support.images import collection, label_of, write_folder, write_tar
from tests.support.watching import opened_in

pytestmark = pytest.mark.slow

NEW = collection(1, seed=1)


def index(archive, out, **options):
    cli("index", images=archive, out=out, **options)
    return summary(out)


@pytest.fixture
def indexed(files, tmp_path):
    archive = write_folder(tmp_path / "images/day1", files).parent
    index(archive, tmp_path / "index", config=TINY)
    return archive, tmp_path / "index"


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr("spark_bovw.engine.files.PART_ROWS", 16)
    monkeypatch.setattr("spark_bovw.ledger.changes.ALWAYS_MERGED", 0)


def found_in(out):
    return {name for name, _ in Index.load(out).similar([NEW["down/000.png"]], 1000)[0]}


@pytest.fixture(scope="module", params=["index", "predict"])
def job(request, model, files, tmp_path_factory):
    """A command that has been run on a whole archive. `run` runs it again, with other options."""
    folder = tmp_path_factory.mktemp(request.param)
    archive = write_folder(folder / "images/day1", files).parent
    out = folder / "out"
    table = out / ("images" if request.param == "index" else "predictions")
    usual = {"images": archive, "out": out}
    usual |= {"config": TINY} if request.param == "index" else {"model": model}

    def run(**options):
        return cli(request.param, **usual | options)

    run()
    return SimpleNamespace(run=run, archive=archive, out=out, table=table, first=set(rows(table)))


@pytest.fixture(scope="module")
def addition(job):
    """An update with --only, after the archive has gained four parts and lost a folder."""
    for night in ("day", "day2", "day20"):
        write_folder(job.archive / night, NEW)
    write_tar(job.archive / "day3.tar", NEW)
    shutil.rmtree(job.archive / "day1/down")
    with opened_in(job.archive, folders=True) as listed:
        job.run(only=["./day2/", f"{job.archive}/day3.tar", "day\\down", "day2/down"])
    return SimpleNamespace(listed=listed, names=set(rows(job.table)), summary=summary(job.out))


@pytest.fixture(scope="module")
def removal(job, addition):
    """A later update with --only, of two parts that have gone and one that never was there."""
    (job.archive / "day3.tar").unlink()
    outcome = job.run(only=["day1/down", "day3.tar", "day4"])
    return SimpleNamespace(said=outcome.stderr, summary=summary(job.out))


def test_only_lists_that_part_and_leaves_the_rest(job, addition):
    assert {name.partition("/")[0] for name in addition.listed} == {"day", "day2"}
    added = {f"{start}{name}" for name in NEW for start in ("day2/", "day3.tar!")}
    assert addition.names == job.first | added | {"day/down/000.png"}
    assert addition.summary["dropped"] == 0
    assert addition.summary["images"]["accepted"] == 37


def test_only_drops_a_part_that_has_gone_and_says_so(job, removal):
    assert f"warning: there is nothing at {job.archive}/day4" in removal.said
    assert "their images are dropped: day1/down, day3.tar" in removal.said
    assert removal.summary["dropped"] == 13


def test_a_wrong_only_is_refused_and_costs_no_row(job, removal):
    for typed, cause in (("day9", "nothing at"), ("../a", "leads outside"), (" ", "is empty")):
        assert cause in job.run(only=typed, expect=2).stderr
    another_archive = job.run(images=job.archive / "day2", only="down", expect=2)
    assert "once without --only" in another_archive.stderr
    assert len(rows(job.table)) == 24


def test_the_tables_are_finished_after_a_job_that_dropped_a_folder_and_stopped(indexed):
    archive, out = indexed
    shutil.rmtree(archive / "day1/down")
    with patch("spark_bovw.index.job.publish", side_effect=SystemExit(1)):
        cli("index", images=archive, out=out, only="day1/down", expect=1)
    cli("index", images=archive, out=out, only="day1/down", expect=2)
    assert len(rows(out / "images")) == 20


def test_only_takes_part_of_a_manifest_and_of_an_index(indexed, tmp_path):
    archive, out = indexed
    names = [str(file.relative_to(archive)) for file in sorted(archive.glob("*/*/*"))]
    (archive / "all.csv").write_text("\n".join(["path", *names]))
    index(archive / "all.csv", tmp_path / "part", only="day1/down", config=TINY)
    assert rows(tmp_path / "part/images").keys() == {name for name in names if "down" in name}
    train(archive, tmp_path / "run", index=out)
    options = {"model": tmp_path / "run", "index": out, "out": tmp_path / "scored"}
    for only, scored in (("day1/down", 10), (None, 20), ("day1", 0), (None, 0)):
        cli("predict", only=only, **options)
        assert summary(tmp_path / "scored")["scored"] == scored
    assert "nothing at" in cli("predict", only="day9", expect=2, **options).stderr


def test_a_folder_that_was_away_is_named_and_not_described_again(indexed, tmp_path):
    archive, out = indexed
    vectors = rows(out / "vectors")
    write_folder(archive / "day2", NEW)
    index(archive, out)
    (archive / "day1").rename(tmp_path / "away")
    (archive / "day1").mkdir()
    warning = cli("index", images=archive, out=out).stderr
    assert "their images are dropped: day1. Their encodings are kept for 30 days" in warning
    assert found_in(out) == {f"day2/{name}" for name in NEW}
    (tmp_path / "away").rename(archive / "day1")
    assert index(archive, out)["described"] == 0
    assert rows(out / "vectors").items() >= vectors.items()


def test_an_archive_and_its_index_can_be_copied_elsewhere(indexed, model, tmp_path):
    archive, out = indexed
    write_tar(archive / "more.tar", NEW)
    index(archive, out)
    cli("predict", model=model, images=archive, out=tmp_path / "scored")
    new_archive = shutil.copytree(archive, tmp_path / "copy/images", copy_function=shutil.copy)
    new_index = shutil.copytree(out, tmp_path / "copy/index", copy_function=shutil.copy)
    shutil.rmtree(archive)
    parts = snapshot(new_index / "vectors")
    assert {"described": 0, "dropped": 0}.items() <= index(new_archive, new_index).items()
    assert snapshot(new_index / "vectors") == parts
    located = {name: row["location"] for name, row in rows(new_index / "images").items()}
    assert located == {name: f"{new_archive}/{name}" for name in rows(out / "images")}
    cli("predict", model=model, images=new_archive, out=tmp_path / "scored")
    assert summary(tmp_path / "scored")["scored"] == 0


def test_a_file_replaced_with_the_same_size_and_time_is_noticed(files, model, tmp_path):
    archive = write_folder(tmp_path / "images", {n: d.ljust(9000, b"\0") for n, d in files.items()})
    file = archive / "down/000.png"
    jobs = {"index": {"config": TINY}, "predict": {"model": model}, "run": {"config": TINY}}

    def update():
        for command, options in jobs.items():
            cli(command, images=archive, out=tmp_path / command, **options)

    update()
    before = file.stat()
    file.write_bytes(NEW["slant/000.png"].ljust(9000, b"\0"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    (archive / "down/001.png").chmod(0o600)
    update()
    assert summary(tmp_path / "index")["described"] == 1
    assert summary(tmp_path / "predict")["scored"] == 1
    assert metrics(tmp_path / "run")["described"] == 1
    assert rows(tmp_path / "predict/predictions")["down/000.png"]["label"] == "slant"


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_questions_work_wherever_an_update_stops(indexed, disk_is_full):
    archive, out = indexed
    before = found_in(out)
    seen = []
    write_folder(archive / "day2", NEW)
    shutil.rmtree(archive / "day1/down")
    after = {name for name in before if "down" not in name} | {f"day2/{name}" for name in NEW}

    def update_stops_after(changes):
        try:
            with failing_after(changes, out, disk_is_full=disk_is_full):
                outcome = attempt("index", images=archive, out=out)
        except Killed:
            return True
        return disk_is_full and outcome.status == 1

    for changes in range(0, 100, 2):
        if not update_stops_after(changes):
            break
        seen.append(found_in(out))
        if (out / "images/_SUCCESS").exists():
            assert set(rows(out / "images")) in (before, after)
    assert set(map(frozenset, seen)) == {frozenset(before), frozenset(after)}
    assert rows(out / "images").keys() == rows(out / "vectors").keys() == after


@pytest.mark.parametrize("count", [1, 50])
def test_an_update_that_is_overtaken_loses_nothing(indexed, count):
    archive, out = indexed
    write_folder(archive / "slow", collection(count, seed=2))
    write_folder(archive / "quick", NEW)
    add_vectors = encode.add_vectors
    others = ["quick"]

    def overtaken(*arguments):
        if others:
            index(archive, out, only=others.pop())
        add_vectors(*arguments)

    with patch.object(encode, "add_vectors", overtaken):
        described = index(archive, out, only="slow")["described"]
    assert described == (0 if count > 1 else 3)  # A small chunk's copy is the job's own.
    assert len(found_in(out)) == len(rows(out / "vectors")) == 33 + 3 * count


def test_a_question_outlasts_updates_that_remove_its_snapshot(indexed, tmp_path):
    archive, out = indexed
    most_similar = similar.most_similar
    nights = ["day2", "day3"]

    def delayed(*arguments):
        while nights:
            index(write_folder(archive / nights.pop(), NEW).parent, out)
        return most_similar(*arguments)

    with patch.object(similar, "most_similar", delayed):
        cli(
            "similar",
            index=out,
            image=archive / "day1/down/000.png",
            top=99,
            out=tmp_path / "a.csv",
        )
    assert len(read_csv(tmp_path / "a.csv")) == 36


def test_many_small_updates_leave_few_files_and_borrowers_whole(indexed, tmp_path):
    archive, out = indexed
    counts = []
    train(archive, tmp_path / "run", index=out)
    with in_one_process():
        for night, data in enumerate(collection(6, seed=4).values()):
            write_folder(archive, {"day2/latest.png": data, f"day2/{night}.png": data + b"!"})
            (archive / f"day2/{night - 1}.png").unlink(missing_ok=True)
            index(archive, out, only="day2")
            counts.append(len(snapshot(out)))
    assert max(counts[9:]) <= max(counts[:9])
    assert len(found_in(tmp_path / "run")) == 30


def test_damaged_encodings_are_repaired_by_a_whole_update(indexed, monkeypatch):
    monkeypatch.setattr("spark_bovw.ledger.changes.to_merge", lambda _: [])
    archive, out = indexed
    write_folder(archive / "day2", collection(50, seed=2))
    index(archive, out)
    vectors = rows(out / "vectors")
    damaged = sorted(out.glob("_index/encodings/*/0*.parquet"))
    damaged[0].unlink()
    damaged[1].write_bytes(b"cut short")
    index(write_folder(archive / "day3", NEW).parent, out, only="day3")
    shutil.rmtree(archive / "day3")
    assert index(archive, out)["described"] == 150
    shutil.rmtree(out / "vectors")
    assert index(archive, out)["described"] == 0
    assert rows(out / "vectors") == vectors


@pytest.mark.usefixtures("small_segments")
def test_predict_reads_only_the_segments_of_an_index_that_changed(indexed, tmp_path):
    archive, out = indexed
    scored = tmp_path / "scored"
    index(write_folder(archive / "day2", collection(20, seed=2)).parent, out)
    train(archive / "day1", tmp_path / "run", index=out)
    cli("predict", model=tmp_path / "run", index=out, out=scored)
    old = {file.name for file in out.glob("_index/ledger/*.parquet")}
    write_folder(archive / "day3", NEW)
    (archive / "day1/down/000.png").unlink()
    index(archive, out)
    with opened_in(out / "_index/ledger") as opened:
        cli("predict", model=tmp_path / "run", index=out, out=scored)
    assert len(old) > 3
    assert opened.isdisjoint(old)
    assert summary(scored)["scored"] == 3
    assert summary(scored)["dropped"] == 1
    cli("predict", model=tmp_path / "run", index=out, out=tmp_path / "fresh")
    assert verdicts(scored / "predictions") == verdicts(tmp_path / "fresh/predictions")
    assert summary(scored)["labels"] == summary(tmp_path / "fresh")["labels"]


@pytest.mark.parametrize("place", ["2023/{}.png", "{}.png", "shard.tar!{}.png"])
def test_a_round_of_labelling_lists_nothing_and_reuses_its_kernels(place, tmp_path):
    named = {place.format(n): item for n, item in enumerate(collection(12).items())}
    archive = tmp_path / "images"
    out = tmp_path / "index"
    run = tmp_path / "run"
    if "!" in place:
        write_tar(archive / "shard.tar", {n.partition("!")[2]: d for n, (_, d) in named.items()})
    else:
        write_folder(archive, {name: data for name, (_, data) in named.items()})
    write_folder(archive / "2024", {"other.png": NEW["down/000.png"]})
    index(archive, out, config=TINY)
    lines = [f"images/{name},{label_of(path)}" for name, (path, _) in named.items()]
    options = {"index": out, "labels": tmp_path / "labels.csv"}
    for some in (lines[::2], lines[::2] + lines[1:6:2]):
        options["labels"].write_text("\n".join(["path,label", *some]))
        with (
            opened_in(archive) as opened,
            opened_in(archive, folders=True) as listed,
            patch("spark_bovw.train.results.write_report"),
        ):
            train(archive, run, "split.test_fraction=0", **options)
        assert not opened | listed
    assert metrics(run)["n_train"] == 21
    assert metrics(run)["unlabelled"] == 16
    assert manifest(run, "kernels")["pairs"] == 21**2 - 18**2
    assert len(found_in(run)) == 37
    train(archive, tmp_path / "fresh", "split.test_fraction=0", **options)
    assert metrics(run)["model_id"] == metrics(tmp_path / "fresh")["model_id"]


@pytest.mark.parametrize("own", [("down/a.png", "slant/b.png"), ("a.png", "a.cls")])
def test_an_archive_that_gives_labels_itself_is_still_listed(own, files, tmp_path):
    loose = {name.replace("/", "-"): data for name, data in files.items()}
    more = {
        name: b"down" if name.endswith(".cls") else NEW["down/000.png"] + name.encode()
        for name in own
    }
    archive = write_folder(tmp_path / "images", loose | more)
    index(archive, tmp_path / "index", config=TINY)
    lines = (f"{name},{name.partition('-')[0]}" for name in loose)
    (tmp_path / "a.csv").write_text("\n".join(["path,label", *lines]))
    options = {"index": tmp_path / "index", "labels": tmp_path / "a.csv", "command": "ingest"}
    train(archive, tmp_path / "run", **options)
    labelled = rows(tmp_path / "run/inventory.parquet")
    assert all(labelled[name]["label"] for name in own if name.endswith(".png"))


@pytest.mark.parametrize(("only", "is_listed"), [("day1", True), (["day1", "day2"], False)])
def test_an_index_of_parts_stands_in_only_if_it_has_every_folder(only, is_listed, files, tmp_path):
    archive = write_folder(tmp_path / "images/day1", files).parent
    index(write_folder(archive / "day2", NEW).parent, tmp_path / "index", only=only, config=TINY)
    lines = (f"day1/{name},kind {label_of(name)}" for name in files)
    (tmp_path / "a.csv").write_text("\n".join(["path,label", *lines]))
    options = {"index": tmp_path / "index", "labels": tmp_path / "a.csv", "command": "ingest"}
    train(archive, tmp_path / "run", **options)
    assert len(rows(tmp_path / "run/inventory.parquet")) == (33 if is_listed else 30)


def test_every_image_has_the_same_chance_in_a_sample():
    sizes = [50_000] * 40 + [3, 20, 1000] * 40
    segments = [VectorSegment(n, rows, "", None, None, None) for n, rows in enumerate(sizes)]
    drawn = Counter()
    trials = 1000
    for seed in range(trials):
        for segment, runs in shares(segments, 10_000, seed):
            drawn[segment.rows] += np.minimum(16, segment.rows - 16 * runs).sum()
    chances = {rows: drawn[rows] / (40 * rows * trials) for rows in sizes}
    assert chances == pytest.approx(dict.fromkeys(sizes, 10_000 / sum(sizes)), rel=0.15)


@pytest.mark.usefixtures("small_segments")
def test_review_draws_from_every_part_of_an_index(tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.queries.review.picks._POOL", 40)
    monkeypatch.setattr("spark_bovw.index.segments._RUN", 2)
    files = collection(30)
    picked = set()
    index(write_folder(tmp_path / "images", files), tmp_path / "index", config=TINY)
    for seed in range(14):
        cli("review", f"seed={seed}", index=tmp_path / "index", out=tmp_path / "a.csv")
        picked |= {row["path"].removeprefix("images/") for row in read_csv(tmp_path / "a.csv")}
    assert picked == files.keys()
