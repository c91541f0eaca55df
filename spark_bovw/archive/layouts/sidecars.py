"""Label files: a `.cls` or `.json` beside each image, as WebDataset and img2dataset write them."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from posixpath import basename, join, split

from spark_bovw.archive.entries import OK, Entry, as_label
from spark_bovw.archive.spelling import plain_label
from spark_bovw.errors import UnreadableImageError
from spark_bovw.storage.ownership import is_debris

ENDINGS = (".cls", ".json")
_LARGEST = 1 << 20


class Sidecars:
    """Matches label files to their images.

    WebDataset's key ends at a name's first dot, which would make one sample of all names that start
    with a date. So the longest match comes first.
    """

    def __init__(self, field: str, read: Callable[[Entry, int], bytes]) -> None:
        self._field = field
        self._read = read
        self._by_stem: dict[str, str] = {}
        self._by_key: dict[str, str] = {}

    def collect(self, entry: Entry) -> Entry:
        """If the entry is a label file, record its label and mark the entry as not an image."""
        name = entry.member or entry.file
        if entry.status != OK or not name.lower().endswith(ENDINGS) or is_debris(name):
            return entry
        try:
            label = self._label(entry) if self._field and entry.size else None
        except UnreadableImageError as error:
            return entry.rejected(error)
        except RecursionError:
            return entry.rejected(UnreadableImageError("corrupt", "its JSON is nested too deeply"))
        if label:
            folder, base = split(name)
            self._by_stem[name.rpartition(".")[0]] = label
            self._by_key[join(folder, base.partition(".")[0])] = label
        return entry.ignored("not_an_image")

    def labelled(self, entry: Entry) -> Entry:
        stem = name = entry.member or entry.file
        while stem not in self._by_stem and "." in basename(stem):
            stem = stem.rpartition(".")[0]
        label = self._by_stem.get(stem) or self._by_key.get(name.rpartition(".")[0])
        return entry._replace(label=label) if label else entry

    def applied(self, entries: Sequence[Entry]) -> list[Entry]:
        collected = [self.collect(entry) for entry in entries]  # Labels may follow their image.
        return [self.labelled(entry) for entry in collected]

    def _label(self, entry: Entry) -> str | None:
        data = self._read(entry, _LARGEST)
        with suppress(ValueError):  # Other JSON, such as boxes, holds no label.
            text = data.decode("utf-8-sig").strip()
            value = json.loads(text) if entry.image_id.lower().endswith(".json") else text
            is_named = isinstance(value, dict)
            if isinstance(value, dict):
                if value.get("label_source") == "":  # as `select` marks an image with no label
                    return None
                value = value.get(self._field, value.get("cls"))
            if isinstance(value, list) and all(isinstance(tag, str) for tag in value):
                return as_label(map(plain_label, value)) if is_named else None
            if isinstance(value, str | int | float):
                return plain_label(str(value))
        return None
