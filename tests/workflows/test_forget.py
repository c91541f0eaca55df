import re
import shlex
import shutil
from types import SimpleNamespace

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

PRIVATE = [f"down/privé <{n}>.png" for n in range(6)]


def forget(table, *folders, paths, **options):
    table.write_text("\n".join(["path", *map(str, paths)]), "utf-8")
    return cli("forget", images=table, **{"from": list(folders)}, **options)


def support_vectors(folder):
    return len(Model.load(folder)._predictor.classifier.dual.labels)


def write_every_output(archive, out, example):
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
        cli("similar", index=index, image=example, out=out / name)
    cli("review", index=index, out=out / "review.html")
    (out / "mine.csv").write_text(f"path,note\n{example},mine\n", "utf-8")


@pytest.fixture(scope="module")
def project(files, tmp_path_factory):
    """An archive with private images, and every kind of output. Three of them are since deleted."""
    folder = tmp_path_factory.mktemp("project")
    archive = folder / "images"
    out = folder / "out"
    private = {name: files[f"down/00{n}.png"] for n, name in enumerate(PRIVATE)}
    others = {name: data for name, data in files.items() if data not in private.values()}
    odd = {"down/secret-bad.png": b"", "slant/twin.png": files["down/000.png"]}
    write_folder(archive, others | private | odd)
    member = collection(1, seed=1)["down/000.png"]
    write_tar(archive / "s.tar", {"down/secret-member.png": member})
    write_every_output(archive, out, example=archive / PRIVATE[0])

    hashes = {hash_of(data) for data in (*private.values(), member)}
    traces = ["priv", "secret-", "twin.png", *hashes, *stored_values(out, hashes)]
    assert len(files_with(out, traces)) > 50

    for name in PRIVATE[:3]:
        (archive / name).unlink()
    cli("index", images=archive, out=out / "index")
    return SimpleNamespace(folder=folder, archive=archive, out=out, others=others, traces=traces)


@pytest.fixture(scope="module")
def erasure(project):
    """Forgets the private images. Gives what `forget` said, and the archive before and after."""
    paths = [f"images/{name}" for name in PRIVATE]
    paths += ["down/secret-bad.png", "s.tar!down/secret-member.png", "typo.png"]
    before = snapshot(project.archive)
    said = forget(project.folder / "gone.csv", project.out, paths=paths).stderr
    return SimpleNamespace(said=said, before=before, after=snapshot(project.archive))


def test_nothing_of_the_images_is_left_in_any_output(project, erasure):
    assert files_with(project.out, project.traces) == ["mine.csv"]


def test_the_archive_is_not_touched(erasure):
    assert erasure.after == erasure.before


def test_a_users_own_file_that_names_an_image_is_pointed_out(erasure):
    assert "mine.csv names some of the images, but is your own file" in erasure.said


def test_a_copy_under_another_name_is_erased_and_named(project, erasure):
    assert f"erased too: {project.archive}/slant/twin.png" in erasure.said


def test_a_path_that_matches_nothing_is_named_once(erasure):
    assert "nothing was found for these paths" in erasure.said
    assert erasure.said.count("typo.png") == 1


def test_the_models_that_hold_the_images_are_named(project, erasure):
    assert f"the model in {project.out}/run holds" in erasure.said
    assert f"the model in {project.out}/published/models/" in erasure.said
    assert "forget cannot erase" in erasure.said


@pytest.mark.parametrize(
    "table", ["index/images", "index/vectors", "scored/predictions", "found/topics"]
)
def test_a_table_keeps_the_other_images(project, erasure, table):
    assert rows(project.out / table).keys() == project.others.keys()
    assert (project.out / table / "_SUCCESS").exists()


def test_an_export_and_a_summary_count_the_other_images(project, erasure):
    assert len(read_csv(project.out / "all.csv")) == len(project.others)
    assert summary(project.out / "scored")["images"]["listed"] == len(project.others)


def test_a_run_on_the_index_still_finds_the_other_images(project, erasure):
    (found,) = Index.load(project.out / "borrowed").similar([project.archive / "down/009.png"], 99)
    assert len(found) == 24


def test_a_run_still_has_a_report(project, erasure):
    assert (project.out / "run/report.html").exists()


@pytest.fixture(scope="module")
def retraining(project, erasure):
    """Deletes the images, and runs the printed commands. Gives the earlier test images."""
    for name in [*PRIVATE[3:], "down/secret-bad.png", "slant/twin.png", "s.tar"]:
        (project.archive / name).unlink()
    tested = rows(project.out / "run/test_predictions.parquet").keys()
    for command in re.findall("without them: (.+)", erasure.said):
        main(shlex.split(command)[1:])
    return SimpleNamespace(tested_before=tested)


def test_the_printed_commands_train_again_without_the_images(project, retraining):
    assert metrics(project.out / "run")["images"]["listed"] == 24
    assert metrics(project.out / "borrowed")["images"]["listed"] == 24
    assert rows(project.out / "run/test_predictions.parquet").keys() >= retraining.tested_before


def test_later_jobs_describe_nothing_and_bring_nothing_back(project, retraining):
    index = project.out / "index"
    cli("index", images=project.archive, out=index)
    cli("duplicates", index=index, out=project.out / "found")
    assert summary(index)["described"] == 0
    assert files_with(project.out, project.traces) == ["mine.csv"]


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
    ambiguous = forget(tmp_path / "c.csv", out, paths=["2.png"], expect=2)
    assert "write its whole path" in ambiguous.stderr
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
