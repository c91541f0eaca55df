"""Turning files into entries, and entries into bytes."""

import io
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, Generic, NamedTuple, Self

from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import MASK, OK, VIDEO, Container, Entry, SourceFile
from spark_bovw.archive.masks import is_mask
from spark_bovw.archive.names import composed, is_named_like_video
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import Place
from spark_bovw.archive.parts.refusal import SceneLimit, kind_of, tiff_kind
from spark_bovw.archive.parts.sources import Source, damage_explained, open_source
from spark_bovw.common.types import Result
from spark_bovw.errors import (
    ArchivedError,
    BlankTileError,
    InputError,
    NotAnImageError,
    UnreachableError,
    UnreadableImageError,
)
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import is_debris
from spark_bovw.vision.formats import SIGNATURE_BYTES, image_format, unknown_content

_READ_BLINDLY = 1 << 24  # A larger file may be a video or a bomb, so its signature is read first.
_HEADER_BYTES = 1 << 14  # A scene is read with so little buffering, since its windows jump about.
_AHEAD_FILES = 4 * THREADS
_AHEAD_BYTES = 1 << 26
_MISSING = UnreadableImageError(
    "missing", "not found: absent, a broken link, a name not in UTF-8, or a key with // or ./"
)
_REFUSALS: dict[type, str] = {ArchivedError: "archived", UnreachableError: "unreachable"}
ACCESS_FAILURES = ("forbidden", *_REFUSALS.values())
"""The reasons for rejection that say nothing of the file itself, and may pass."""


class Attempt(NamedTuple, Generic[Result]):
    verdict: Entry
    """The entry, with its status."""
    result: Result | None
    """What the work gave, if the entry is a usable image."""


def is_container(file: SourceFile) -> bool:
    is_wanted = file.wanted is not None or not is_debris(file.path)
    return file.exists and container_kind(file.path) is not None and is_wanted


class Reader:
    """Reads an archive, and keeps the last container and source open for the next entry."""

    def __init__(
        self, base: Location, options: IngestOptions, scenes: SceneLimit | None = None
    ) -> None:
        """With `scenes`, a slide or a large scene that is not cut into tiles is rejected."""
        self._base = base
        self.options = options
        self._scenes = None if options.tile else scenes
        self._sources: dict[str, Source] = {}  # by its id; there is at most one
        self._opened: dict[str, Container] = {}  # by its file; there is at most one
        self._cleanup = ExitStack()
        self._fetched: dict[Entry, Future[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close_source()
        self._opened = {}
        self._cleanup.close()

    def entries(self, file: SourceFile, enough: int | None = None) -> Iterator[Entry]:
        """What the file holds. Only a container is opened."""
        found: Iterable[Entry]
        if not file.exists:
            found = [Entry(file.path).rejected(_MISSING)]
        elif is_container(file):
            found = self._members(file, enough)
        else:
            found = [Entry(file.path, size=file.size)]
        if file.wanted is not None:
            yield from _named_by(file.wanted, found)
            return
        for entry in found:
            debris = is_debris(entry.file) or is_debris(entry.member or "")
            yield entry.ignored("debris") if debris else entry

    def ahead(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yield the entries, to be `read` in order, while prefetching loose files from a store."""
        waiting: deque[tuple[Entry, Future[bytes] | None]] = deque()
        size = 0
        with ThreadPoolExecutor(THREADS) as pool:
            for entry in entries:
                is_loose = entry.status == OK and entry.member is None and entry.part is None
                is_slow = is_loose and (self._base / entry.file).scheme
                waiting.append((entry, pool.submit(self._read, entry) if is_slow else None))
                size += entry.size
                # Requests go out in bursts. Single ones would keep interrupting the work on images.
                kept = THREADS if len(waiting) > _AHEAD_FILES else len(waiting)
                while len(waiting) > kept or size > _AHEAD_BYTES:
                    first = self._take_first(waiting)
                    size -= first.size
                    yield first
            while waiting:
                yield self._take_first(waiting)

    def _take_first(self, waiting: deque[tuple[Entry, Future[bytes] | None]]) -> Entry:
        """Remove the first entry, and keep its request for the next `read`."""
        entry, fetched = waiting.popleft()
        self._fetched = {entry: fetched} if fetched else {}
        return entry

    def read(self, entry: Entry) -> bytes:
        """The bytes of an image in a supported format, within the limit on size."""
        fetched = self._fetched.pop(entry, None)
        return fetched.result() if fetched else self._read(entry)

    def _read(self, entry: Entry) -> bytes:
        if entry.part:
            with self.source(entry) as source:
                return source.read(Place.parse(entry.part))
        limit = self.options.max_bytes
        if entry.size == 0 and entry.member is None:  # A pipe has no size, and would never end.
            raise unknown_content(b"")
        is_large = entry.size > min(limit, _READ_BLINDLY)
        data = self.raw(entry, SIGNATURE_BYTES if is_large else limit + 1)
        is_image = image_format(data) is not None
        self._refuse_scene(entry, data, is_whole=not is_large)
        if is_image or entry.should_be_image:
            self.options.check_bytes(max(entry.size, len(data)))
        if not is_image and is_named_like_video(entry.image_id):
            raise NotAnImageError("unsupported", "it is a video; set ingest.frame_every to read it")
        if not is_image:
            raise unknown_content(data)
        return self.raw(entry, limit) if len(data) == SIGNATURE_BYTES < entry.size else data

    def _refuse_scene(self, entry: Entry, data: bytes, *, is_whole: bool) -> None:
        """`data` is the entry's file, or only its start."""
        if self._scenes is None or image_format(data) != "TIFF":
            return
        if is_whole:
            self._scenes.check(kind_of(data))
            return
        with _access_errors(), self._stream(entry) as stream:
            self._scenes.check(tiff_kind(stream))

    @contextmanager
    def source(self, entry: Entry) -> Iterator[Source]:
        """Open the source of a part. Damage that is met in the block makes the part unreadable."""
        whole = entry.whole
        with _access_errors(), damage_explained():
            if whole.image_id not in self._sources:
                self._close_source()
                stream = self._stream(whole)
                self._sources[whole.image_id] = open_source(whole.image_id, stream, self.options)
            yield self._sources[whole.image_id]

    def _stream(self, whole: Entry) -> BinaryIO:
        if whole.member is not None:
            self.options.check_bytes(whole.size)
            return io.BytesIO(self.raw(whole, self.options.max_bytes))
        file = self._base / whole.file
        return file.open() if is_named_like_video(whole.file) else file.open(_HEADER_BYTES)

    def _close_source(self) -> None:
        for source in self._sources.values():
            source.stream.close()
        self._sources = {}

    def attempt(self, entry: Entry, work: Callable[[bytes], Result]) -> Attempt[Result]:
        """Apply `work` to the entry's image, or find out why it has none."""
        if entry.status != OK:
            return Attempt(entry, None)
        try:
            return Attempt(entry, work(self.read(entry)))
        except BlankTileError as error:
            return Attempt(entry.ignored(error.reason), None)
        except UnreadableImageError as error:
            if isinstance(error, NotAnImageError) and not entry.should_be_image:
                reason = VIDEO if is_named_like_video(entry.image_id) else "not_an_image"
                return Attempt(entry.ignored(reason), None)
            return Attempt(entry.rejected(error), None)

    def screened(self, entry: Entry, work: Callable[[bytes], Result]) -> Attempt[Result]:
        """Like `attempt`, but also ignores masks. Use it for entries not yet checked."""

        def unless_mask(data: bytes) -> Result | None:
            if self.options.masks != "keep" and is_mask(entry, data, self.options, self._read):
                return None
            return work(data)

        verdict, found = self.attempt(entry, unless_mask)
        if verdict.status == OK and found is None:
            verdict = verdict.ignored(MASK)
        return Attempt(verdict, found)

    def _members(self, file: SourceFile, enough: int | None) -> Iterator[Entry]:
        seen: Counter[str | None] = Counter()
        try:
            with _access_errors():
                for entry in self._container(file.path).entries(file.path, enough):
                    name = entry.member
                    while seen[entry.member]:  # No two members may share a name.
                        seen[name] += 1
                        entry = entry._replace(member=f"{name}#{seen[name]}")
                    seen[entry.member] = 1
                    yield entry
        except UnreadableImageError as error:
            yield Entry(file.path, "").rejected(error)
        else:
            if not seen:
                yield Entry(file.path).ignored("not_an_image")

    def raw(self, entry: Entry, at_most: int) -> bytes:
        """Read up to `at_most` bytes of an entry, whether or not it is an image."""
        with _access_errors():
            if entry.member is None:
                return (self._base / entry.file).read(at_most)
            return self._container(entry.file).read(entry, at_most)

    def _container(self, file: str) -> Container:
        if file not in self._opened:
            self.close()
            kind = container_kind(file)
            location = self._base / file
            assert kind is not None
            stream = self._cleanup.enter_context(location.open())
            self._opened[file] = kind(stream, location, self.options)
        return self._opened[file]


def _named_by(rows: Sequence[Entry], found: Iterable[Entry]) -> Iterator[Entry]:
    """Yield those of a file's entries that a manifest's rows name, each with its row's label."""
    members = {entry.member: entry for entry in found}
    if (whole := members.get("")) and whole.reason in ACCESS_FAILURES:
        refusal = UnreadableImageError(whole.reason, whole.detail or "")
        yield from (row.rejected(refusal) for row in rows)
        return
    alike = {_loosely(name): entry for name, entry in members.items() if name}
    taken: dict[str, Entry] = {}
    for row in rows:
        named = members.get(row.member) or alike.get(_loosely(row.member))
        if named is None:
            yield row.rejected(_MISSING)
            continue
        entry = named._replace(
            label=row.label,
            split=row.split,
            group=row.group,
            declared=True,
            detail=named.detail or row.detail,
            part=row.part,
        )
        if taken.setdefault(entry.image_id, entry) != entry:
            raise InputError(f"two rows disagree about {entry.image_id}")
    yield from sorted(taken.values(), key=lambda entry: entry.offset)


def _loosely(member: str | None) -> str:
    return composed(member or "").strip().replace("\\", "/")


@contextmanager
def _access_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UnreadableImageError(*_MISSING.args) from error
    except PermissionError as error:
        raise UnreadableImageError(_REFUSALS.get(type(error), "forbidden"), str(error)) from error
