"""Which of some related files are spare.

A file is spare only if a kept file, which exists and is no link, has the same bytes or gives the
same picture by resizing or recompressing. Every other file is kept.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spark_bovw.learning.search.copies import around_the_best
from spark_bovw.vision.copies import Sketch, are_related, best_turn
from spark_bovw.vision.derivation import Version, gives

ORIGINAL, EXACT, COPY, VARIANT = "original", "exact", "copy", "variant"

_TRIED_SOURCES = 3  # of the kept images, those that look most alike
_ALIKE = 32  # grey levels, by which the previews of a source and its copy may differ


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

    @property
    def best(self) -> File:
        return self.files[0]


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
    found = (_picture(twins, sketch_of) for twins in by_hash.values())
    pictures = sorted(filter(None, found), key=_largest_first)
    numbers = {picture.best.hash: number for number, picture in enumerate(pictures)}
    linked = [[numbers[n] for n in links.get(name, ()) if n in numbers] for name in numbers]
    for members in around_the_best(
        linked, lambda a, b: are_related(pictures[a].sketch, pictures[b].sketch)
    ):
        group = [pictures[number] for number in sorted(members)]
        if sum(len(picture.files) for picture in group) > 1:
            _find_sources(group, lru_cache(_TRIED_SOURCES + 1)(version_of))
            yield from _verdicts(group)


def _picture(twins: list[File], sketch_of: Callable[[File], Sketch | None]) -> _Picture | None:
    names = Counter(name for file in twins for name in (file.real_path, file.inode) if name)
    shared = {file for file in twins if max(names[file.real_path], names[file.inode or ""]) > 1}

    def rank(file: File) -> tuple[object, ...]:
        """A shared file is kept anyway. And `a.jpg` comes before `a (1).jpg`."""
        name = len(file.image_id), file.image_id
        return file.is_link, not file.is_reference, file not in shared, file.in_container, name

    ranked = sorted(twins, key=rank)
    references = [file for file in ranked if file.is_reference][:1]  # One stands for them all.
    files = [file for file in ranked if not file.is_reference or file in references]
    sketch = sketch_of(files[0])
    return _Picture(files, shared, sketch) if sketch else None


def _largest_first(picture: _Picture) -> tuple[object, ...]:
    is_reference = any(file.is_reference for file in picture.files)
    return not is_reference, -np.prod(picture.sketch.size), -picture.best.size, picture.best.hash


def _find_sources(group: list[_Picture], version_of: Callable[[File], Version | None]) -> None:
    """Set `source` on each picture that can be made from a kept one. No source is itself a copy."""

    def is_copy(copy: _Picture, source: _Picture) -> bool:
        is_kept = copy.copies or any(file.is_reference for file in copy.files)
        if is_kept or source.best.is_link or np.greater(copy.sketch.size, source.sketch.size).any():
            return False
        first, second = version_of(source.best), version_of(copy.best)
        return first is not None and second is not None and gives(first, second)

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
        best, has_colour = picture.best, picture.sketch.has_colour
        return (
            not best.is_reference,
            best.is_link,
            -len(picture.copies),
            not has_colour,
            best.modified,
        )

    original = min((picture for picture in group if not picture.source), key=rank)
    for picture in group:
        for file in picture.files:
            found = _kind(file, picture, original)
            is_exact = len(picture.files) > 1
            yield Verdict(file, original.best.image_id, *found, is_exact, picture.sketch.size)


def _kind(file: File, picture: _Picture, original: _Picture) -> tuple[str, str, str | None]:
    """The kind, the reason, and the kept file that makes it spare."""
    if file == original.best:
        return ORIGINAL, "stands for its group", None
    if file.is_link:
        return VARIANT, "a link", None
    if file in picture.shared:
        return VARIANT, "another path leads to this same file", None
    if source := picture.source:
        how = "recompressed" if source.sketch.size == picture.sketch.size else "resized"
        return COPY, how, source.best.image_id
    if file != picture.best:
        return EXACT, "the same bytes", picture.best.image_id
    if best_turn(picture.sketch, original.sketch):
        return VARIANT, "mirrored or turned", None
    return VARIANT, "related, but not shown to be a mere copy", None
