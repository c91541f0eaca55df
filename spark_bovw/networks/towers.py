"""The teacher: SigLIP's two towers, as an index stores them, and running each."""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError, needing
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.storage.location import Location, damaged
from spark_bovw.vision.runtime import onnx_runtime, open_session

IMAGE = "image.onnx"
TEXT = "text.onnx"
PIECES = "spiece.model"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Teacher:
    """Each tower is loaded once in a process, when it is first needed."""

    folder: Location

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the images that the image tower takes."""
        (pixels,) = _session(self.folder / IMAGE).get_inputs()
        _, _, height, width = pixels.shape
        return width, height

    def describe(self, image: Image.Image) -> Floats:
        """Return the unit vector of an image, which must already be resized to `size`."""
        planes = np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1) / 127.5 - 1
        (vectors,) = _session(self.folder / IMAGE).run(None, {"pixels": planes[None]})
        unit: Floats = at_unit_length(vectors)[0]
        return unit

    def reader(self) -> "PhraseReader":
        return _reader(self.folder)


class PhraseReader:
    def __init__(self, folder: Location) -> None:
        with needing("network"):
            from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor()
        try:
            self._pieces.load_from_serialized_proto((folder / PIECES).read())
        except RuntimeError as error:
            raise damaged(folder / PIECES, "it cannot be loaded") from error
        self._session = _open_tower(folder / TEXT)

    def __call__(self, phrases: Sequence[str]) -> Floats:
        """Return a unit vector for each phrase."""
        found = [self._session.run(None, {"tokens": self.tokens(p)[None]})[0] for p in phrases]
        return at_unit_length(np.vstack(found))

    def tokens(self, phrase: str) -> Integers:
        """Tokenise as SigLIP was trained: lower case, no punctuation, padded with end tokens."""
        length = self._session.get_inputs()[0].shape[1]
        found = self._pieces.encode(" ".join(phrase.lower().translate(_NO_PUNCTUATION).split()))
        if not 0 < len(found) < length:
            raise InputError(
                f"a phrase must have from 1 to about {length // 2} words: {phrase[:80]!r}"
            )
        return np.array(found + [self._pieces.eos_id()] * (length - len(found)), np.int64)


def _open_tower(file: Location) -> Any:
    errors = onnx_runtime().capi.onnxruntime_pybind11_state
    try:
        return open_session(file.read())
    except (errors.InvalidProtobuf, errors.InvalidArgument, errors.Fail) as error:
        raise damaged(file, "it cannot be loaded") from error


_session = lru_cache(1)(_open_tower)
_reader = lru_cache(1)(PhraseReader)
