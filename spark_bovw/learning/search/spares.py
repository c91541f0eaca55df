"""Which of some related files are spare.

A file is spare only if one kept file, which exists and is no link, holds all that it holds and
stands for all that it stands for. The first is a matter of their bytes: the picture, which may be
resized or recompressed, and the metadata. The second is a matter of where they lie: their labels,
their companions and their age. Every other file is kept.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spark_bovw.learning.search.copies import around_the_best
from spark_bovw.vision.copies import Sketch, are_related, best_turn
from spark_bovw.vision.derivation import MOST_PIXELS, Version, gives, held_only_by

ORIGINAL = "original"
EXACT = "exact"
COPY = "copy"
VARIANT = "variant"

_TRIED_SOURCES = 3  # of the kept images, those that look most alike
_ALIKE = 32  # grey levels, by which the previews of a source and its copy may differ
_MOMENT = 2 * 10**9  # nanoseconds
_DAY = 86_400 * 10**9
_TRASH = re.compile(
    r"(^|[/!])[\W_]*(trash(ed|es| ?can)?|(recycle|recycling)[ ._]?bin|bin|(recently )?deleted"
    r"( items| files| photos)?|to[ _-]?delete|papierkorb|corbeille|papelera|cestino|lixeira"
    r"|prullenbak)(-\d+)?/",
    re.IGNORECASE,
)


class File(NamedTuple):
    """A file that has just been read, and has not changed since it was indexed."""

    image_id: str
    hash: str
    size: int
    modified: int
    in_container: bool
    is_link: bool
    real_path: str
    inode: str | None
    is_reference: bool
    """It is in the index that the others are checked against."""
    is_part: bool = False
    """It is a tile, a frame or a page, which cannot be deleted alone, and replaces no file."""
    labels: frozenset[str] = frozenset()
    """Its class, or its tags."""
    is_stated: bool = False
    """A table or a label file states its labels. A folder's name may be no class at all."""
    has_companion: bool = False
    """Another file belongs to it by its name, as a sidecar, a raw twin or a video does."""

    @property
    def is_in_trash(self) -> bool:
        return _TRASH.search(self.image_id) is not None


class Verdict(NamedTuple):
    file: File
    group: str
    kind: str
    reason: str
    copy_of: str | None
    """The kept file that makes this one spare."""
    exact: bool
    """Another file in the group has the same bytes."""
    size: tuple[int, int]
    """Width and height."""

    @property
    def keep(self) -> bool:
        return self.kind in (ORIGINAL, VARIANT)


@dataclass
class _Picture:
    """The files that have the same bytes."""

    files: list[File]
    """The best first."""
    shared: set[File]
    """The files that another listed path also leads to, as through a link."""
    sketch: Sketch
    source: "_Picture | None" = None
    copies: list["_Picture"] = field(default_factory=list)
    extra: str | None = None
    """What it holds that is lacking in a file which gives its pixels."""

    @property
    def best(self) -> File:
        return self.files[0]


class _Keeper(NamedTuple):
    """A kept file that may make others spare."""

    file: File
    picture: _Picture


class _Finding(NamedTuple):
    kind: str
    reason: str
    copy_of: str | None = None


class _Versions:
    """Decodes files, and holds the latest few, up to a number of pixels."""

    def __init__(self, version_of: Callable[[File], Version | None]) -> None:
        self._version_of = version_of
        self._held: dict[File, Version] = {}

    def of(self, file: File) -> Version | None:
        version = self._held.pop(file, None)
        while len(self._held) > _TRIED_SOURCES or self._pixels() > MOST_PIXELS:
            del self._held[next(iter(self._held))]
        if version := version or self._version_of(file):
            self._held[file] = version
        return version

    def _pixels(self) -> int:
        return sum(math.prod(each.pixels.size) for each in self._held.values())


def judge(
    files: Sequence[File],
    links: Mapping[str, Sequence[str]],
    sketch_of: Callable[[File], Sketch | None],
    version_of: Callable[[File], Version | None],
) -> Iterator[Verdict]:
    """Yield a verdict for each file in a group. `links` maps each hash to its related hashes.

    The two functions give None for a file that has gone in the last moments. It is left out.
    """
    by_hash = defaultdict(list)
    for file in files:
        by_hash[file.hash].append(file)

    def likeliest_first(picture: _Picture) -> tuple[object, ...]:
        """Of pictures of one size, that with most relatives is likeliest to be related to all."""
        return _largest_first(picture, len(links.get(picture.best.hash, ())))

    found = (_picture(twins, sketch_of) for twins in by_hash.values())
    pictures = sorted(filter(None, found), key=likeliest_first)
    numbers = {picture.best.hash: number for number, picture in enumerate(pictures)}
    linked = [[numbers[n] for n in links.get(name, ()) if n in numbers] for name in numbers]

    def are_relatives(first: int, second: int) -> bool:
        return are_related(pictures[first].sketch, pictures[second].sketch)

    for members in around_the_best(linked, are_relatives):
        group = sorted((pictures[number] for number in members), key=_largest_first)
        if sum(len(picture.files) for picture in group) > 1:
            _find_sources(group, _Versions(version_of).of)
            yield from _verdicts(group)


def _picture(twins: list[File], sketch_of: Callable[[File], Sketch | None]) -> _Picture | None:
    names = Counter(name for file in twins for name in (file.real_path, file.inode) if name)
    shared = {file for file in twins if max(names[file.real_path], names[file.inode or ""]) > 1}
    oldest = min(file.modified for file in twins)

    def rank(file: File) -> tuple[object, ...]:
        """Files that are kept anyway come first, then the oldest; `a.jpg` before `a (1).jpg`."""
        return (
            file.is_link,
            file.is_part,
            not file.is_reference,
            file.is_in_trash,
            file not in shared,
            not file.has_companion,
            not file.is_stated,
            -len(file.labels),
            file.in_container,
            (file.modified - oldest) // _MOMENT,
            len(file.image_id),
            file.image_id,
        )

    ranked = sorted(twins, key=rank)
    references = [file for file in ranked if file.is_reference][:1]  # One stands for them all.
    files = [file for file in ranked if not file.is_reference or file in references]
    sketch = sketch_of(files[0])
    return _Picture(files, shared, sketch) if sketch else None


def _largest_first(picture: _Picture, relatives: int = 0) -> tuple[object, ...]:
    is_reference = any(file.is_reference for file in picture.files)
    pixels = math.prod(picture.sketch.size)
    return not is_reference, -pixels, -relatives, -picture.best.size, picture.best.hash


def _find_sources(group: list[_Picture], version_of: Callable[[File], Version | None]) -> None:
    """Set `source` on each picture that can be made from a kept one. No source is itself a copy."""

    def is_copy(copy: _Picture, source: _Picture) -> bool:
        is_kept = copy.copies or any(file.is_reference for file in copy.files)
        if is_kept or source.best.is_link or np.greater(copy.sketch.size, source.sketch.size).any():
            return False
        if math.prod(copy.sketch.size) > MOST_PIXELS:
            return False
        first = version_of(source.best)
        second = version_of(copy.best)
        if first is None or second is None or not gives(first, second):
            return False
        copy.extra = held_only_by(second, first)
        return copy.extra is None

    previews = np.array([picture.sketch.preview.ravel() for picture in group], np.int16)
    for number, picture in enumerate(group):
        gaps = np.abs(previews[:number] - previews[number])
        order = np.argsort(gaps.sum(axis=1), kind="stable")
        alike = (group[n] for n in order[gaps.max(axis=1, initial=0)[order] <= _ALIKE])
        kept = [other for other in alike if not other.source][:_TRIED_SOURCES]
        if source := next((other for other in kept if is_copy(picture, other)), None):
            pairs = [(picture, source)]
        else:  # A larger file of the same size in pixels may be this one, saved again.
            pairs = [(other, picture) for other in kept if is_copy(other, picture)]
        for copy, source in pairs:
            copy.source = source
            source.copies.append(copy)


def _verdicts(group: list[_Picture]) -> Iterator[Verdict]:
    def rank(picture: _Picture) -> tuple[object, ...]:
        best = picture.best
        has_colour = picture.sketch.has_colour
        return (
            not best.is_reference,
            best.is_link,
            best.is_in_trash,
            -len(picture.copies),
            not has_colour,
            best.modified,
        )

    original = min((picture for picture in group if not picture.source), key=rank)
    keepers: dict[str, list[_Keeper]] = {}
    for picture in sorted(group, key=lambda picture: picture.source is not None):
        own: list[_Keeper] = []
        keepers[picture.best.hash] = own
        inherited = keepers[picture.source.best.hash] if picture.source else []
        seen = set()
        for file in picture.files:
            found = _finding(file, picture, original, [*inherited, *own])
            verdict = Verdict(
                file=file,
                group=original.best.image_id,
                kind=found.kind,
                reason=found.reason,
                copy_of=found.copy_of,
                exact=len(picture.files) > 1,
                size=picture.sketch.size,
            )
            # Of many files that stand for the same, the first is enough to compare others with.
            standing = file.labels, file.has_companion, file in picture.shared
            if verdict.keep and not (file.is_link or file.is_part) and standing not in seen:
                seen.add(standing)
                own.append(_Keeper(file, picture))
            yield verdict


def _finding(file: File, picture: _Picture, original: _Picture, keepers: list[_Keeper]) -> _Finding:
    """`keepers` are the kept files that hold all that is in the file's bytes."""
    if file == original.best:
        return _Finding(ORIGINAL, "stands for its group")
    if file.is_link:
        return _Finding(VARIANT, "a link")
    if file.is_part:
        return _Finding(VARIANT, "a part of a larger file")
    if file in picture.shared:
        return _Finding(VARIANT, "another path leads to this same file")
    loss = None
    for keeper in keepers:
        is_resized = keeper.picture.sketch.size != picture.sketch.size
        loss = _loss(file, keeper.file, is_resized=is_resized)
        if loss is None and keeper.picture is picture:
            return _Finding(EXACT, "the same bytes", keeper.file.image_id)
        if loss is None:
            return _Finding(COPY, "resized" if is_resized else "recompressed", keeper.file.image_id)
    if loss:
        return _Finding(VARIANT, loss)
    if picture.extra:
        return _Finding(VARIANT, f"holds {picture.extra} that the other file lacks")
    if best_turn(picture.sketch, original.sketch):
        return _Finding(VARIANT, "mirrored or turned")
    return _Finding(VARIANT, "related, but not shown to be a mere copy")


def _loss(file: File, kept: File, *, is_resized: bool) -> str | None:
    """Why `kept` cannot stand for `file`, though it holds all that is in that one's bytes."""
    if file.has_companion:
        return "another file belongs to it, such as a sidecar, a raw twin or a video"
    # A folder's name may be no class, so any label of the kept file will do in its place.
    keeps_labels = file.labels <= kept.labels if file.is_stated else bool(kept.labels)
    if file.labels and not keeps_labels:
        return "has a label that the other file lacks"
    if kept.is_in_trash and not file.is_in_trash:
        return "the other file is in the trash"
    # A file's time is often all that dates a picture. A container's time dates none of its members.
    is_dated = not (is_resized or file.in_container or file.is_in_trash or kept.is_reference)
    if is_dated and file.modified < kept.modified - _DAY:
        return "is older than the other file"
    return None
