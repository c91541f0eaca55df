"""The product as users run it: a command in a process of its own."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.support.data import WORK, DataSet


def flags(*settings: str, **options: object) -> list[str]:
    named = [f"--{name}={value}" for name, value in options.items()]
    return [*named, *(f"--set={each}" for each in settings)]


def command_line(command: str, *settings: str, **options: object) -> list[str]:
    return [sys.executable, "-m", "spark_bovw", command, *flags(*settings, **options)]


def spark_bovw(command: str, *settings: str, **options: object) -> None:
    quietly(command_line(command, *settings, **options))


def quietly(command: list[str], environment: dict[str, str] | None = None) -> str:
    """The command's standard output. Its messages are shown only if it fails."""
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{ended.stderr}")
    return ended.stdout


def train(data: DataSet, preset: str, out: Path, *settings: str) -> dict[str, Any]:
    """Run the whole job on the data set's usual split, and give its metrics."""
    split = f"split.train_per_class={data.train_per_class}"
    spark_bovw("run", split, *settings, images=data.folder, out=out, config=preset)
    return read_json(out / "metrics.json")


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    named = {part.__name__.removeprefix("time_"): part for part in parts}
    if unknown := set(sys.argv[1:]) - set(named):
        sys.exit(f"there is no part named {unknown.pop()}; there are: {', '.join(named)}")
    for name in sys.argv[1:] or named:
        named[name]()


def read_json(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_text("utf-8")))


def fresh(name: str) -> Path:
    """A place for output, with nothing there that a job could skip."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name
