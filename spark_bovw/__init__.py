"""Bag-of-visual-words image classification on one machine or on Apache Spark.

The public surface is what this module exports, `spark_bovw.sklearn`, `spark_bovw.ml`,
`spark_bovw.mlflow`, `spark_bovw.plugins` and the command line. Everything else may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from spark_bovw.errors import (
    ArchivedError,
    BlankTileError,
    CheckFailedError,
    DamagedFileError,
    DriftError,
    InputError,
    NoSuchColumnError,
    NotAnImageError,
    NotErasedError,
    NothingThereError,
    OvertakenError,
    SetupError,
    StartAgainError,
    StorageError,
    UnreachableError,
    UnreadableImageError,
)

if TYPE_CHECKING:
    from spark_bovw.api.index import Index
    from spark_bovw.api.inspection import Inspection, inspect
    from spark_bovw.api.matches import Matches
    from spark_bovw.api.model import Model
    from spark_bovw.api.operations import check, forget_images
    from spark_bovw.api.predictions import Evaluation, Predictions
    from spark_bovw.api.results import ResultTable
    from spark_bovw.api.run import Run

__all__ = [
    "ArchivedError",
    "BlankTileError",
    "CheckFailedError",
    "DamagedFileError",
    "DriftError",
    "Evaluation",
    "Index",
    "InputError",
    "Inspection",
    "Matches",
    "Model",
    "NoSuchColumnError",
    "NotAnImageError",
    "NotErasedError",
    "NothingThereError",
    "OvertakenError",
    "Predictions",
    "ResultTable",
    "Run",
    "SetupError",
    "StartAgainError",
    "StorageError",
    "UnreachableError",
    "UnreadableImageError",
    "check",
    "forget_images",
    "inspect",
]
_MODULES = {
    "Evaluation": "api.predictions",
    "Index": "api.index",
    "Inspection": "api.inspection",
    "Matches": "api.matches",
    "Model": "api.model",
    "Predictions": "api.predictions",
    "ResultTable": "api.results",
    "Run": "api.run",
    "check": "api.operations",
    "forget_images": "api.operations",
    "inspect": "api.inspection",
}

# ONNX Runtime sends usage data to Microsoft unless this is set before it loads. The driver and
# every executor import this package first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # On demand, so that the command line's help does not wait for the numerical libraries.
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
