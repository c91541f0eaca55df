"""Tar files, plain or compressed, and WebDataset shards.

Entries carry their offset, so that many tasks can share one file. In a compressed file a task
must inflate its way there, which is still far quicker than encoding those images.
"""

import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from posixpath import dirname, join, normpath
from typing import BinaryIO, Self

from spark_bovw.archive.entries import DAMAGED, UNLISTED, Entry
from spark_bovw.archive.layouts.sidecars import Sidecars
from spark_bovw.archive.names import member_name
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import UnreadableImageError
from spark_bovw.storage.location import Location

_USUAL_SIZE = 1 << 14  # Passing over this many bytes costs about as much as listing a member.
_SPARSE = UnreadableImageError("unsupported", "a sparse tar member; pack it without --sparse")
_BROKEN_LINK = UnreadableImageError("missing", "a link to something outside the tar file")


class Tar:
    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None:
        self._label_field = options.label_field
        self._bad_blocks = 0
        self._has_end = False
        outer = self

        class Header(tarfile.TarInfo):
            """Notes the damage that tarfile passes over in silence."""

            @classmethod
            def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
                try:
                    header = super().fromtarfile(archive)
                except tarfile.HeaderError as error:
                    if type(error).__name__ == "InvalidHeaderError":
                        outer._bad_blocks += 1
                    if type(error).__name__ == "EOFHeaderError":
                        outer._has_end = True
                    raise
                outer._has_end = False
                return header

        with _as_damage():
            self._tar = tarfile.open(  # noqa: SIM115 - the stream's owner closes it
                fileobj=stream,
                tarinfo=Header,
                ignore_zeros=True,
                encoding=options.name_encoding or "utf-8",
            )

    def entries(self, file: str, enough: int | None) -> Iterator[Entry]:
        found: list[Entry] = []
        sidecars = Sidecars(self._label_field, self.read)
        try:
            with _as_damage():
                is_whole = self._scan(file, found, sidecars, enough)
        finally:  # What was found before any damage still counts. Labels may follow their image.
            yield from map(sidecars.labelled, sorted(found, key=lambda entry: entry.offset))
        if not is_whole:
            yield Entry(file, "").ignored(UNLISTED)
        elif self._bad_blocks or not self._has_end:
            raise UnreadableImageError(DAMAGED, "the tar file is cut short or has a bad header")

    def read(self, entry: Entry, at_most: int) -> bytes:
        stream = self._tar.fileobj
        assert stream is not None
        with _as_damage():
            stream.seek(entry.offset)
            return stream.read(min(entry.size, at_most))

    def _scan(self, file: str, found: list[Entry], sidecars: Sidecars, enough: int | None) -> bool:
        """Append the members to `found`, and return whether the end of the tar file was reached."""
        stored: dict[str, Entry] = {}
        links: list[tuple[str, str]] = []
        while header := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            if enough and max(len(found), header.offset // _USUAL_SIZE) >= enough:
                return False
            name = member_name(header.name)
            if header.islnk() or header.issym():
                folder = dirname(name) if header.issym() else ""
                links.append((name, member_name(normpath(join(folder, header.linkname)))))
            elif header.isfile():
                entry = Entry(file, name, header.size, header.offset_data)
                if header.issparse():
                    entry = _as_sparse(entry)
                stored[name] = entry
                found.append(sidecars.collect(entry))
        for name, target in links:
            linked = stored.get(target) or Entry(file).rejected(_BROKEN_LINK)
            found.append(linked._replace(member=name))
        return True


def _as_sparse(entry: Entry) -> Entry:
    return entry.rejected(_SPARSE) if entry.should_be_image else entry.ignored("not_an_image")


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UnreadableImageError(
            DAMAGED, f"the rest of the tar file cannot be read: {error}"
        ) from error
