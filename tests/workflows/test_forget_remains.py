"""`forget` erases, or says that it did not."""

import shutil
import uuid

import cv2
import numpy as np
import pytest

from tests.support.commands import TINY, cli, read_csv, rows, train
from tests.support.faults import in_one_process
from tests.support.images import write_folder
from tests.support.traces import files_with, hash_of

GONE = "down/000.png"


def forget(project, *paths, folder=None, **options):
    table = project / "takedown.csv"
    table.write_text("\n".join(["path", *map(str, paths)]), "utf-8")
    try:
        return cli("forget", images=table, **{"from": folder or project}, **options).stderr
    finally:
        table.unlink()


@pytest.fixture(scope="module", autouse=True)
def one_process():
    with in_one_process():
        yield


@pytest.fixture(scope="module")
def built(files, finished, tmp_path_factory):
    """A project whose outputs record a place from which it has since been moved."""
    project = tmp_path_factory.mktemp("built") / "project"
    photos = write_folder(project / "photos", files | {"slant/replica.png": files[GONE]})
    cli("index", images=photos, out=project / "index", config=TINY)
    cli("predict", model=finished, images=photos, out=project / "scored")
    cli("export", predictions=project / "scored", out=project / "all.csv")
    for form in ("folders", "webdataset"):
        cli("select", index=project / "index", out=project / form, **{"as": form})
    return project.rename(project.with_name("moved"))


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project")


def left_in(folder, files):
    found = files_with(folder, [GONE, "replica", hash_of(files[GONE]), files[GONE]])
    return [name for name in found if not name.startswith("photos/")]


@pytest.mark.parametrize(
    ("typed", "is_deleted"), [(GONE, False), (f"photos/{GONE}", False), (f"photos/{GONE}", True)]
)
def test_a_project_that_has_moved_is_erased(typed, is_deleted, project, files):
    if is_deleted:
        (project / "photos" / GONE).unlink()
    forget(project, typed)
    assert left_in(project, files) == []
    assert len(read_csv(project / "all.csv")) == len(files) - 1


def test_a_path_in_a_renamed_archive_is_not_guessed_at(project, files):
    (project / "photos").rename(project / "pictures")
    (project / "pictures" / GONE).unlink()
    said = forget(project, f"pictures/{GONE}", expect=1)
    assert f"may have been {rows(project / 'index/images')[GONE]['location']}" in said


def test_another_archives_row_of_the_same_id_stays(project, files, finished):
    other = write_folder(project / "other", {GONE: files["down/001.png"]})
    cli("predict", model=finished, images=other, out=project / "theirs")
    cli("export", predictions=project / "theirs", out=project / "theirs.csv")
    forget(project, f"photos/{GONE}")
    assert len(read_csv(project / "theirs.csv")) == 1


def test_what_killed_writers_left_is_removed(project, files):
    folders = (".", "folders/down", "webdataset", "new")
    write_folder(project, {f"{each}/.{uuid.uuid4().hex}.partial": files[GONE] for each in folders})
    write_folder(project, {"new/_bovw_temporary/a/b": GONE.encode()})
    forget(project, GONE)
    assert left_in(project, files) == []


def test_outputs_behind_links_and_in_hidden_folders_are_erased(project, files, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    cli("index", images=project / "photos", out=project / "index")
    example = project / "photos" / GONE
    cli("similar", index=project / "index", image=example, out=disk / "like.html")
    (project / "like.html").symlink_to(disk / "like.html")
    (project / "folders").rename(disk / "copies")
    (project / "folders").symlink_to(disk / "copies")
    (project / "scored").rename(project / ".old")
    (project / "up").symlink_to(tmp_path)
    (disk / "copies/back").symlink_to(project)
    forget(project, GONE)
    assert left_in(tmp_path / "disk", files) == left_in(project, files) == []


def test_a_link_to_part_of_an_output_names_the_whole(project, tmp_path):
    scored = (project / "scored").rename(tmp_path / "scored")
    (project / "latest").symlink_to(scored / "predictions")
    assert f"only part of {scored}" in forget(project, GONE, expect=1)


def test_a_link_to_a_disk_that_is_not_there_is_named(project, tmp_path):
    (project / "archived").symlink_to(tmp_path / "unmounted/index")
    assert f"{project / 'archived'} is a broken link" in forget(project, GONE)


def cut_a_summary(project):
    (project / "scored/summary.json").write_text(f'{{"format": 3, "examples": ["{GONE}", ')
    return project / "scored/summary.json"


def copy_a_part(project):
    return shutil.copy(next(project.glob("scored/predictions/part-*")), project / "copy.parquet")


def copy_of(project, files):
    return next(f for f in project.glob("folders/down/*") if f.read_bytes() == files[GONE])


def edit_a_shard(project):
    shard = next(project.glob("webdataset/*.tar"))
    shard.write_bytes(shard.read_bytes() + bytes(512))
    return shard


@pytest.mark.parametrize("change", [cut_a_summary, copy_a_part, edit_a_shard])
def test_what_is_left_is_named_and_fails_the_job(change, project, files):
    file = change(project)
    assert f"{file} still holds" in forget(project, GONE, expect=1)
    assert left_in(project, files) == [str(file.relative_to(project))]


def test_a_copy_that_was_filed_elsewhere_fails_the_job_until_it_is_deleted(project, files):
    copy = copy_of(project, files)
    copy = copy.rename(project / "folders/across" / copy.name)
    for _ in range(2):
        assert f"{copy} still holds" in forget(project, GONE, expect=1)
    copy.unlink()
    forget(project, GONE)


def test_a_copy_behind_a_link_is_named(project, files, tmp_path):
    copy = copy_of(project, files)
    copy.rename(tmp_path / "cached")
    copy.symlink_to(tmp_path / "cached")
    assert f"{tmp_path / 'cached'} still holds" in forget(project, GONE, expect=1)


def test_a_cut_file_of_encodings_is_not_passed_over(project, files):
    for file in project.glob("index/_index/encodings/*/**/*.parquet"):
        file.write_bytes(file.read_bytes()[:-8])
    forget(project, GONE)
    assert not any(project.glob("index/_index/encodings/*/**/*.parquet"))


def test_pages_are_removed_whatever_a_name_holds(files, tmp_path):
    names = ["a = b.png", 'say "no", <b>&amp;.png', "it's\\é; x.png", f"{'long ' * 40}.png"]
    named = dict(zip(names, files.values(), strict=False))
    photos = write_folder(tmp_path / "photos", named | {"other.png": files["slant/000.png"]})
    cli("index", images=photos, out=tmp_path / "index", config=TINY)
    pages = tmp_path / "pages"
    cli("similar", index=tmp_path / "index", image=photos / "other.png", out=pages / "like.html")
    cli("review", index=tmp_path / "index", out=pages / "review.html")
    for number, name in enumerate(names):
        copy = shutil.copytree(pages, tmp_path / str(number))
        quoted = name.replace('"', '""')
        forget(tmp_path, f'"photos/{quoted}"', folder=copy)
        assert list(copy.glob("*.html")) == [], name
    forget(tmp_path, "photos/her.png", folder=pages)
    assert len(list(pages.glob("*.html"))) == 2


def test_a_runs_copies_of_its_label_tables_are_erased(files, tmp_path):
    photos = write_folder(tmp_path / "photos", files)
    run = tmp_path / "run"
    tables = {"one.csv": [GONE], "two.csv": [GONE, "down/001.png"]}
    for name, paths in tables.items():
        lines = (f"photos/{path},across\n" for path in paths)
        (tmp_path / name).write_text("".join(["path,label\n", *lines]))
    train(photos, run, labels=[tmp_path / name for name in tables])
    forget(tmp_path, GONE, folder=run)
    assert left_in(run, files) == []
    assert [len(read_csv(copy)) for copy in run.glob("kept_labels/*.csv")] == [1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_run_can_lose_all_its_images(archive, files, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    forget(tmp_path, *(archive / name for name in files), folder=run)
    assert files_with(run, [*files, *map(hash_of, files.values())]) == []


def test_resized_copies_are_named(files, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
    large = cv2.resize(noise, (256, 256), interpolation=cv2.INTER_CUBIC)
    small = cv2.resize(large, (192, 192), interpolation=cv2.INTER_AREA)
    pair = {"large.png": large, "small.png": small}
    encoded = {name: cv2.imencode(".png", pixels)[1].tobytes() for name, pixels in pair.items()}
    photos = write_folder(tmp_path / "photos", files | encoded)
    cli("index", images=photos, out=tmp_path / "index", config=TINY)
    cli("duplicates", index=tmp_path / "index", out=tmp_path / "found")
    assert f"if they must go: {photos / 'small.png'}" in forget(tmp_path, "large.png")
