"""Carrying a task's error to the driver, through the text of Spark's own exception."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from spark_bovw import errors

_CARRIED = errors.DamagedFileError, errors.InputError, errors.SetupError, errors.StartAgainError
_EXPLAINED = *_CARRIED, errors.StorageError, PermissionError, FileNotFoundError
_MARK = "spark-bovw failure "
_FAILURE = re.compile(rf"{_MARK}(\[\d+, \".*\"\])")
_BAD_ENVIRONMENT = re.compile(r"(No module named|Python in worker has diff|Cannot run program).*")


@contextmanager
def marked_failures() -> Iterator[None]:
    """In a task, encode our errors in a message that `explain_failure` decodes on the driver.

    Spark retries a failed task first, and then ends the whole job.
    """
    try:
        yield
    except _EXPLAINED as error:
        kind = next(number for number, each in enumerate(_EXPLAINED) if isinstance(error, each))
        raise RuntimeError(_MARK + json.dumps([kind, str(error)])) from error


def explain_failure(error: Exception) -> Exception:
    """A failed job's cause in one line, where it is one that users can mend."""
    if failure := _FAILURE.search(str(error)):
        kind, message = json.loads(failure[1])
        explained: Exception = _EXPLAINED[kind](message)
        return explained
    if cause := _BAD_ENVIRONMENT.search(str(error)):
        return errors.SetupError(
            f"the executors lack the driver's Python environment ({cause[0]}): ship it with "
            "--archives, set spark.pyspark.python, and try it with spark-bovw check"
        )
    return error
