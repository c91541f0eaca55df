"""What this machine has to offer."""

import os
import shutil
from pathlib import Path

from spark_bovw.common.storage import Location

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory() -> int:
    """Bytes of memory: the machine's, or the container's limit if that is lower."""
    limits = [file.read_text().strip() for file in map(Path, _CONTAINER_LIMITS) if file.exists()]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def free_space(folder: Location) -> int | None:
    """Bytes free in a folder that exists; None where the storage is not a local disk."""
    return None if folder.scheme else shutil.disk_usage(folder.path).free
