"""Every command and option that a page prints is found here, run, and checked."""

import html
import re
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from PIL import Image

from tests.support.commands import ROOT, TINY, cli, located, metrics, read_csv, rows, train
from tests.support.images import collection, encoded, stripes, write_folder
from tests.support.printed import commands_in, hints_in, paste, text_of

pytestmark = pytest.mark.slow

PAGES = {
    "run/report.html": {"evaluate", "review", "predict"},
    "tested/report.html": {"review", "predict"},
    "evaluation/report.html": set(),
    "similar.html": {"serve"},
    "found/topics.html": {"review", "select"},
    "found/duplicates.html": {"select"},
    "found/audit.html": {"audit", "select"},
    "of a run/audit.html": {"audit", "select"},
}
"""With the commands that each offers. The review page's need a browser: see test_review_rounds."""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's $mine")
    files = collection(8)
    files["across/misfiled.png"] = files.pop("down/000.png")
    files["down/copy.png"] = files["down/001.png"]
    files["slant/dark.png"] = encoded(stripes(2, 99).point(lambda level: level // 9))
    files["slant/blank.png"] = encoded(Image.new("L", (56, 48), 128))
    files |= {f"unsorted{n}.png": encoded(stripes(n, n)) for n in range(2)}
    photos = write_folder(folder / "photos", files)
    index = folder / "index"
    write_folder(folder / "new", collection(2, seed=1))
    cli("index", images=photos, out=index, config=TINY)
    train(photos, folder / "run", "split.test_fraction=0", index=index)
    train(photos, folder / "tested")
    cli("evaluate", model=folder / "run", images=folder / "new", out=folder / "evaluation")
    cli("similar", index=index, image=photos / "down/001.png", out=folder / "similar.html")
    cli("topics", index=index, count=2, out=folder / "found")
    cli("duplicates", index=index, out=folder / "found")
    cli("audit", index=index, out=folder / "found")
    cli("audit", index=folder / "tested", out=folder / "of a run")
    return folder


def chosen_by(options):
    """The names of the images that a command's condition means, from the table that it names."""
    (table,) = options["with"]
    (where,) = options["where"]
    found = rows(table)
    if topic := re.fullmatch(r"topic = (\d+)", where):
        return {name for name, row in found.items() if row["topic"] == int(topic[1])}
    if where == "size(flags) = 0":
        return {name for name, row in found.items() if not row["flags"]}
    spare = {name for name, row in found.items() if not row["keep"]}
    everything = rows(Path(options["index"][0]) / "images").keys()
    return {"NOT keep": spare, "keep": everything - spare}[where]


def check_select(options, stdout, project):
    out = Path(options["out"][0]).absolute()
    photos = project / "photos"
    wanted = [photos / name for name in chosen_by(options)]
    if "as" in options:
        copies = sorted(file.read_bytes() for file in out.rglob("*.png"))
        assert copies == sorted(file.read_bytes() for file in wanted) != []
    else:
        assert located(out).keys() == set(map(str, wanted)) != set()


def check_review(options, stdout, project):
    names = set(re.findall(r'"name": "(.*?)"', Path(options["out"][0]).read_text("utf-8")))
    if "where" in options:
        assert names
        assert names <= chosen_by(options)
    elif "suspects" in options:
        listed = located(Path(options["model"][0]) / "suspect_labels.csv")
        assert {str(project / "photos" / name) for name in names} == listed.keys()
    else:
        assert "unsorted0.png" in names


def check_audit(options, stdout, project):
    page = text_of(Path(options["out"][0]) / "audit.html")
    for flag, limit in (each.removeprefix("audit.").split("=") for each in options["set"]):
        shown = re.search(rf"<h2>{flag} ·.*?threshold is ([\d.]+)\.", page, re.S)[1]
        assert float(shown) == float(limit)


def check_predict(options, stdout, project):
    assert rows(Path(options["out"][0]) / "predictions").keys() == collection(2).keys()


def check_evaluate(options, stdout, project):
    assert "accuracy" in stdout


def check_serve(options, stdout, project):
    assert options["index"] == [str(project / "index")]
    assert stdout.startswith("http://127.0.0.1:")


CHECKS = {
    "serve": check_serve,
    "select": check_select,
    "review": check_review,
    "audit": check_audit,
    "predict": check_predict,
    "evaluate": check_evaluate,
}


@pytest.mark.parametrize("page", PAGES)
def test_each_command_does_what_its_page_says(project, page, tmp_path):
    commands = commands_in(project / page)
    assert {command.split()[1] for command in commands} == PAGES[page]
    with chdir(tmp_path), patch("uvicorn.Server.run"):
        for command in commands:
            pasted = paste(command, NEW_IMAGES=project / "new", LABELLED_SAMPLE=project / "new")
            CHECKS[command.split()[1]](*pasted, project)


def test_no_page_names_an_option_outside_a_whole_command(project):
    cli("review", index=project / "index", count=2, out=project / "review.html")
    hints = {(page.name, hint) for page in project.rglob("*.html") for hint in hints_in(page)}
    assert hints == {("report.html", "--config")}


def test_no_template_hides_a_command_in_a_part_that_these_pages_lack():
    templates = (ROOT / "spark_bovw/report/templates").rglob("*.html")
    found = {(file.name, each) for file in templates for each in hints_in(file) + commands_in(file)}
    found.discard(("classes.html", "--panel"))  # It is a colour of the style sheet.
    assert found == {("report.html", "--config"), ("page.html", "--labels")}


def test_the_reports_settings_are_a_valid_config(project, tmp_path):
    settings = re.search("<pre>(.*?)</pre>", text_of(project / "tested/report.html"), re.S)[1]
    (tmp_path / "copied.toml").write_text(html.unescape(settings))
    train(project / "photos", tmp_path / "again", config=tmp_path / "copied.toml")
    assert metrics(tmp_path / "again")["model_id"] == metrics(project / "tested")["model_id"]


def test_raising_a_threshold_flags_fewer_and_keeps_the_others(project, tmp_path):
    cli("audit", index=project / "index", out=tmp_path)
    score = rows(tmp_path / "audit")["slant/dark.png"]["dark_score"]
    cli(
        "audit",
        f"audit.dark={score * 0.9}",
        "audit.flat=500",
        index=project / "index",
        out=tmp_path,
    )
    (command,) = (
        each
        for each in commands_in(tmp_path / "audit.html")
        if "audit.dark" in each and f"{score * 0.9}" not in each
    )
    paste(command)
    flags = rows(tmp_path / "audit")
    assert "dark" not in flags["slant/dark.png"]["flags"]
    assert "flat" not in flags["slant/blank.png"]["flags"]


@pytest.fixture(scope="module")
def corrected(project):
    """A run in which a person has moved one image to another class."""
    (project / "corrections.csv").write_text("path,label\nphotos/across/misfiled.png,down\n")
    options = {"index": project / "index", "labels": project / "corrections.csv"}
    train(project / "photos", project / "corrected", **options)
    return project / "corrected"


@pytest.mark.parametrize("query", ["topics", "audit", "duplicates"])
def test_a_page_about_a_run_selects_with_the_runs_labels(corrected, query, tmp_path):
    cli(query, index=corrected, out=tmp_path, count=2 if query == "topics" else None)
    with chdir(tmp_path):
        for command in commands_in(tmp_path / f"{query}.html"):
            if re.search(r"--out (topic-\d|sound|kept)\.csv", command):
                (out,) = paste(command).options["out"]
                Path(out).rename(f"list-{out}")
    listed = [row for file in tmp_path.glob("list-*.csv") for row in read_csv(file)]
    assert [row["label"] for row in listed if row["path"].endswith("misfiled.png")] == ["down"]
