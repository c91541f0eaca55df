"""A command's time, and the peak memory of each kind of process under it. Linux only."""

import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

FIXED_HEAP = {"PYSPARK_SUBMIT_ARGS": "--driver-memory 2g pyspark-shell"}


@dataclass(frozen=True)
class Usage:
    seconds: float
    peaks: dict[str, int]
    """Resident bytes: of the driver, of the JVM, and of the largest worker."""


def watch(command: list[str], environment: dict[str, str]) -> Usage:
    peaks, started = dict.fromkeys(("driver", "worker", "jvm"), 0), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        driver = psutil.Popen(command, env=environment, stdout=log, stderr=log)
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                for process in (driver, *driver.children(recursive=True)):
                    kind = "jvm" if process.name() == "java" else "worker"
                    kind = "driver" if process is driver else kind
                    peaks[kind] = max(peaks[kind], _high_water_mark(process.pid))
            time.sleep(0.5)
        if driver.returncode:
            log.seek(0)
            sys.exit(log.read())
    return Usage(time.perf_counter() - started, peaks)


def _high_water_mark(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0
