"""Training on good images alone."""

import re
import shutil

import numpy as np
import pytest
from PIL import ImageDraw

from spark_bovw import Model
from tests.support.browser import opened
from tests.support.commands import cli, located, metrics, read_csv, rows, train
from tests.support.images import encoded, stripes, write_folder

SMALL = "image.size=[64, 64]", "channels.fine.words=400", "channels.coarse.words=400"


def part(seed, blot=0, size=(64, 64), at=(44, 20)):
    image = stripes(0, seed, size)
    if blot:
        ImageDraw.Draw(image).ellipse([*np.subtract(at, blot), *np.add(at, blot)], 0)
    return encoded(image)


def parts(folder, seeds, **looks):
    return {f"{folder}/{seed}.png": part(seed, **looks) for seed in seeds}


def train_flaws(images, out, *settings, **options):
    return train(images, out, *SMALL, *settings, config="flaws-plain", **options)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The usual layout. One defect is hidden among the good images."""
    files = parts("train/good", range(40)) | parts("train/good", [99], blot=9)
    files |= parts("test/good", range(40, 60)) | parts("test/<i>blot", range(60, 66), blot=9)
    return write_folder(tmp_path_factory.mktemp("parts"), files | parts("test/faint", [70]))


@pytest.fixture(scope="module")
def run(archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    said = train_flaws(archive, out)
    assert "warning" not in said.stderr
    assert "area under ROC curve" in said.stdout
    return out


@pytest.mark.every_engine
def test_defects_are_measured_and_a_hidden_one_is_suspected(archive, run):
    found = metrics(run)
    assert found["n_train"] == 41
    assert found["n_test"] == 27
    assert found["classes"] == ["good", "flawed"]
    assert found["flaws"]["defects"]["<i>blot"] == {"caught": 1, "support": 6}
    assert found["flaws"]["auroc"] >= 6 / 7
    assert found["flaws"]["false_alarms"] <= 0.2
    assert next(iter(located(run / "suspect_labels.csv"))) == str(archive / "train/good/99.png")
    assert train_flaws(archive, run).ran == []


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_starts_with_the_misses_and_its_maps_can_be_enlarged(run, width):
    with opened(run / "report.html", width) as page:
        assert page.title() == "Flaw detection report"
        assert page.inner_text(".card >> nth=0").split()[:5] == [
            "Defects",
            "missed",
            "1",
            "of",
            "7",
        ]
        assert page.locator("#operating-points tr").count() == 8
        picture = page.locator("#misses img")
        before = picture.bounding_box()["width"]
        picture.click()
        assert picture.bounding_box()["width"] >= min(2 * before, width - 60)


def test_the_report_shows_misses_with_maps(run):
    for width in (1280, 360):
        with opened(run / "report.html", width) as page:
            assert page.inner_text("#auroc") == f"{metrics(run)['flaws']['auroc']:.3f}"
            assert "<i>blot" in page.inner_text("#defects")
            assert "test/faint/70.png" in page.inner_text("#misses")
            assert page.locator("#misses img").count() == 1
            assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.fixture(scope="module")
def new_parts(tmp_path_factory):
    """A good part, and the same with a small blot and with a large one."""
    files = {f"{blot}.png": part(200, blot) for blot in (0, 6, 14)}
    folder = write_folder(tmp_path_factory.mktemp("new"), files)
    return [folder / name for name in files]


@pytest.fixture(scope="module")
def scored(archive, run, new_parts, tmp_path_factory):
    """The published model's predictions for the new parts."""
    folder = tmp_path_factory.mktemp("served")
    cli("publish", model=run, to=folder / "live", holdout=archive, floor=0.7)
    cli("predict", model=folder / "live", images=new_parts[0].parent, out=folder / "scored")
    return folder / "scored"


def test_a_larger_flaw_is_more_novel(scored):
    found = rows(scored / "predictions")
    good, small, large = (found[f"{blot}.png"] for blot in (0, 6, 14))
    decisions = [(row["label"], row["decision"]) for row in (good, small, large)]
    assert decisions == [("good", "accept"), ("flawed", "unknown"), ("flawed", "unknown")]
    assert good["novelty"] < 0.95 < 41 / 42 < small["novelty"] < large["novelty"] < 1


def test_python_decides_as_predict_does(run, new_parts, scored):
    found = [rows(scored / "predictions")[file.name] for file in new_parts]
    expected = [(row["label"], row["decision"], pytest.approx(row["novelty"])) for row in found]
    assert Model.load(run).decide([file.read_bytes() for file in new_parts]) == expected


def test_an_export_tells_the_flawed_parts_apart(scored, tmp_path):
    cli("export", predictions=scored, decision="unknown", out=tmp_path / "odd.csv")
    assert len({row["novelty"] for row in read_csv(tmp_path / "odd.csv")}) == 2


def test_review_offers_the_worst_part_first_and_takes_suspects(run, new_parts, scored, tmp_path):
    cli("review", predictions=scored, count=1, out=tmp_path / "worst.csv")
    assert list(located(tmp_path / "worst.csv")) == [str(new_parts[-1])]
    cli("review", suspects=True, model=run, out=tmp_path / "suspects.html")


def test_evaluate_gives_the_runs_figures(archive, run, tmp_path):
    cli("evaluate", model=run, images=archive, out=tmp_path / "again")
    assert metrics(tmp_path / "again")["flaws"] == metrics(run)["flaws"]
    assert 'id="misses"' in (tmp_path / "again/report.html").read_text("utf-8")


def test_decide_sets_the_share_of_false_alarms(run, tmp_path):
    cli("decide", "decision.false_alarms=0.6", model=run, out=tmp_path / "keen")
    labels = Model.load(tmp_path / "keen").predict(part(seed) for seed in range(300, 340))
    # A held-out image has fewer words to match than a new one, so the share errs low.
    assert 0.15 < labels.count("flawed") / 40 < 0.8


def test_decide_says_when_a_share_needs_more_good_images(run, tmp_path):
    said = cli("decide", "decision.false_alarms=0.001", model=run, out=tmp_path / "lax")
    assert "needs 999 good training images" in said.stderr


def test_a_plain_folder_trains_and_a_removed_suspect_leaves_the_words(archive, tmp_path):
    good = shutil.copytree(archive / "train/good", tmp_path / "shots")
    out = tmp_path / "run"
    assert "--config flaws" in train(good, out, expect=2).stderr
    train_flaws(good, out, "split.test_fraction=0")
    (tmp_path / "gone.csv").write_text("path\nshots/99.png\n")
    said = cli("forget", images=tmp_path / "gone.csv", **{"from": out})
    assert "may hold patches of the images" in said.stderr
    (good / "99.png").unlink()
    train_flaws(good, out, "split.test_fraction=0", index=out)
    train_flaws(good, tmp_path / "fresh", "split.test_fraction=0")
    assert metrics(out)["model_id"] == metrics(tmp_path / "fresh")["model_id"]
    assert metrics(out)["flaws"] == {
        "auroc": None,
        "false_alarms": None,
        "defects": {},
        "operating_points": [],
    }


def test_labelled_defects_change_nothing_in_the_model(tmp_path):
    images = write_folder(tmp_path / "in", parts("fine", range(25)))
    out = tmp_path / "run"
    assert "--config flaws" in train(images, out, expect=2).stderr
    train_flaws(images, tmp_path / "alone", "decision.normal=fine")
    write_folder(images, parts("blot", range(60, 66), blot=9))
    assert "decision.normal=CLASS" in train_flaws(images, out, expect=2).stderr
    train_flaws(images, out, "decision.normal=fine")
    assert metrics(out)["model_id"] == metrics(tmp_path / "alone")["model_id"]
    assert metrics(out)["n_train"] == 20
    assert metrics(out)["n_test"] == 11
    train(images, out)  # A classifier may follow it in the same folder.
    assert metrics(out)["classes"] == ["blot", "fine"]


def test_labels_that_name_only_defects_leave_the_others_good(tmp_path):
    files = parts(".", range(25)) | parts(".", (60, 61), blot=9) | {"copy.png": part(60, 9)}
    table = tmp_path / "found.csv"
    table.write_text("path,label\nin/60.png,blot\nin/61.png,blot\n")
    train_flaws(write_folder(tmp_path / "in", files), tmp_path / "run", labels=table)
    found = metrics(tmp_path / "run")
    assert found["classes"][0] == "good"
    assert found["n_train"] == 20
    assert found["n_test"] == 8
    assert rows(tmp_path / "run/inventory.parquet")["copy.png"]["split"] == "test"


def test_tiles_find_a_small_flaw_and_the_map_peaks_on_it(tmp_path):
    size = (300, 200)
    out = tmp_path / "run"
    images = write_folder(tmp_path / "in", parts("good", range(20), size=size))
    train_flaws(images, out, "image.tile=64", "split.test_fraction=0")
    files = {"odd.png": part(50, 7, size, (240, 50)), "vast.png": part(1, size=(2000, 1000))}
    new = write_folder(tmp_path / "new", files)
    said = cli("explain", model=out, image=new / "odd.png", out=tmp_path / "map.png").stdout
    assert "flawed" in said
    assert list(map(float, re.findall(r"([\d.]+)%", said))) == pytest.approx([80, 25], abs=4)
    cli("predict", "ingest.max_rejected_fraction=1", model=out, images=new, out=tmp_path / "s")
    assert rows(tmp_path / "s/predictions")["vast.png"]["reason"] == "too_many_tiles"
    assert "raise image.tile" in train_flaws(new, out, "image.tile=64", expect=2).stderr


def test_what_does_not_suit_a_flaw_model_is_refused(archive, run, tmp_path):
    out = tmp_path / "out"
    refusals = {
        "only for spark-bovw run": cli(
            "index", images=archive, out=out, config="flaws-plain", expect=2
        ),
        "describes images": cli("similar", index=run, image=archive / "test/good/40.png", expect=2),
        "only rule": train_flaws(archive, out, "decision.max_error=0.1", expect=2),
        "one split": train_flaws(archive, out, "split.repeats=2", expect=2),
        "false_alarms is for flaw": train(archive, out, "decision.false_alarms=0.1", expect=2),
        "image.tile is for flaw": train(archive, out, "image.tile=64", expect=2),
        "use --config flaws": train(archive, out, expect=2),
    }
    assert [text for text, said in refusals.items() if text not in said.stderr] == []
