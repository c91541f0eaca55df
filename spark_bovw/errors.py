"""The failures that the product explains, rather than showing a stack trace."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The user's settings or input are at fault. The message names the cause."""


class UnreadableImageError(InputError):
    """An image cannot be used.

    `reason` is one of a few fixed words, so that rejections can be counted; `detail` is free text.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class NotAnImageError(UnreadableImageError):
    """The content is no picture at all. Unless its name says otherwise, the file is a stray."""


class NoSuchColumnError(InputError):
    """A table lacks a column that is needed."""


class NothingThereError(InputError):
    """`--only` names nothing that is in the archive, or that the output has rows of."""


class DamagedFileError(InputError):
    """A file that a job wrote is not as it left it."""


class ArchivedError(PermissionError):
    """An object is in cold storage, and cannot be read until it is restored."""


class UnreachableError(PermissionError):
    """A URL's host fails or misbehaves. That costs the one file, and not the job."""


class SetupError(RuntimeError):
    """The machine or the cluster lacks something. The message gives the remedy."""


class StorageError(RuntimeError):
    """Storage failed, perhaps only for a moment.

    It is no OSError, because the tar, zip and Parquet readers report those as a damaged file.
    """


class StartAgainError(StorageError):
    """What a job was building on has gone or changed, and another try will mend that."""


class OvertakenError(StartAgainError):
    """Another job has committed its changes first."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of the extra's libraries."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is missing. It comes with the {extra} extra, which executors need too: "
            f'in the checkout, pip install ".[{extra}]"'
        ) from error
