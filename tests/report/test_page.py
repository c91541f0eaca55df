import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from tests.support.commands import cli, train
from tests.support.images import collection, write_folder

HOSTILE = ("<img src=x onerror=alert(1)>", '"><script>document.write(6*7)<', "猫 $x$ {{7}} [b]")
SECTIONS = (
    "confusion",
    "classes",
    "mistakes",
    "channels",
    "kernel",
    "words",
    "archive",
    "stages",
    "settings",
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("hostile"), collection(12, HOSTILE)
    misfiled = collection(5, HOSTILE, seed=1).items()
    files |= {f"{HOSTILE[0]}/<b>{n}.png": d for n, (p, d) in enumerate(misfiled) if HOSTILE[1] in p}
    write_folder(folder / "images", files | {f"{HOSTILE[2]}/<i>.jpg": b""})
    train(folder / "images", folder / "out", "split={repeats=2,test_fraction=0.6}")
    return folder / "out"


def test_a_browser_shows_every_part_and_users_text_stays_text(run, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [browser, *flags, "--dump-dom", (run / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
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
    assert (out / "report.html").read_bytes() == (run / "report.html").read_bytes()
    record = (out / "run.json").read_text()
    (out / "run.json").write_text(
        record.replace(str(run.parent / "images"), str(tmp_path / "gone"))
    )
    cli("report", out=out)
    assert "the image cannot be read now" in (out / "report.html").read_text()
    assert "no finished run" in cli("report", out=tmp_path, expect=2).stderr
