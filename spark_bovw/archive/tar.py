"""Tar files, plain or compressed, and WebDataset shards.

Entries carry their offset, so that many tasks can share one file. In a compressed file a task
must inflate its way there, which is still far quicker than encoding those images.
"""

import json
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from posixpath import basename, dirname, join, normpath, split
from typing import BinaryIO, Self

from spark_bovw.archive.entries import DAMAGED, Entry
from spark_bovw.archive.names import is_debris, member_name
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.storage import Location
from spark_bovw.errors import UnreadableImageError

_LARGEST_LABEL_FILE = 1 << 20


class _Labels:
    """Which image a label file is for.

    WebDataset's key ends at a name's first dot, which would make one sample of all names that start
    with a date. So the longest match comes first.
    """

    def __init__(self) -> None:
        self._by_stem: dict[str, str] = {}
        self._by_key: dict[str, str] = {}

    def add(self, label_file: str, label: str) -> None:
        self._by_stem[label_file.rpartition(".")[0]] = label
        folder, base = split(label_file)
        self._by_key[join(folder, base.partition(".")[0])] = label

    def of(self, image: str) -> str | None:
        stem = image
        while stem not in self._by_stem and "." in basename(stem):
            stem = stem.rpartition(".")[0]
        return self._by_stem.get(stem) or self._by_key.get(image.rpartition(".")[0])


class Tar:
    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None:
        self._label_field = options.label_field
        self._bad_blocks, self._has_end = 0, False
        outer = self

        class Header(tarfile.TarInfo):
            """Notes the damage that tarfile passes over in silence."""

            @classmethod
            def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
                try:
                    header = super().fromtarfile(archive)
                except tarfile.HeaderError as error:
                    outer._bad_blocks += type(error).__name__ == "InvalidHeaderError"
                    outer._has_end |= type(error).__name__ == "EOFHeaderError"
                    raise
                outer._has_end = False
                return header

        with _as_damage():
            self._tar = tarfile.open(  # noqa: SIM115 - the stream's owner closes it
                fileobj=stream, tarinfo=Header, ignore_zeros=True, errors="backslashreplace"
            )

    def entries(self, file: str) -> Iterator[Entry]:
        found: list[Entry] = []
        labels = _Labels()
        try:
            with _as_damage():
                self._scan(file, found, labels)
        finally:  # What was found before any damage still counts. Labels may follow their image.
            for entry in sorted(found, key=lambda entry: entry.offset):
                yield entry._replace(label=labels.of(entry.member or ""))
        if self._bad_blocks or not self._has_end:
            raise UnreadableImageError(DAMAGED, "the tar file is cut short or has a bad header")

    def read(self, entry: Entry, at_most: int) -> bytes:
        stream = self._tar.fileobj
        assert stream is not None
        with _as_damage():
            stream.seek(entry.offset)
            return stream.read(min(entry.size, at_most))

    def _scan(self, file: str, found: list[Entry], labels: _Labels) -> None:
        stored: dict[str, Entry] = {}
        links: list[tuple[str, str]] = []
        while header := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            name = member_name(header.name)
            if header.islnk() or header.issym():
                folder = dirname(name) if header.issym() else ""
                links.append((name, member_name(normpath(join(folder, header.linkname)))))
            elif header.isfile():
                entry = stored[name] = Entry(file, name, header.size, header.offset_data)
                if name.lower().endswith((".cls", ".json")) and not is_debris(name):
                    if self._label_field and (label := self._label(entry)):
                        labels.add(name, label)
                    entry = entry.ignored("not_an_image")
                found.append(entry)
        broken = UnreadableImageError("missing", "a link to something outside the tar file")
        for name, target in links:
            found.append(stored.get(target, Entry(file).rejected(broken))._replace(member=name))

    def _label(self, entry: Entry) -> str | None:
        with suppress(ValueError):  # Other JSON, such as captions or boxes, holds no label.
            value = text = self.read(entry, _LARGEST_LABEL_FILE).decode("utf-8-sig").strip()
            if entry.image_id.lower().endswith(".json"):
                value = json.loads(text)
            if isinstance(value, dict):
                value = value.get(self._label_field, value.get("cls"))
            if isinstance(value, str | int | float):
                return str(value).strip()
        return None


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UnreadableImageError(DAMAGED, f"the tar file cannot be read on: {error}") from error
