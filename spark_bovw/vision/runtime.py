"""ONNX Runtime's sessions. They cannot be pickled, so each process opens its own, once."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cv2

from spark_bovw.errors import needing


@dataclass(frozen=True)
class Graph:
    """An ONNX model, which is compared by its hash alone."""

    data: bytes = field(compare=False, repr=False)
    sha256: str

    @classmethod
    def of(cls, data: bytes) -> "Graph":
        return cls(data, hashlib.sha256(data).hexdigest())

    @property
    def session(self) -> Any:
        """The process's session, with as many threads as OpenCV may use: in a task, its CPUs."""
        return _open(self, cv2.getNumThreads(), os.getpid())


def onnx_runtime() -> Any:
    """Import ONNX Runtime, and turn off its telemetry.

    If the caller's program imported it first, its first events cannot be stopped.
    """
    with needing("network"):
        import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@lru_cache(4)
def _open(graph: Graph, threads: int, process: int) -> Any:
    """Cache sessions by `process` too, since a forked child lacks its parent's session threads."""
    return open_session(graph.data, threads)


def open_session(model: bytes, threads: int | None = None) -> Any:
    onnxruntime = onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or cv2.getNumThreads()
    options.log_severity_level = 4  # Errors are raised as well.
    # Idle threads would else keep their cores busy while the image's other channels need them.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
