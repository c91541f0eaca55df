"""Zip files.

Entries carry the offset of their local header, so a task never parses the directory, which is
large in a large file. Where the directory is lost, the local headers are walked instead.
"""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from spark_bovw.archive.entries import DAMAGED, UNLISTED, Entry
from spark_bovw.archive.layouts.sidecars import Sidecars
from spark_bovw.archive.names import member_name
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import UnreadableImageError
from spark_bovw.storage.location import Location

_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_MAGIC = b"PK\x03\x04"
_ENCRYPTED = 0x1
_SIZES_FOLLOW = 0x8
_UTF8 = 0x800
_PIECE = 1 << 16
_UNICODE_PATH = 0x7075
_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


class _Member(NamedTuple):
    name: bytes
    is_utf8: bool
    size: int
    offset: int


class _Header(NamedTuple):
    name: bytes
    flags: int
    method: int
    crc: int
    stored_size: int
    size: int


class Zip:
    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None:
        self._stream = stream
        self._options = options

    def entries(self, file: str, enough: int | None) -> Iterator[Entry]:
        damage = None
        try:
            members = [_member(each) for each in zipfile.ZipFile(self._stream).infolist()]
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            members = list(self._salvage())
            damage = UnreadableImageError(DAMAGED, "the zip file's directory is damaged or cut off")
        encoding = self._options.name_encoding or _usual_encoding(members)
        found = []
        for member in sorted(members, key=lambda member: member.offset):
            name = member.name.decode("utf-8" if member.is_utf8 else encoding, "surrogateescape")
            if not name.endswith(("/", "\\")):
                found.append(Entry(file, member_name(name), member.size, member.offset))
        step = math.ceil(len(found) / enough) if enough else 1
        sidecars = Sidecars(self._options.label_field, self.read)
        if step > 1:  # Sample runs of neighbours, to keep images with their label files.
            found = [entry for n, entry in enumerate(found) if n // 8 % (step + 1) == 0]
        yield from sidecars.applied(found)
        if step > 1:
            yield Entry(file, "").ignored(UNLISTED)
        if damage:
            raise damage

    def read(self, entry: Entry, at_most: int) -> bytes:
        """Read at most the member's declared size, however large the data would inflate to."""
        header = self._header(entry.offset)
        wanted = min(entry.size, at_most)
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
            raise UnreadableImageError(DAMAGED, "the zip member's header is damaged")
        fields = _LOCAL_HEADER.unpack(fixed)
        _, flags, method, crc, stored_size, size, name_length, extra_length = fields
        if flags & _ENCRYPTED or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            how = "a password" if flags & _ENCRYPTED else _METHODS.get(method, f"method {method}")
            detail = f"the zip member is packed with {how}; unpack it, or zip it with plain Deflate"
            raise UnreadableImageError("unsupported", detail)
        name = self._stream.read(name_length + extra_length)[:name_length]
        return _Header(name, flags, method, crc, stored_size, size)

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

    def _salvage(self) -> Iterator[_Member]:
        offset = 0
        while True:
            try:
                header = self._header(offset)
                size = header.size
                end = self._stream.tell() + header.stored_size
                if header.method == zipfile.ZIP_DEFLATED and header.flags & _SIZES_FOLLOW:
                    size = sum(map(len, self._inflate(self._options.max_bytes + 1)))
                    end = self._stream.tell()
                elif header.flags & _SIZES_FOLLOW and not header.name.endswith(b"/"):
                    return  # Nothing says where such a member ends.
            except UnreadableImageError:
                return
            yield _Member(header.name, bool(header.flags & _UTF8), size, offset)
            self._stream.seek(end)
            offset = end + max(0, self._stream.read(28).find(_MAGIC))  # past any trailing sizes


def _member(info: zipfile.ZipInfo) -> _Member:
    """Describe a member by its stored name, or by the UTF-8 name that Info-ZIP and WinRAR add."""
    is_utf8 = bool(info.flag_bits & _UTF8)
    extra = info.extra
    name = info.orig_filename.encode("utf-8" if is_utf8 else "cp437")
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        field = extra[4 : 4 + length]
        extra = extra[4 + length :]
        # The field holds its version, the checksum of the name that it is for, and the UTF-8 name.
        is_for_name = kind == _UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(name))
        if is_for_name and field[5:]:
            name = field[5:]
            is_utf8 = True
    return _Member(name, is_utf8, info.file_size, info.header_offset)


def _usual_encoding(members: list[_Member]) -> str:
    """Guess UTF-8, which macOS and Linux write unflagged, or else the specification's cp437."""
    names = b"/".join(member.name for member in members if not member.is_utf8)
    return "utf-8" if names.decode(errors="ignore").encode() == names else "cp437"
