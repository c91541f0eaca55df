"""Running the command line inside the test's process, on the engine that `--engine` names."""

import csv
import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from spark_bovw import Index
from spark_bovw.cli import main
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches

ROOT = Path(__file__).parents[2]
TINY, TOOLBOX = (Path(__file__).with_name(f"{name}.toml") for name in ("tiny", "toolbox"))
PLUG_INS = ROOT / "examples/bovw-brightness"
BLOCKS = "kernels.block_size=300"  # several, for a shard
STAGES = ("ingest", "extract", "dictionaries", "encode", "kernels", "weights", "train", "evaluate")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def ran(self):
        return [stage for stage in STAGES if f"{stage}: done" in self.stderr]


class Match(NamedTuple):
    image_id: str
    similarity: float


def arguments(command, *settings, **options):
    """`settings` are KEY=VALUE; `options` become flags."""
    words = [command]
    for name, value in options.items():
        words += _as_flags(f"--{name.replace('_', '-')}", value)
    for setting in settings:
        words += ["--set", setting]
    return words


def _as_flags(flag, value):
    """None leaves the flag out, True gives it alone, and a list repeats it."""
    if value is None:
        return []
    if value is True:
        return [flag]
    if isinstance(value, list):
        return [word for each in value for word in _as_flags(flag, each)]
    return [flag, str(value)]


def attempt(command, *settings, **options):
    """Run a command, whatever its exit status."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    status = 0
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main(arguments(command, *settings, **options))
        except SystemExit as exit_:
            status = exit_.code
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def cli(command, *settings, expect=0, **options):
    outcome = attempt(command, *settings, **options)
    assert outcome.status == expect, outcome.stderr
    return outcome


def train(images, out, *settings, command="run", config=TINY, **options):
    return cli(command, *settings, images=images, out=out, config=config, **options)


def metrics(out):
    return json.loads((out / "metrics.json").read_text("utf-8"))


def summary(out):
    return json.loads((out / "summary.json").read_text("utf-8"))


def snapshot(folder):
    """Each file's time, by its path in the folder."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.stat().st_mtime_ns for file in files}


def manifest(out, stage):
    (file,) = (out / "stages" / stage).glob("*/manifest.json")
    return json.loads(file.read_text("utf-8"))


def rows(file, without="scored_at"):
    """A table's rows by image id, each of which must occur once. Times differ between jobs."""
    if isinstance(file, Location):
        listed = [row for batch in read_batches(file) for row in batch.to_pylist()]
    else:
        listed = pq.read_table(file).to_pylist()
    by_id = {row["image_id"]: {k: v for k, v in row.items() if k != without} for row in listed}
    assert len(by_id) == len(listed)
    return by_id


def best_match(index, image):
    """The id of the index's image that is most like this one, and their similarity."""
    (matches,) = Index.load(index).similar([image], 1)
    return Match(*matches[0])


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def located(file):
    """A CSV file's rows, each by the absolute form of its `path`."""
    return {os.path.normpath(file.parent / row["path"]): row for row in read_csv(file)}


class Score(float):
    """Equal but for the last digits, which depend on the CPU and on the size of a batch."""

    def __eq__(self, other):
        return abs(self - other) < 1e-5


def verdicts(file):
    """What must be equal between two runs of the same job."""
    return {name: (row["label"], Score(row["score"] or 0)) for name, row in rows(file).items()}
