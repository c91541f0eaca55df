"""Labels and splits from where images lie.

A container counts as if it were unpacked where it lies, less any folder that wraps everything in
the containers. A label that the archive states outright, in a column or a label file, comes first.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from posixpath import basename

from spark_bovw.archive.entries import IGNORED, Entry
from spark_bovw.archive.names import split_named
from spark_bovw.archive.options import IngestOptions

Folders = tuple[str, ...]


def with_labels(entries: Callable[[], Iterable[Entry]], options: IngestOptions) -> Iterator[Entry]:
    """The entries, with what their folders say. `entries` is called once for each pass."""
    images = (e for e in entries() if e.status != IGNORED and e.member != "" and e.should_be_image)
    places = {(e.file if e.member else "", *_place(e), e.label is not None) for e in images}
    places = places or {("", *_place(e), False) for e in entries() if e.status != IGNORED}
    inner = [inside for file, _, inside, _ in places if file]
    # The last folder is never a wrapper: it may be the only class.
    shared = list(takewhile(lambda level: len(set(level)) == 1, zip(*inner, strict=False)))
    wrapper = max(0, min(len(shared), max(map(len, inner), default=0) - 1))
    by_folder = _has_split_folders({outside + inside[wrapper:] for _, outside, inside, _ in places})
    by_name = not by_folder and _is_split({_split_in_name(file) for file, *_ in places})
    stated = any(has_label for *_, has_label in places)
    for entry in entries():
        outside, inside = _place(entry)
        folders, split = outside + inside[wrapper:], entry.split
        if by_folder and folders:
            folders, split = folders[1:], split or split_named(folders[0])
        elif by_name:
            split = split or _split_in_name(entry.file)
        label = entry.label
        if folders and not stated:
            label = folders[0 if options.label_from == "top_folder" else -1]
        yield entry._replace(label=label, split=split)


def normalised(entry: Entry) -> Entry:
    """One spelling for a label with accents, which macOS stores differently from other systems."""
    if entry.label is None or entry.label.isascii():
        return entry
    return entry._replace(label=unicodedata.normalize("NFC", entry.label))


def _place(entry: Entry) -> tuple[Folders, Folders]:
    """The folders that lead to the file, and those inside it."""
    return tuple(entry.file.split("/")[:-1]), tuple((entry.member or "").split("/")[:-1])


def _has_split_folders(paths: set[Folders]) -> bool:
    """Among other folders, train and test are classes, unless train holds folders of its own."""
    tops = {split_named(path[0]) for path in paths if path}
    nested = {split_named(path[0]) for path in paths if len(path) > 1}
    return _is_split(tops) and (None not in tops or "train" in nested)


def _is_split(names: set[str | None]) -> bool:
    return "train" in names and len(names - {None}) > 1


def _split_in_name(file: str) -> str | None:
    """From a shard's name, such as train-00000-of-00002.parquet or cats_test_01.tar."""
    return next(filter(None, map(split_named, re.findall("[a-zA-Z]+", basename(file)))), None)
