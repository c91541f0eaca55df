"""The failures that the product explains, rather than showing a stack trace."""

from collections.abc import Iterator, Mapping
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
    """The content is not an image. The file is ignored, unless it was expected to be one."""


class BlankTileError(UnreadableImageError):
    """A tile has no data, or shows only bare glass. It is left out, and counted."""


class NoSuchColumnError(InputError):
    """A table lacks a column that is needed."""


class NothingThereError(InputError):
    """`--only` matches no file in the archive and no row in the output."""


class DamagedFileError(InputError):
    """A file that a job wrote has since been damaged or changed."""


class ArchivedError(PermissionError):
    """An object is in cold storage, and cannot be read until it is restored."""


class UnreachableError(PermissionError):
    """A URL's host fails or misbehaves. Only that file is rejected, and the job goes on."""


class DriftError(RuntimeError):
    """A batch raised the drift alarm under `predict.fail_on_drift`. Its predictions are written."""


class SetupError(RuntimeError):
    """The machine or the cluster lacks something. The message gives the remedy."""


class CheckFailedError(SetupError):
    """`check` has found a fault. `findings` has what the driver and each worker reported."""

    def __init__(self, message: str, findings: Mapping[str, Mapping[str, str]]) -> None:
        super().__init__(message, findings)
        self.findings = findings

    def __str__(self) -> str:
        return str(self.args[0])


class StorageError(RuntimeError):
    """Storage failed, perhaps only for a moment.

    It is no OSError, because the tar, zip and Parquet readers report those as a damaged file.
    """


class NotErasedError(StorageError):
    """Something of the images may be left where `forget` should have erased it."""


class StartAgainError(StorageError):
    """Data that the job relies on has gone or changed. Running the job again will fix that."""


class OvertakenError(StartAgainError):
    """Another job has committed its changes first."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wrap imports of an extra's libraries, so that a missing one raises `SetupError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is missing. It comes with the {extra} extra, which executors need too: "
            f'in the checkout, pip install ".[{extra}]"'
        ) from error
