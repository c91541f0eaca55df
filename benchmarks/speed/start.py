"""How soon the command line answers when it has no work to do."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line
from benchmarks.support.timing import interleave

_STATUS_OF = {"--help": 0, "run --help": 0, "run --imagse photos": 2}


def _ends(command: list[str], status: int) -> None:
    if subprocess.run(command, capture_output=True, check=False).returncode != status:
        sys.exit(f"{' '.join(command)} did not exit with status {status}")


def at_once() -> Iterator[Race]:
    asked = (
        partial(_ends, [*command_line(words.split()[0]), *words.split()[1:]], status)
        for words, status in _STATUS_OF.items()
    )
    peer = partial(_ends, [sys.executable, "-c", "import numpy"], 0)
    *ours, theirs = interleave(*asked, peer, rounds=21)
    for words, times in zip(_STATUS_OF, ours, strict=True):
        yield Race(f"`spark-bovw {words}`", "importing numpy", np.array([times, theirs]))
