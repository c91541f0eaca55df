"""Bag-of-visual-words image classification on one machine or on Apache Spark.

The public surface is what this module exports, `spark_bovw.sklearn`, `spark_bovw.ml`,
`spark_bovw.plugins` and the command line. Everything else may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from spark_bovw.errors import InputError, UnreadableImageError

if TYPE_CHECKING:
    from spark_bovw.model import Model
    from spark_bovw.search import Index

__all__ = ["Index", "InputError", "Model", "UnreadableImageError"]
_MODULES = {"Index": "search", "Model": "model"}

# ONNX Runtime sends usage data to Microsoft unless this is set before it loads. The driver and
# every executor import this package first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # On demand, so that the command line's help does not wait for the numerical libraries.
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
