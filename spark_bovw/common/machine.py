"""What this machine has to offer."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import loky

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def memory() -> int:
    """Bytes of memory: the machine's, or this process's limit if that is lower."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(limit for (limit,) in limits)])


def cores() -> int:
    """The cores that this process may use, by its affinity and by its quota of CPU time."""
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([int(loky.cpu_count()), *(math.ceil(quota / period) for quota, period in quotas)])


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in some files of this process's control group, and of each group above it.

    Under YARN and systemd a limit is not at the root. Version 2 of cgroups names no controller.
    """
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        for path in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # "max" and -1 both mean unlimited.
                folder = _GROUPS / controller / path.relative_to("/")
                numbers = [int(n) for name in names for n in (folder / name).read_text().split()]
                if min(numbers) > 0:
                    yield numbers
