"""Carrying a task's failure to the driver, where Spark gives only its text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from spark_bovw.errors import (
    DamagedFileError,
    InputError,
    SetupError,
    StartAgainError,
    StorageError,
)

_CARRIED = (
    DamagedFileError,
    InputError,
    SetupError,
    StartAgainError,
    StorageError,
    PermissionError,
    FileNotFoundError,
)
_MARK = "spark-bovw failure "
_FAILURE = re.compile(rf"{_MARK}(\[\d+, \".*\"\])")
_LOST_CHECKPOINT = re.compile(r"Checkpoint block \S+ not found")
_BAD_ENVIRONMENT = re.compile(r"(No module named|Python in worker has diff|Cannot run program).*")


@contextmanager
def marked_failures() -> Iterator[None]:
    """In a task. Spark tries a failed task again first, and then ends the whole job."""
    try:
        yield
    except _CARRIED as error:
        kind = next(n for n, each in enumerate(_CARRIED) if isinstance(error, each))
        raise RuntimeError(_MARK + json.dumps([kind, str(error)])) from error


def explain_failure(error: Exception) -> Exception:
    """A failed job's cause in one line, where it is one that users can mend."""
    if failure := _FAILURE.search(str(error)):
        kind, message = json.loads(failure[1])
        explained: Exception = _CARRIED[kind](message)
        return explained
    if _LOST_CHECKPOINT.search(str(error)):
        return StartAgainError("an executor was lost, with a table that it held")
    if cause := _BAD_ENVIRONMENT.search(str(error)):
        return SetupError(
            f"the executors lack the driver's Python environment ({cause[0]}): ship it with "
            "--archives, set spark.pyspark.python, and try it with spark-bovw check"
        )
    return error
