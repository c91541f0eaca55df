"""The jobs that a person waits for, against the same commands of release 0.2.0."""

import csv
import io
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line, fresh, quietly
from benchmarks.support.data import ROOT, SCENES, WORK
from benchmarks.support.timing import interleave

_RELEASE = "e382d1f"
_LABELS_EACH = 30
_ROUNDS = 2


@dataclass(frozen=True)
class Version:
    code: Path
    index: Path

    def run(self, command: str, **options: object) -> None:
        environment = os.environ | {"PYTHONPATH": str(self.code), "PYTHONSAFEPATH": "1"}
        quietly(command_line(command, **options), environment)

    def demo(self) -> None:
        self.run("demo", out=fresh("small/out"))

    def train(self) -> None:
        labels = WORK / "small/labels.csv"
        out = fresh("small/out")
        unlabelled = "ingest.label_from=no_folder"
        self.run(
            "run", images=SCENES.folder, index=self.index, labels=labels, out=out, set=unlabelled
        )

    def review(self) -> None:
        self.run("review", index=self.index, out=fresh("small/out") / "review.html")

    def topics(self) -> None:
        self.run("topics", index=self.index, count=15, out=fresh("small/out"))

    def update(self) -> None:
        self.run("index", images=SCENES.folder, out=self.index)


_JOBS: dict[str, Callable[[Version], None]] = {
    "A warm `demo`": Version.demo,
    "`run --index`, 450 labels": Version.train,
    "`review`": Version.review,
    "`topics`": Version.topics,
    "`index`, with nothing new": Version.update,
}


def _write_labels(file: Path) -> None:
    with file.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(["path", "label"])
        for folder in sorted(SCENES.folder.glob("*/")):
            labelled = sorted(folder.iterdir())[:_LABELS_EACH]
            writer.writerows((each, folder.name) for each in labelled)


def against_the_release() -> Iterator[Race]:
    folder = fresh("small")
    packed = subprocess.check_output(["git", "archive", _RELEASE, "spark_bovw"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder / "release", filter="data")
    _write_labels(folder / "labels.csv")
    ours = Version(ROOT, folder / "ours")
    release = Version(folder / "release", folder / "theirs")
    for version in (ours, release):
        version.update()
    for title, job in _JOBS.items():
        times = interleave(partial(job, ours), partial(job, release), rounds=_ROUNDS)
        yield Race(title, "release 0.2.0", times)
    shutil.rmtree(folder)
