"""Finding a table's images by the ends of their paths, where the starts are absent or foreign."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import islice, product
from posixpath import basename
from urllib.parse import unquote

from spark_bovw.archive.entries import Entry
from spark_bovw.archive.label_tables.paths import ImagePath, tidy
from spark_bovw.archive.layouts.sample_paths import splits_in
from spark_bovw.archive.names import IMAGE_ENDING, composed
from spark_bovw.errors import InputError

SEARCHED = 1_000_000

_ENDING = re.compile(rf"{IMAGE_ENDING}$")
_WINDOWS = re.compile(r"\s*(file:/*)?([A-Za-z]:[\\/]|\\\\)")
_LABEL_STUDIO = re.compile(  # Other sites have such a folder too, but not such names in it.
    r"\s*(?:https?://[^/]*(?=/data/(?:upload/(?:\d+/)?[0-9a-f]{8}-|local-files)))?"
    r"(/data/(?:upload/|local-files/?\?d=).*)"
)
_PROXIED = re.compile(r"\s*(?:https?://[^?]*)?/storage-data/uploaded/\?filepath=(upload/[^&]*)")
# Label Studio keeps an upload in its project's folder, with eight random digits before its name.
_UPLOADED = re.compile(r"(?:/data/upload|(?:[^:]*/)?upload/\d+)/[0-9a-f]{8}-([^/]+)")


def as_served(typed: str) -> str:
    """Turn a Label Studio link to one of its own files into a path. Leave other text as it is."""
    if link := _PROXIED.fullmatch(typed):
        return f"/data/{unquote(link[1].strip())}"
    if not (link := _LABEL_STUDIO.fullmatch(typed)):
        return typed
    return unquote(re.sub(r"/?\?d=/*", "/", link[1].strip(), count=1))


def is_foreign(typed: str) -> bool:
    """Whether it is surely a path on another machine: on Windows, or inside Label Studio."""
    is_served = typed.startswith(("/data/upload/", "/data/local-files/"))
    return bool(is_served or _WINDOWS.match(typed) or _UPLOADED.fullmatch(typed))


class SuffixSearch:
    def __init__(self, images: Callable[[], Iterable[Entry]], table: str) -> None:
        self._images = images
        self._splits = splits_in(table)
        self._by_tail = cache(self._tails)
        self._claimed: dict[ImagePath, str] = {}

    def find(self, typed: str, split: str | None, *, may_start_elsewhere: bool) -> ImagePath | None:
        """Return the image whose path shares the longest suffix with the typed one.

        Ties go to the image in the row's split, or in the split that the table is named for.
        """
        whole = composed(_joined(tidy(typed)))
        found = self._longest(whole, may_start_elsewhere)
        upload = _UPLOADED.fullmatch(whole)
        if upload and not found:
            for name in (basename(whole), upload[1], unquote(upload[1])):
                found = found or self._longest(name, may_start_elsewhere)
        if len(found) > 1:
            splits = {split} if split else self._splits
            found = [path for path in found if splits & splits_in(_joined(path))] or found
        remedy = (
            "write whole paths, or give the right folder as --images and this table as --labels"
        )
        if len(found) > 1:
            first, second = map(_joined, found[:2])
            raise InputError(f"{typed.strip()} may be {first} or {second}; {remedy}")
        if not found:
            return None
        other = self._claimed.setdefault(found[0], whole)
        if may_start_elsewhere and _are_rivals(other, whole):
            raise InputError(f"{_joined(found[0])} may be {other} or {whole}; {remedy}")
        return found[0]

    def _longest(self, whole: str, may_start_elsewhere: bool) -> list[ImagePath]:
        """Return the images that share the longest suffix with the path.

        A suffix does not count if the folder before it is in the archive, and lacks the file.
        """
        names = [name for name in whole.split("/") if name not in ("", "..")]
        lengths = range(min(len(names), self._depth), 0, -1)
        for length, spelled in product(lengths, (composed, _loosely)):
            found = self._by_tail(length, spelled).get(spelled("/".join(names[-length:])), [])
            if not found:
                continue
            if length == len(names):
                return found
            folder_before = names[-length - 1]
            if not may_start_elsewhere or folder_before in self._folders:
                return []
            splits = splits_in("/".join(names[-length - 1 : -1]))
            return [path for path in found if not splits or splits_in(_joined(path)) <= splits]
        return []

    @cached_property
    def _paths(self) -> list[ImagePath]:
        images = islice(self._images(), SEARCHED + 1)
        paths = [ImagePath(entry.file, entry.member) for entry in images]
        if len(paths) > SEARCHED:
            raise InputError(
                f"its paths are not there, and only {SEARCHED:,} images are searched for them; "
                "write each path from the table's folder, with its ending"
            )
        return sorted(paths, key=_joined)

    @cached_property
    def _depth(self) -> int:
        return max((_joined(path).count("/") + 1 for path in self._paths), default=0)

    @cached_property
    def _folders(self) -> set[str]:
        return {name for path in self._paths for name in composed(_joined(path)).split("/")[:-1]}

    def _tails(self, length: int, spelled: Callable[[str], str]) -> dict[str, list[ImagePath]]:
        tails = defaultdict(list)
        for path in self._paths:
            tail = composed("/".join(_joined(path).split("/")[-length:]))
            for key in {spelled(tail), spelled(_ENDING.sub("", tail))}:
                tails[key].append(path)
        return tails


def _are_rivals(one: str, other: str) -> bool:
    """Whether two paths' folders differ but start alike, and so are not one seen from two hosts."""
    first, _, _ = one.rpartition("/")
    second, _, _ = other.rpartition("/")
    return first != second and first.split("/")[:2] == second.split("/")[:2]


def _loosely(path: str) -> str:
    """Windows ignores letter case, and Label Studio rewrites the spaces and marks of an upload."""
    return re.sub(r"[^\w./-]", "", path.replace(" ", "_")).casefold()


def _joined(path: ImagePath) -> str:
    return "/".join(filter(None, path))
