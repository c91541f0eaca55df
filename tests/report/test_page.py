import re
import shutil
from html import unescape

import pytest

from tests.support.browser import HOSTILE, opened
from tests.support.commands import cli, train
from tests.support.images import collection, write_folder

SECTIONS = (
    "next",
    "confusion",
    "classes",
    "mistakes",
    "trade",
    "suspects",
    "channels",
    "kernel",
    "words",
    "archive",
    "stages",
    "settings",
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    files = collection(12, HOSTILE)
    for number, (path, data) in enumerate(collection(5, HOSTILE, seed=1).items()):
        if HOSTILE[1] in path:  # These are filed under another class.
            files[f"{HOSTILE[0]}/<b>{number}.png"] = data
    write_folder(folder / "images", files | {f"{HOSTILE[2]}/<i>.jpg": b""})
    train(folder / "images", folder / "out", "split={repeats=2,test_fraction=0.6}")
    return folder / "out"


def test_a_browser_shows_every_part_and_users_text_stays_text(run):
    with opened(run / "report.html") as shown:
        page = shown.content()
    assert re.findall(r'<section id="(\w+)"', page) == list(SECTIONS)
    text = unescape(re.sub(r"<[^>]*>", "", page))
    assert all(each in text for each in (*HOSTILE, "<i>.jpg", "mean and deviation of 2 splits"))
    assert "<script" not in page
    sources = re.findall(r'<(?:img|image) [^>]*?(?:src|href)="([^"]*)', page)
    assert len(sources) > 3
    assert all(source.startswith("data:image/") for source in sources)


def test_report_rebuilds_the_same_page_and_survives_the_archives_loss(run, tmp_path):
    out = shutil.copytree(run, tmp_path / "out", ignore=shutil.ignore_patterns("stages", "*.html"))
    cli("report", out=out)
    expected = (run / "report.html").read_bytes().replace(bytes(run), bytes(out))
    assert (out / "report.html").read_bytes() == expected
    record = (out / "run.json").read_text()
    (out / "run.json").write_text(
        record.replace(str(run.parent / "images"), str(tmp_path / "gone"))
    )
    cli("report", out=out)
    assert "the image cannot be read now" in (out / "report.html").read_text()
    assert "no finished run" in cli("report", out=tmp_path, expect=2).stderr
