"""`serve` on a million tiny images, in Chromium, against the commands that it replaces."""

import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.exploring.indexes import PAGE
from benchmarks.scale import crops
from benchmarks.support.commands import command_line, fresh, spark_bovw
from benchmarks.support.data import SCENES, WORK, write_shards
from benchmarks.support.memory import high_water_mark
from benchmarks.support.tables import publish
from benchmarks.support.timing import duration, seconds
from spark_bovw.common.types import Floats

_IMAGES = 1_000_000
_CROPS_OF_A_PHOTO = 32
_STARTS = 3
_ANSWERS = 150
_SEARCHES = 20
_SCREENS = 100
_MILLION = WORK / "million"
_INDEX = _MILLION / "index"

_IS_DRAWN = """() => {
    const shown = [...document.querySelectorAll("figure img")].slice(0, 12);
    return shown.length === 12 && shown.every((image) => image.naturalWidth);
}"""
_ANSWER = """async () => {
    const view = { show: "next" };
    const [{ image_id }] = (await post("/view", { view, count: 12 })).cards;
    const label = image_id.match(/([A-Za-z]+)-\\d+-\\d+\\.jpg$/)[1];
    const started = performance.now();
    const shown = images.map(({ name }) => name);
    await post("/answers", { changes: [{ image_id, label }], shown });
    await post("/view", { view, count: 12 });
    return (performance.now() - started) / 1000;
}"""
_SEARCH = """async (number) => {
    const started = performance.now();
    await post("/view", { view: { like: images[number % images.length].name } });
    return (performance.now() - started) / 1000;
}"""


class InUse(NamedTuple):
    answers: Floats
    searches: Floats
    peak: int
    scrolled: int
    growth: int
    """Of the resident bytes, while that many images were scrolled past."""


def _build_index() -> None:
    """It takes some minutes, and so is kept."""
    if not (_INDEX / "summary.json").exists():
        found = crops(_IMAGES, 0, _CROPS_OF_A_PHOTO)
        unlabelled = ((name.replace("/", "-"), data) for name, data in found)
        write_shards(_MILLION / "images", "all", unlabelled)
        spark_bovw("index", images=_MILLION / "images", out=_INDEX, config="fast")


@contextmanager
def _first_screen(page: Page, labels: Path) -> Iterator[tuple[Any, float]]:
    """Gives the server, and the seconds from its start until the page shows its pictures."""
    started = time.perf_counter()
    command = command_line("serve", index=_INDEX, labels=labels, port=0)
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().strip())
            page.wait_for_function(_IS_DRAWN)
            yield server, time.perf_counter() - started
        finally:
            page.goto("about:blank")
            server.send_signal(signal.SIGINT)


def _scroll(page: Page, screens: int) -> int:
    for _ in range(screens):
        count = page.evaluate("images.length")
        page.evaluate("byId('end').scrollIntoView()")
        page.wait_for_function("(count) => images.length > count", arg=count)
    return int(page.evaluate("images.length"))


def _use(page: Page, server: Any) -> InUse:
    page.wait_for_function("() => progress.revision", timeout=0)  # The archive's labels are read.
    answers = np.array([page.evaluate(_ANSWER) for _ in range(_ANSWERS)])
    searches = np.array([page.evaluate(_SEARCH, number) for number in range(_SEARCHES)])
    page.click("#views a:has-text('All')")
    page.wait_for_function(_IS_DRAWN)
    first = _scroll(page, _SCREENS // 10)
    before = server.memory_info().rss
    last = _scroll(page, _SCREENS)
    growth = server.memory_info().rss - before
    return InUse(answers, searches, high_water_mark(server.pid), last - first, growth)


def _round_of_commands(folder: Path) -> None:
    given = {"index": _INDEX, "labels": folder / "labels"}
    run = folder / "run"
    spark_bovw("run", "split.test_fraction=0", images=_MILLION / "images", out=run, **given)
    spark_bovw("review", model=run, out=folder / "next.html", **given)


def speed() -> None:
    _build_index()
    folder = fresh("serve")
    similar = partial(spark_bovw, "similar", index=_INDEX, image=SCENES.files[0])
    similar()
    peers = []
    starts = []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number in range(_STARTS):
            peers.append(seconds(similar))
            with _first_screen(page, folder / "labels") as (server, elapsed):
                starts.append(elapsed)
                if number == _STARTS - 1:
                    used = _use(page, server)
    commands = seconds(partial(_round_of_commands, folder))
    start_ratio = np.median(np.divide(starts, peers))
    rows = [
        (
            "The first screen, from the command's start",
            duration(np.array(starts)),
            f"{start_ratio:.1f} times the whole of `similar`",
        ),
        (
            "An answer saved and learned, and new offers",
            duration(used.answers),
            f"{commands / np.median(used.answers):,.0f} times as fast as `run --index` and "
            f"`review --model`, which take {commands:.0f} s",
        ),
        ("A search by an example", duration(used.searches), ""),
        (
            "The server's peak memory",
            f"{used.peak / 1e6:,.0f} MB",
            f"{used.growth / 1e6:+.0f} MB while scrolling past {used.scrolled:,} images",
        ),
    ]
    publish(PAGE, "serve-speed", ["Measure", "Result", "Comparison"], rows)
