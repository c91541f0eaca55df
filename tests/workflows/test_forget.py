import shlex
import shutil

import pytest

from spark_bovw import Index, Model
from spark_bovw.cli import main
from tests.support.commands import (
    ROOT,
    TINY,
    cli,
    metrics,
    read_csv,
    rows,
    snapshot,
    summary,
    train,
)
from tests.support.images import collection, write_folder, write_tar
from tests.support.traces import files_with, hash_of, stored_values


def forget(table, *folders, paths, **options):
    table.write_text("\n".join(["path", *map(str, paths)]), "utf-8")
    return cli("forget", images=table, **{"from": list(folders)}, **options)


def support_vectors(folder):
    return len(Model.load(folder)._predictor.classifier.dual.labels)


def test_nothing_of_the_images_is_left_in_any_output(files, tmp_path):
    archive = tmp_path / "images"
    out = tmp_path / "out"
    gone = {f"down/privé <{n}>.png": files[f"down/00{n}.png"] for n in range(6)}
    others = {name: data for name, data in files.items() if data not in gone.values()}
    write_folder(
        archive,
        others | gone | {"down/secret-bad.png": b"", "slant/twin.png": files["down/000.png"]},
    )
    member = collection(1, seed=1)["down/000.png"]
    write_tar(archive / "s.tar", {"down/secret-member.png": member})
    first = archive / next(iter(gone))
    index = out / "index"
    cli("index", "extract.keep=all", images=archive, out=index, config=TINY)
    train(archive, out / "run", "split.test_fraction=0.4")
    train(archive, out / "borrowed", "split.test_fraction=0.4", index=index)
    cli("predict", model=out / "run", images=archive, out=out / "scored")
    cli("evaluate", model=out / "run", images=archive, out=out / "evaluated")
    cli("publish", model=out / "run", to=out / "published")
    cli("duplicates", index=index, out=out / "found")
    cli("topics", index=index, out=out / "found", count=2)
    cli("export", predictions=out / "scored", out=out / "all.csv")
    for name in ("like.csv", "like.html"):
        cli("similar", index=index, image=first, out=out / name)
    cli("review", index=index, out=out / "review.html")
    (out / "mine.csv").write_text(f"path,note\n{first},mine\n", "utf-8")
    hashes = {hash_of(data) for data in (*gone.values(), member)}
    traces = ["priv", "secret-", "twin.png", *hashes, *stored_values(out, hashes)]
    assert len(files_with(out, traces)) > 50
    for name in list(gone)[:3]:
        (archive / name).unlink()
    cli("index", images=archive, out=index)

    paths = [
        *(f"images/{name}" for name in gone),
        "down/secret-bad.png",
        "s.tar!down/secret-member.png",
    ]
    before = snapshot(archive)
    said = forget(tmp_path / "gone.csv", out, paths=[*paths, "typo.png"]).stderr
    assert files_with(out, traces) == ["mine.csv"]
    assert snapshot(archive) == before
    assert "mine.csv names some of the images, but is your own file" in said
    assert f"erased too: {archive}/slant/twin.png" in said
    assert "nothing was found for these paths" in said
    assert said.count("typo.png") == 1
    assert f"the model in {out}/run holds" in said
    assert f"the model in {out}/published/models/" in said
    assert "forget cannot erase" in said

    for table in ("index/images", "index/vectors", "scored/predictions", "found/topics"):
        assert rows(out / table).keys() == others.keys()
        assert (out / table / "_SUCCESS").exists()
    assert (
        len(read_csv(out / "all.csv")) == summary(out / "scored")["images"]["listed"] == len(others)
    )
    assert len(Index.load(out / "borrowed").similar([first.with_name("009.png")], 99)[0]) == 24
    assert (out / "run/report.html").exists()

    for name in [*list(gone)[3:], "down/secret-bad.png", "slant/twin.png", "s.tar"]:
        (archive / name).unlink()
    tested = rows(out / "run/test_predictions.parquet").keys()
    for command in (line.partition("without them: ")[2] for line in said.splitlines()):
        main(shlex.split(command)[1:]) if command else None
    assert (
        metrics(out / "run")["images"]["listed"]
        == metrics(out / "borrowed")["images"]["listed"]
        == 24
    )
    assert rows(out / "run/test_predictions.parquet").keys() >= tested
    cli("index", images=archive, out=index)
    cli("duplicates", index=index, out=out / "found")
    assert summary(index)["described"] == 0
    assert files_with(out, traces) == ["mine.csv"]


@pytest.mark.every_engine
def test_no_other_picture_is_erased(files, tmp_path):
    """Not one of the same name in another archive, nor one that has had its name, or has it now."""
    pictures = list(files.values())
    out = tmp_path / "out"
    for number, name in enumerate("ab"):
        write_folder(tmp_path / name, {f"{n}.png": pictures[10 * number + n] for n in range(5)})
        cli("index", images=tmp_path / name, out=out / name, config=TINY)
    (tmp_path / "a/0.png").rename(tmp_path / "a/renamed.png")
    write_folder(tmp_path / "a", {"0.png": pictures[1], "1.png": pictures[20]})
    cli("index", images=tmp_path / "a", out=out / "a")
    before = {name: rows(out / name / "vectors") for name in "ab"}
    mine = write_folder(out / "a/images", {"notes.json": b"{", "mine.parquet": b"x"})
    assert (
        "write its whole path" in forget(tmp_path / "c.csv", out, paths=["2.png"], expect=2).stderr
    )
    (tmp_path / "a/0.png").unlink()
    said = forget(tmp_path / "c.csv", out, paths=["a/0.png", "b/3.png"]).stderr
    assert f"name them too if they must go: {tmp_path}/a/1.png, {tmp_path}/a/renamed.png" in said
    assert (mine / "notes.json").read_bytes() == b"{"
    del before["a"]["0.png"], before["b"]["3.png"]
    assert {name: rows(out / name / "vectors") for name in "ab"} == before


def test_pages_are_erased_with_no_index_to_name_their_images(archive, finished, tmp_path):
    examples = [archive / "down/000.png", archive / "down/001.png"]
    for name in ("like.csv", "like.html"):
        cli("similar", index=finished, image=examples, out=tmp_path / "pages" / name)
    cli("review", index=finished, out=tmp_path / "pages/review.html")
    forget(tmp_path / "a.csv", tmp_path / "pages", paths=examples[:1])
    assert files_with(tmp_path / "pages", ["down/000.png"]) == []
    assert read_csv(tmp_path / "pages/like.csv")


def test_only_a_model_that_holds_an_image_says_so(archive, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    tested = next(iter(rows(run / "test_predictions.parquet")))
    assert "support vector" not in forget(tmp_path / "a.csv", run, paths=[archive / tested]).stderr
    said = forget(tmp_path / "a.csv", run / "model", paths=archive.glob("*/*")).stderr
    assert f"holds {support_vectors(run)} of the images as support vectors" in said


@pytest.mark.parametrize("number", [1, 2])
def test_outputs_of_earlier_formats_forget_too(number, tmp_path):
    stored = shutil.copytree(ROOT / f"tests/fixtures/format-{number}/more", tmp_path / "stored")
    archive = shutil.move(stored / "archive", tmp_path / "archive")
    (stored / "ml-results.json").unlink()
    traces = ["down/000.png", hash_of((archive / "down/000.png").read_bytes())]
    assert len(files_with(stored, traces)) > 5
    forget(tmp_path / "a.csv", stored, paths=["down/000.png"])
    assert set(files_with(stored, traces)) <= {"scored.csv", "tested.csv"}  # They have no receipts.


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("none", "is not a folder"),
        ("empty", "holds nothing"),
        ("run/stages", "only part of an output"),
    ],
)
def test_a_wrong_folder_is_refused_before_anything_is_erased(
    folder, cause, archive, finished, tmp_path
):
    run = shutil.copytree(finished, tmp_path / "run")
    before = snapshot(run)
    (tmp_path / "empty").mkdir()
    paths = [archive / "down/000.png"]
    assert cause in forget(tmp_path / "a.csv", run, tmp_path / folder, paths=paths, expect=2).stderr
    assert snapshot(run) == before
