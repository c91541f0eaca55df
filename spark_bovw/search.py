"""An index in plain Python, with no Spark and no JVM."""

import os
from collections.abc import Iterable

from spark_bovw.archive.sources import ImageSource
from spark_bovw.index.segments import segments_of
from spark_bovw.queries.similar import Opened, most_similar, vectors_of
from spark_bovw.storage.location import Location
from spark_bovw.train.runs import open_finished


class Index:
    """An archive that can be searched. Get one from `Index.load`."""

    def __init__(self, _location: Location) -> None:
        self._stored = open_finished(_location)
        self._shelves = [Opened.of(segment, ["image_id"]) for segment in segments_of(self._stored)]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Index":
        """Read an index, or a run's folder, into memory, by path or URI."""
        return cls(Location.parse(path))

    def similar(
        self, images: Iterable[ImageSource], top: int = 10
    ) -> list[list[tuple[str, float]]]:
        """For each image, `(image_id, similarity)` of the most similar ones, the best first."""
        found = most_similar(self._shelves, vectors_of(self._stored, images), top)
        return [list(zip(*rows.to_pydict().values(), strict=True)) for rows in found]
