"""An index in plain Python, with no Spark and no JVM."""

import os
from collections.abc import Callable, Iterable

from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.types import Floats
from spark_bovw.index import folder
from spark_bovw.index.segments import segments_of
from spark_bovw.queries.similar import Opened, most_similar, projector
from spark_bovw.storage.location import Location
from spark_bovw.train.runs import asking


class Index:
    """An archive that can be searched. Get one from `Index.load`."""

    def __init__(self, _location: Location) -> None:
        self._vectors_of, self._segments = asking(_location, _in_memory)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Index":
        """Read an index, or a run's folder, into memory, by path or URI."""
        return cls(Location.parse(path))

    def similar(
        self, images: Iterable[ImageSource], top: int = 10
    ) -> list[list[tuple[str, float]]]:
        """For each image, `(image_id, similarity)` of the most similar ones, the best first."""
        found = most_similar(self._segments, self._vectors_of(images), top)
        return [list(zip(*rows.to_pydict().values(), strict=True)) for rows in found]


def _in_memory(
    index: folder.Index,
) -> tuple[Callable[[Iterable[ImageSource]], Floats], list[Opened]]:
    """Nothing is read later, so that no update can take it away."""
    segments = []
    for segment in segments_of(index):
        ids = segment.images(["image_id"]).combine_chunks()
        segments.append(Opened(segment.rows, segment.search(), ids.slice))
    return projector(index), segments
