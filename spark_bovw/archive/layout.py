"""Labels and splits from where images lie.

A container counts as if it were unpacked where it lies, less any folder that wraps everything in
the containers. A label that the archive states outright, in a column or a label file, comes first.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from posixpath import basename

from spark_bovw.archive.entries import IGNORED, Entry
from spark_bovw.archive.names import split_named
from spark_bovw.archive.options import IngestOptions

Folders = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    wrapper: int = 0
    """How many folders wrap everything in the containers."""
    split_by_folder: bool = False
    split_by_name: bool = False
    states_labels: bool = True

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Layout":
        """From all of an archive's entries, or from their `witnesses`."""
        counted = [entry for entry in entries if entry.status != IGNORED]
        places = {
            (e.file if e.member else "", *_place(e), e.label is not None)
            for e in filter(_is_likely_image, counted)
        } or {("", *_place(e), False) for e in counted}
        inner = [inside for file, _, inside, _ in places if file]
        # The last folder is never a wrapper: it may be the only class.
        shared = list(takewhile(lambda level: len(set(level)) == 1, zip(*inner, strict=False)))
        wrapper = max(0, min(len(shared), max(map(len, inner), default=0) - 1))
        by_folder = _has_split_folders({out + inside[wrapper:] for _, out, inside, _ in places})
        by_name = not by_folder and _is_split({_split_in_name(file) for file, *_ in places})
        return cls(wrapper, by_folder, by_name, any(has_label for *_, has_label in places))

    def labelled(self, entry: Entry, options: IngestOptions) -> Entry:
        """The entry, with what its folders say."""
        outside, inside = _place(entry)
        folders, split, label = outside + inside[self.wrapper :], entry.split, entry.label
        if self.split_by_folder and folders:
            folders, split = folders[1:], split or split_named(folders[0])
        elif self.split_by_name:
            split = split or _split_in_name(entry.file)
        if folders and not self.states_labels and options.label_from != "no_folder":
            label = folders[0 if options.label_from == "top_folder" else -1]
        # One spelling for accents, which macOS stores differently from other systems.
        return entry._replace(label=label and unicodedata.normalize("NFC", label), split=split)


def witnesses(entries: Iterable[Entry]) -> list[Entry]:
    """A few of the entries that show the same layout as all, also when joined with others'.

    Of entries that are alike in all that `Layout.of` asks, the first and the last by their folders
    are enough: what these two share, all share.
    """
    ends: dict[Hashable, tuple[Entry, Entry]] = {}
    for entry in (entry for entry in entries if entry.status != IGNORED):
        outside, inside = _place(entry)
        sides = tuple(map(split_named, outside)), tuple(map(split_named, inside))
        named = (_split_in_name(entry.file),) if entry.member else ()
        kind = sides, named, entry.label is None, _is_likely_image(entry)
        first, *_, last = sorted((*ends.get(kind, (entry,)), entry), key=lambda e: _place(e)[1])
        ends[kind] = first, last
    return [entry for pair in ends.values() for entry in pair]


def _is_likely_image(entry: Entry) -> bool:
    return entry.member != "" and entry.should_be_image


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
