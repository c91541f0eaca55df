"""The docs' examples. `sh` blocks are run; `shell` blocks need a cluster, and are only parsed."""

import re
from contextlib import chdir
from pathlib import Path

import pytest
import typer.main

from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.cli import app, main
from spark_bovw.config.loading import load_settings
from spark_bovw.storage.location import Location
from spark_bovw.train.demo import write_digits
from tests.support.archives import counts
from tests.support.browser import opened, saved
from tests.support.commands import ROOT, TINY, cli, metrics, rows
from tests.support.images import collection, encoded, label_of, stripes, write_folder
from tests.support.pages import PAGES, blocks, commands, executed
from tests.support.pictures import image_of, jpeg, photos
from tests.support.scenes import bands_of, in_bands, mosaic, write_geojson, write_scene, write_video

GUIDE = ROOT / "docs/review.md"


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def workplace(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workplace")
    write_folder(folder / "photos", files)
    write_folder(folder / "holdout", collection(3, seed=1))
    write_folder(
        folder / "incoming", {f"00{n}.jpg": encoded(stripes(n, n), "JPEG") for n in (1, 2)}
    )
    scene = write_scene(folder / "scenes/a.tif", mosaic(in_bands()))
    write_geojson(folder / "drawn.geojson", bands_of(scene))
    write_video(folder / "videos/gate.mp4", ["down"] * 10 + ["slant"] * 10)
    stripes(0, 0).save(folder / "example.png")
    (folder / "times.csv").write_text(blocks(ROOT / "docs/videos.md", "csv")[0])
    cli("run", images=folder / "photos", out=folder / "run")
    cli("index", images=folder / "photos", out=folder / "index", config=TINY)
    return folder


@pages_with("sh")
def test_commands_write_what_they_name(page, workplace):
    with chdir(workplace):
        for words in commands(page, "sh"):
            if words not in list(commands(GUIDE, "sh")):  # Those have their own test.
                main(words)
                for flag in {"--out", "--to"} & set(words):
                    assert Path(words[words.index(flag) + 1]).exists()


@pytest.mark.slow
def test_the_guide_leads_from_no_labels_to_a_model(scenes, tmp_path):
    truth = {f"{n:04}.jpg": label_of(path) for n, path in enumerate(scenes)}
    write_folder(tmp_path / "unsorted", dict(zip(truth, scenes.values(), strict=True)))
    with chdir(tmp_path):
        for words in commands(GUIDE, "sh"):
            main(words)
            out = tmp_path / words[words.index("--out") + 1]
            assert out.exists()
            if words[0] == "review":
                with opened(out) as page:
                    for _ in page.locator("figure").all():
                        page.fill("#name", truth[page.inner_text(".selected small")])
                        page.keyboard.press("Enter")
                    assert saved(page, out.with_suffix(".csv")).startswith(f"{out.stem}-")
    assert metrics(tmp_path / "run")["n_train"] == 145
    found = rows(tmp_path / "everything/predictions")
    assert sum(found[name]["label"] == label for name, label in truth.items()) >= 195


def test_the_cleaning_guide_leads_from_untidy_photos_to_shards(tmp_path):
    sound = {f"{'ab'[n % 2]}/{n}.jpg": data for n, data in enumerate(photos()[:20])}
    junk = {
        "a/copy.jpg": photos()[0],
        "b/dark.jpg": jpeg(image_of(photos()[29]).point(lambda v: v // 9)),
    }
    write_folder(tmp_path / "photos", sound | junk | {"b/cut.jpg": photos()[1][:900]})
    with chdir(tmp_path):
        for words in list(commands(ROOT / "docs/cleaning.md", "sh"))[:4]:
            main(words)
    assert counts(tmp_path / "shards") == {"/a": 10, "/b": 10}


def test_the_python_interfaces_learn(spark, workplace):
    with chdir(workplace):
        names = executed(ROOT / "docs/python.md")
        for name in ("model", "classifier", "forest"):
            assert list(names[name].predict(names["files"])) == names["labels"]
        assert names["scored"].where("prediction = label").count() == names["test"].count() > 0
    assert (workplace / "spark-model/model").is_dir()


@pages_with("shell")
def test_cluster_commands_have_valid_options_and_files(page):
    known = typer.main.get_command(app).commands
    for name, *options in commands(page, "shell"):
        assert known[name].make_context(name, options).args == []
    named = re.findall(r"\b(?:conf|deploy|jobs)/[\w./]+", "".join(blocks(page, "shell")))
    assert [path for path in named if not (ROOT / path).exists()] == []


@pages_with("toml")
def test_settings_files_load(page, tmp_path):
    for text in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(text)
        assert load_settings(str(tmp_path / "example.toml")) != load_settings()


def test_the_manifest_reads(tmp_path):
    (tmp_path / "list.csv").write_text(blocks(ROOT / "docs/inputs.md", "csv")[0])
    listed = list(Archive.at(Location.parse(tmp_path / "list.csv")).rows(IngestOptions()))
    last = listed[-1]
    assert last.file == "scans.zip"
    assert last.member == "2024/b.png"
    assert last.label == "007"


@pytest.mark.slow
def test_hog_and_an_rbf_svm_classify_the_digits(tmp_path):
    write_digits(Location.parse(tmp_path / "digits"))
    cli(
        "run",
        images=tmp_path / "digits",
        out=tmp_path / "out",
        config=ROOT / "conf/examples/hog_rbf.toml",
    )
    assert metrics(tmp_path / "out")["accuracy"] >= 0.98
