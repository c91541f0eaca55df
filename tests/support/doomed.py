"""The command line, killed with all its processes when a file that matches a pattern appears.

Usage: doomed.py FOLDER PATTERN COMMAND... Start it in a process group of its own.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from spark_bovw.cli import main
from spark_bovw.engine.checkpoints import Checkpoint

folder, pattern, *arguments = sys.argv[1:]
commit = Checkpoint.commit


def die():
    os.killpg(0, signal.SIGKILL)


def watch():
    while not any(Path(folder).glob(pattern)):
        time.sleep(0.002)
    die()


def commit_unless_doomed(self, *facts):
    """A quick stage could finish between two looks."""
    if pattern.startswith(f"stages/{self.stage}/"):
        die()
    return commit(self, *facts)


Checkpoint.commit = commit_unless_doomed
threading.Thread(target=watch, daemon=True).start()
main(arguments)
