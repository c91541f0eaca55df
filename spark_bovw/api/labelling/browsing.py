"""Turning views into rows. A view keeps its rows while it is scrolled, though labels change."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from spark_bovw.archive.entries import key_of
from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.queries.labelling.catalogue import Catalogue
from spark_bovw.queries.labelling.views import MOST_RANKED, Columns, View, best_first
from spark_bovw.queries.similar import projector

_KEPT_VIEWS = 6
_KEPT_UPLOADS = 1000
_NEIGHBOURS = 8

Key = TypeVar("Key")
Value = TypeVar("Value")


class Browser:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._views: OrderedDict[View, Integers] = OrderedDict()
        self._uploads: OrderedDict[str, Floats] = OrderedDict()

    def upload(self, image: bytes) -> str:
        """Keep an example's vector. Returns the name by which a view refers to it."""
        (vector,) = self._vectors_of([image])
        name = key_of(image)
        _keep(self._uploads, name, vector, _KEPT_UPLOADS)
        return name

    def rows(self, view: View, columns: Columns, *, afresh: bool) -> Integers:
        rows = self._views.get(view)
        if afresh or rows is None:
            rows = columns.rows(view, self._similarities(view))
        _keep(self._views, view, rows, _KEPT_VIEWS)
        return rows

    def example(self, view: View) -> Floats | None:
        if view.like:
            row = self._catalogue.row_of(view.like)
            vector: Floats = self._catalogue.vectors[np.array([row])][0]
            return vector
        if view.upload and view.upload not in self._uploads:
            raise InputError("the server no longer has that example; upload it again")
        return self._uploads[view.upload] if view.upload else None

    def neighbours(self, row: int) -> Integers:
        vectors = self._catalogue.vectors
        similarities = vectors.similarities(vectors[np.array([row])][0])
        similarities[row] = -np.inf
        return best_first(np.arange(len(similarities)), similarities, _NEIGHBOURS)

    def _similarities(self, view: View) -> Floats | None:
        if view.text:
            return self._catalogue.suiting(view.text, MOST_RANKED)
        example = self.example(view)
        return None if example is None else self._catalogue.vectors.similarities(example)

    @cached_property
    def _vectors_of(self) -> Callable[[Iterable[ImageSource]], Floats]:
        return projector(self._catalogue.index)


def _keep(recent: OrderedDict[Key, Value], key: Key, value: Value, most: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > most:
        recent.popitem(last=False)
