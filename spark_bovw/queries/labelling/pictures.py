"""Pictures of the index's images, as JPEG or PNG files."""

import threading

from PIL import ImageDraw

from spark_bovw.archive.items import Item, ItemReader
from spark_bovw.archive.locating import opened_source
from spark_bovw.archive.parts.places import Place, split_part
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.report.overviews import overview
from spark_bovw.report.thumbnails import as_file, shrinker

_AT_ONCE = 4  # Each may hold one whole image.
_PLACE_SIDE = 640
_OUTLINE = "#ff7a1a"


class Pictures:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._turns = threading.Semaphore(_AT_ONCE)
        self._readers = [ItemReader(settings.ingest) for _ in range(_AT_ONCE)]

    def shrunk(self, item: Item, side: int) -> bytes:
        with self._turns:
            return as_file(shrinker(self._settings, side)(self._read(item)))

    def place(self, item: Item) -> bytes:
        """A tile's whole scene or frame, with the tile outlined."""
        _, part = split_part(item.location)
        place = Place.parse(part) if part else Place()
        if place.box is None:
            raise InputError(f"{item.image_id} is not a tile")
        with self._turns, opened_source(item.location, self._settings.ingest) as source:
            picture = overview(source, place, _PLACE_SIDE, self._settings.image.levels)
            scale = picture.width / source.size_at(place)[0]
        picture = picture.convert("RGB")
        left, top, right, bottom = (edge * scale for edge in place.box)
        around = left - 3, top - 3, right + 3, bottom + 3
        ImageDraw.Draw(picture).rectangle(around, outline=_OUTLINE, width=3)
        return as_file(picture)

    def close(self) -> None:
        for reader in self._readers:
            reader.__exit__()

    def _read(self, item: Item) -> bytes:
        reader = self._readers.pop()  # The last one used may have the container open.
        try:
            return reader.read(item)
        finally:
            self._readers.append(reader)
