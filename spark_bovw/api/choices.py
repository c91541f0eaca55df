"""The values that some arguments may take. The command line's help shows them too."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real
from typing import TypeVar

from spark_bovw.errors import InputError

Choice = TypeVar("Choice", bound=StrEnum)


class DecisionName(StrEnum):
    ACCEPT = "accept"
    REVIEW = "review"
    UNKNOWN = "unknown"


class DataSetForm(StrEnum):
    FOLDERS = "folders"
    WEBDATASET = "webdataset"


class ExportUnit(StrEnum):
    IMAGE = "image"
    SOURCE = "source"


class TopicMethod(StrEnum):
    KMEANS = "kmeans"
    NMF = "nmf"
    LDA = "lda"


def one_of(choices: type[Choice], name: str, value: str) -> str:
    try:
        return choices(value).value
    except ValueError:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}") from None


@dataclass(frozen=True)
class CountRange:
    least: int
    most: int | None = None

    def checked(self, name: str, value: int) -> int:
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        if is_whole and self.least <= value and (self.most is None or value <= self.most):
            return int(value)
        wanted = f"from {self.least} to {self.most:,}" if self.most else f"{self.least} or more"
        raise InputError(f"{name} must be {wanted}, and a whole number; it is {value!r}")


ANY_COUNT = CountRange(1)
TOP = CountRange(1, 1000)
TOPICS = CountRange(2, 500)
TO_REVIEW = CountRange(1, 2000)


def checked_share(name: str, value: float) -> float:
    if not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1; it is {value!r}")
    return float(value)
