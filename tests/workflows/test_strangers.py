"""A few wanted classes in an archive of other things."""

import shlex
from types import SimpleNamespace

import numpy as np
import pytest

from spark_bovw.cli import main
from tests.support.browser import opened, saved
from tests.support.commands import TINY, cli, metrics, read_csv, rows, train
from tests.support.images import collection, encoded, stripes, write_folder


def first_round(folder, per_class, strangers):
    """Index two wanted classes among strangers, and train on twelve labels of each."""
    classes = collection(per_class, ("a", "b"))
    wanted = {path.replace("/", "-"): data for path, data in classes.items()}
    others = {f"other-{n}.png": encoded(stripes(np.pi / 4, n)) for n in range(strangers)}
    images = write_folder(folder / "images", wanted | others)
    index = folder / "index"
    run = folder / "run"
    labels = folder / "first.csv"
    lines = (f"images/{label}-{n:03}.png,{label}\n" for label in "ab" for n in range(12))
    labels.write_text("path,label\n" + "".join(lines))
    cli("index", images=images, out=index, config=TINY)
    said = train(images, run, "split.test_fraction=0", index=index, labels=labels).stderr
    cli("predict", model=run, index=index, out=folder / "scored")
    return SimpleNamespace(
        folder=folder, wanted=set(wanted), strangers=strangers, said=said, metrics=metrics(run)
    )


@pytest.fixture(scope="module")
def without_strangers(tmp_path_factory):
    return first_round(tmp_path_factory.mktemp("without"), per_class=70, strangers=0)


@pytest.fixture(scope="module")
def with_strangers(tmp_path_factory):
    return first_round(tmp_path_factory.mktemp("with"), per_class=40, strangers=150)


@pytest.fixture(params=["without_strangers", "with_strangers"])
def project(request):
    return request.getfixturevalue(request.param)


def test_most_wanted_images_are_accepted_and_no_stranger(project):
    found = rows(project.folder / "scored/predictions")
    accepted = {name for name, row in found.items() if row["decision"] == "accept"}
    assert len(accepted & project.wanted) >= 0.85 * len(project.wanted)
    assert accepted <= project.wanted


def test_the_index_shows_how_much_is_like_no_class(project):
    share = project.strangers / (project.strangers + 56)
    assert (project.metrics["strangers"] or 0) == pytest.approx(share, abs=0.12)
    assert ("None of these" in project.said) == (project.strangers > 0)


def test_a_report_with_no_test_images_says_what_to_do_next(project):
    with opened(project.folder / "run/report.html", 360) as page:
        text = page.inner_text("body")
    assert "n/a" not in text
    assert "What to do next" in text


def test_a_round_of_review_makes_the_strangers_a_class(with_strangers):
    folder = with_strangers.folder
    run = folder / "run"
    options = {"index": folder / "index", "model": run, "count": 8}
    cli("review", **options, out=folder / "next.csv")
    assert {row["label"] for row in read_csv(folder / "next.csv")} > {"other"}
    cli("review", **options, out=folder / "next.html")
    with opened(folder / "next.html") as page:
        for button in page.get_by_text("Accept the rest").all():
            button.click()
        name = saved(page, folder / "saved.csv")
        (folder / "saved.csv").rename(folder / name)
        command = page.inner_text("#command")
    main(shlex.split(command)[1:])
    assert metrics(run)["classes"] == ["a", "b", "other"]
    assert metrics(run)["n_train"] == 32
