"""What one Python process can do, for `check`.

This module travels to the executors by value, and imports only the standard library at its top, so
that it also runs where the product is missing.
"""

import platform
import socket
import time
from collections.abc import Callable
from importlib import metadata, util
from pathlib import Path

Report = dict[str, str]
"""What one process found, by the name under which `check` shows it."""

PACKAGES = (
    "spark-bovw",
    "faiss-cpu",
    "imagecodecs",
    "numpy",
    "numba",
    "opencv-python-headless",
    "pillow",
    "pyarrow",
    "pydantic",
    "tifffile",
)
WORKS = "ok"

_CODECS = ("jpg", "zlib", "libtiff", "webp", "avif", "jpg_2000")
_PAUSE = 0.2  # Seconds; so that no executor can take all the tasks.


def probe(image: dict[str, str] | None, marker: dict[str, str] | None, task: int) -> Report:
    """Report this process's versions, and whether it can read the images and write the output.

    `image` is a file to read, and `marker` is one that the driver wrote. Each is given as the
    fields of a `Location`.
    """
    time.sleep(_PAUSE)
    found = {"where": f"{socket.gethostname()}:{Path.cwd()}", "python": platform.python_version()}
    found |= {name: _outcome(metadata.version, name) for name in PACKAGES}
    found |= {"codecs": _outcome(_codecs), "vector instructions": _outcome(_instructions)}
    found |= {"networks": _outcome(_networks), "plug-ins": _outcome(_plug_ins)}
    if image:
        found["read images"] = _outcome(_read, image)
    if marker:
        found["write output"] = _outcome(_write, marker, task)
    return found


def _outcome(attempt: Callable[..., str], *arguments: object) -> str:
    try:
        return attempt(*arguments)
    except Exception as error:
        return f"failed: {type(error).__name__}: {error}"


def _codecs() -> str:
    from PIL import features

    from spark_bovw.vision.formats import readable_formats

    extras = sorted({"HEIC", "DICOM"}.intersection(readable_formats()))
    return " ".join([*filter(features.check, _CODECS), *map(str.lower, extras)])


def _instructions() -> str:
    from spark_bovw.learning.encoding import describe  # noqa: F401 - Test a task's imports.
    from spark_bovw.native.compiler import INSTRUCTIONS

    return INSTRUCTIONS


def _networks() -> str:
    if util.find_spec("onnxruntime") is None:
        return "none"
    from spark_bovw.vision.runtime import onnx_runtime

    return f"onnxruntime {onnx_runtime().__version__}"


def _plug_ins() -> str:
    groups = (f"spark_bovw.{role}" for role in ("descriptors", "encoders", "kernels"))
    entries = [entry for group in groups for entry in metadata.entry_points(group=group)]
    loaded = (f"{each.name} {each.dist.version}" for each in entries if each.dist and each.load())
    return ", ".join(sorted(loaded)) or "none"


def _read(image: dict[str, str]) -> str:
    from spark_bovw.storage.location import Location

    Location(**image).read(1)
    return WORKS


def _write(marker: dict[str, str], task: int) -> str:
    from spark_bovw.storage.location import Location

    file = Location(**marker)
    if not file.stat():
        return f"failed: {file.parent.parent} is not the folder that the driver sees"
    (file.parent / f"task-{task}").write(b"")
    return WORKS
