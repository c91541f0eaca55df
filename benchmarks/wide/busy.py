"""How much of a wide cluster a job keeps busy, and what it costs, estimated from two sizes."""

import math
from dataclasses import dataclass
from pathlib import Path

from benchmarks.support.commands import flags, fresh
from benchmarks.support.data import SCENES, write_files
from benchmarks.support.tables import Row, publish
from benchmarks.wide.replay import CORES, print_profile, replay

_FEW = 1100
_MANY = 4400
_COUNTS = (10**6, 10**7, 10**8)
_DOLLARS_A_CORE_HOUR = 0.05


@dataclass(frozen=True)
class Measured:
    core_seconds: float
    idle_seconds: float
    """The job's time on the wide cluster, beyond what its tasks would take if all shared them."""
    stored_bytes: int


@dataclass(frozen=True)
class Estimate:
    """Work and storage follow a straight line. The idle time keeps growing by the same factor."""

    few: Measured
    many: Measured

    def core_seconds(self, images: int) -> float:
        return _on_the_line(self.few.core_seconds, self.many.core_seconds, images)

    def gigabytes(self, images: int) -> float:
        return _on_the_line(self.few.stored_bytes, self.many.stored_bytes, images) / 1e9

    def seconds(self, images: int) -> float:
        growth = max(1, self.many.idle_seconds / self.few.idle_seconds)
        steps = math.log(images / _MANY, _MANY / _FEW)
        return self.core_seconds(images) / CORES + self.many.idle_seconds * math.pow(growth, steps)

    def busy(self, images: int) -> float:
        return self.core_seconds(images) / CORES / self.seconds(images)


def _on_the_line(at_few: float, at_many: float, images: int) -> float:
    return at_many + (at_many - at_few) / (_MANY - _FEW) * (images - _MANY)


def _measured(command: str, *settings: str, out: Path, **options: object) -> Measured:
    job = replay(CORES, command, flags(*settings, out=out, **options))
    print_profile(job)
    stored = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    return Measured(job.core_seconds, job.wide_seconds - job.core_seconds / CORES, stored)


def _trial(count: int) -> dict[str, Measured]:
    folder = fresh(f"wide/{count}")
    images = folder / "images"
    files = SCENES.files
    chosen = (files[len(files) * number // count] for number in range(count))
    write_files(images, "", ((f"{f.parent.name}/{f.name}", f.read_bytes()) for f in chosen))
    return {
        "index": _measured("index", images=images, out=folder / "index"),
        "run": _measured("run", "classifier.solver=scalable", images=images, out=folder / "run"),
        "predict": _measured("predict", images=images, model=folder / "run", out=folder / "labels"),
        "duplicates": _measured("duplicates", index=folder / "index", out=folder / "copies"),
    }


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def _busy_row(command: str, estimate: Estimate) -> Row:
    work = f"{estimate.few.core_seconds:.0f} and {estimate.many.core_seconds:.0f}"
    idle = f"{estimate.few.idle_seconds:.0f} and {estimate.many.idle_seconds:.0f}"
    return f"`{command}`", work, idle, *(f"{estimate.busy(count):.0%}" for count in _COUNTS)


def _sizing_row(command: str, estimate: Estimate, images: int) -> Row:
    seconds = estimate.seconds(images)
    figures = (
        estimate.core_seconds(images) / 3600,
        seconds / 60,
        CORES * seconds / 3600 * _DOLLARS_A_CORE_HOUR,
        estimate.gigabytes(images),
    )
    return f"`{command}`", f"{images:,}", *map(_rounded, figures)


def busy() -> None:
    few = _trial(_FEW)
    many = _trial(_MANY)
    estimates = {command: Estimate(few[command], many[command]) for command in few}
    header = ["", "Core-seconds", "Idle seconds", *(f"Busy at {count:,}" for count in _COUNTS)]
    publish("benchmarks.md", "busy", header, (_busy_row(*each) for each in estimates.items()))
    header = ["", "Photos", "Core-hours", f"Minutes on {CORES} cores", "Dollars", "GB stored"]
    rows = (_sizing_row(*each, count) for each in estimates.items() for count in _COUNTS)
    publish("clusters.md", "sizing", header, rows)
    fresh("wide")
