"""A command's time, and the peak memory of its processes. Linux only."""

import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Usage:
    seconds: float
    peaks: dict[str, int]
    """Resident bytes: of the driver, of the largest worker, and of all processes at one time."""


def watch(command: list[str]) -> Usage:
    peaks = dict.fromkeys(("driver", "worker", "all"), 0)
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        driver = psutil.Popen(command, stdout=log, stderr=log)
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                processes = [driver, *driver.children(recursive=True)]
                peaks["all"] = max(peaks["all"], sum(each.memory_info().rss for each in processes))
                for process in processes:
                    kind = "driver" if process is driver else "worker"
                    peaks[kind] = max(peaks[kind], high_water_mark(process.pid))
            time.sleep(0.2)
        if driver.returncode:
            log.seek(0)
            sys.exit(log.read())
    return Usage(time.perf_counter() - started, peaks)


def high_water_mark(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0
