"""Zip files.

Entries carry the offset of their local header, so a task never parses the directory, which is
large in a large file. Where the directory is lost, the local headers are walked instead.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from spark_bovw.archive.entries import DAMAGED, Entry
from spark_bovw.archive.names import member_name
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.storage import Location
from spark_bovw.errors import UnreadableImageError

_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_MAGIC = b"PK\x03\x04"
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800
_PIECE = 1 << 16


class _Header(NamedTuple):
    name: str
    flags: int
    method: int
    crc: int
    stored_size: int
    size: int


class Zip:
    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None:
        self._stream, self._max_bytes = stream, options.max_bytes

    def entries(self, file: str) -> Iterator[Entry]:
        try:
            members = zipfile.ZipFile(self._stream).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            yield from self._salvage(file)
            raise UnreadableImageError(DAMAGED, "the zip file's directory is lost") from error
        for member in sorted(members, key=lambda member: member.header_offset):
            if not member.filename.endswith(("/", "\\")):
                raw = member.filename.encode("utf-8" if member.flag_bits & _UTF8 else "cp437")
                yield Entry(file, member_name(_text(raw)), member.file_size, member.header_offset)

    def read(self, entry: Entry, at_most: int) -> bytes:
        """Never more than the size that was declared, whatever the data would inflate to."""
        header, wanted = self._header(entry.offset), min(entry.size, at_most)
        if header.method == zipfile.ZIP_STORED:
            data = self._stream.read(wanted)
        else:
            data = b"".join(self._inflate(wanted))
        whole = len(data) == entry.size and not header.flags & _SIZES_FOLLOW
        if whole and zlib.crc32(data) != header.crc:
            raise UnreadableImageError("corrupt", "the zip member fails its checksum")
        return data

    def _header(self, offset: int) -> _Header:
        self._stream.seek(offset)
        fixed = self._stream.read(_LOCAL_HEADER.size)
        if len(fixed) < _LOCAL_HEADER.size or not fixed.startswith(_MAGIC):
            raise UnreadableImageError(DAMAGED, "the zip member's header is lost")
        _, flags, method, *checks, name_length, extra_length = _LOCAL_HEADER.unpack(fixed)
        if flags & _ENCRYPTED or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableImageError(
                "unsupported", "the zip member is encrypted, or not deflated"
            )
        raw = self._stream.read(name_length + extra_length)[:name_length]
        return _Header(_text(raw), flags, method, *checks)

    def _inflate(self, at_most: int) -> Iterator[bytes]:
        """Pieces of the deflated data that starts here. The stream is left just after it."""
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        while at_most > 0 and not inflater.eof:
            packed = inflater.unconsumed_tail or self._stream.read(_PIECE)
            try:
                piece = inflater.decompress(packed, min(at_most, 16 * _PIECE))
            except zlib.error as error:
                raise UnreadableImageError("corrupt", f"the zip member: {error}") from error
            if not packed and not piece:
                return
            at_most -= len(piece)
            yield piece
        self._stream.seek(-len(inflater.unused_data), 1)

    def _salvage(self, file: str) -> Iterator[Entry]:
        offset = 0
        while True:
            try:
                header = self._header(offset)
                size, end = header.size, self._stream.tell() + header.stored_size
                if header.method == zipfile.ZIP_DEFLATED and header.flags & _SIZES_FOLLOW:
                    size, end = (
                        sum(map(len, self._inflate(self._max_bytes + 1))),
                        self._stream.tell(),
                    )
                elif header.flags & _SIZES_FOLLOW and not header.name.endswith("/"):
                    return  # Nothing says where such a member ends.
            except UnreadableImageError:
                return
            if not header.name.endswith("/"):
                yield Entry(file, member_name(header.name), size, offset)
            self._stream.seek(end)
            offset = end + max(0, self._stream.read(28).find(_MAGIC))  # past any trailing sizes


def _text(name: bytes) -> str:
    """UTF-8, whatever the flag says: macOS writes it without setting the flag."""
    return name.decode(errors="backslashreplace")
