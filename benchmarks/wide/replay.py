"""One job, planned for many cores, and run with one task at a time.

No task then slows another, so Spark's event log has the true time of each. The estimate for the
wide cluster is the time in which no task ran, plus each stage's time on that many cores. It leaves
out the network, the store's latency, the start of executors and stragglers.

    python -m benchmarks.wide.replay 256 index --images photos --out index
"""

import heapq
import json
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from benchmarks.support.commands import quietly
from benchmarks.support.data import ROOT
from benchmarks.support.timing import seconds

CORES = 256
UNTITLED = "(no title)"
_PROPERTIES = {
    "spark.eventLog.enabled": "true",
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.driver.memory": "3g",
    "spark.log.level": "WARN",
    "spark.ui.enabled": "false",
}


@dataclass(frozen=True)
class SparkStage:
    title: str
    tasks: list[float] = field(default_factory=list)
    """The seconds of each task, in the order in which they started."""

    def seconds_on(self, cores: int) -> float:
        """Each task goes to the core that is free first."""
        free_at = [0.0] * cores
        for task in self.tasks:
            heapq.heappush(free_at, heapq.heappop(free_at) + task)
        return max(free_at)


@dataclass(frozen=True)
class Replay:
    cores: int
    """The number that the job was planned for."""
    seconds: float
    """From the start of spark-submit to its end, on this machine."""
    stages: list[SparkStage]

    @property
    def core_seconds(self) -> float:
        return sum(sum(stage.tasks) for stage in self.stages)

    @property
    def driver_seconds(self) -> float:
        """The time in which no task ran."""
        return self.seconds - self.core_seconds

    @property
    def wide_seconds(self) -> float:
        return self.driver_seconds + sum(stage.seconds_on(self.cores) for stage in self.stages)


def replay(cores: int, command: str, options: Sequence[str]) -> Replay:
    with tempfile.TemporaryDirectory() as folder:
        properties = {"spark.default.parallelism": str(cores), "spark.eventLog.dir": folder}
        submit = [str(Path(sys.executable).with_name("spark-submit")), "--master=local[1]"]
        for name, value in (_PROPERTIES | properties).items():
            submit += ["--conf", f"{name}={value}"]
        script = ROOT / "jobs" / f"{command}.py"
        elapsed = seconds(lambda: quietly([*submit, str(script), *options]))
        (log,) = Path(folder).glob("[!.]*")
        return Replay(cores, elapsed, stages_in(log.read_text("utf-8").splitlines()))


def stages_in(event_log: Iterable[str]) -> list[SparkStage]:
    stages: dict[int, SparkStage] = {}
    last_end = 0
    for event in map(json.loads, event_log):
        if event["Event"] == "SparkListenerStageSubmitted":
            title = event["Properties"].get("spark.job.description", UNTITLED)
            stages[event["Stage Info"]["Stage ID"]] = SparkStage(title)
        elif event["Event"] == "SparkListenerTaskEnd":
            # Spark launches a task a moment before it records the end of the one before.
            start = max(event["Task Info"]["Launch Time"], last_end)
            last_end = event["Task Info"]["Finish Time"]
            stages[event["Stage ID"]].tasks.append((last_end - start) / 1000)
    return list(stages.values())


def print_profile(job: Replay) -> None:
    for title, stages in groupby(job.stages, attrgetter("title")):
        print(title)
        for stage in stages:
            work = sum(stage.tasks)
            wide = stage.seconds_on(job.cores)
            print(f"{len(stage.tasks):8} tasks {work:8.2f} core-seconds {wide:7.2f} s when wide")
    print(f"{len(job.stages)} stages, {job.core_seconds:.1f} core-seconds")
    print(f"{job.driver_seconds:.1f} s in the driver alone, {job.wide_seconds:.1f} s when wide")


if __name__ == "__main__":
    print_profile(replay(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
