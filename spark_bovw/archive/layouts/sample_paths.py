"""Choosing a few entries that show an archive's layout. Each task can sample its own part.

Entries are of one *kind* if their folders look alike, level for level. Of each kind, those with the
first and the last name at each level are kept. So a level has one name in the sample only if
it has one among all.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from posixpath import basename, dirname
from typing import NamedTuple

from spark_bovw.archive.containers import container_stem
from spark_bovw.archive.entries import IGNORED, Entry
from spark_bovw.archive.layouts.layout import folders_of, split_of_container
from spark_bovw.archive.masks import hint
from spark_bovw.archive.names import is_filler, is_unlabelled, split_in
from spark_bovw.errors import InputError

TABLE_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")

_MOST_TABLES = 10_000
_OTHER_TABLES = 5
_MAY_BE_TABLE = re.compile(
    r"(?i)(?<!readme)(?<!licen[sc]e)\.(csv|tsv|txt|jsonl|xlsx|ods|geojson)$|(annotations|\.coco|export|labels)\.(json|xml)$"
)


class _Traits(NamedTuple):
    is_unlabelled: bool
    is_likely_image: bool
    is_named_after_container: bool
    mask_hint: str | None


class _Place(NamedTuple):
    """Entries with the same place show the same about the layout."""

    folder: str | tuple[str, str]
    """Inside a container, that file and the folder in it."""
    traits: _Traits

    def __str__(self) -> str:
        return repr((self.folder, *self.traits))


class _Candidate(NamedTuple):
    rank: tuple[str, str]
    entry: Entry


def sample_paths(entries: Iterable[Entry]) -> list[Entry]:
    """Return the sample, tables included. Sampling the parts' samples gives the same result."""
    ends: dict[Hashable, tuple[_Candidate, _Candidate]] = {}
    tables: list[Entry] = []
    others: list[Entry] = []
    previous = None
    for entry in entries:
        if entry.reason == "debris":
            continue
        if is_label_table(entry):
            tables.append(entry)
            _check_count(len(tables))
        elif _MAY_BE_TABLE.search(entry.image_id):
            others = sorted([*others, entry], key=_likelihood)[:_OTHER_TABLES]
        elif entry.status != IGNORED:
            place = _place(entry)
            if place != previous:
                _consider(ends, entry, place)
            previous = place
    found = {_place(end.entry): end.entry for pair in ends.values() for end in pair}
    return sorted([*found.values(), *tables], key=lambda entry: entry.image_id) + others


def _consider(
    ends: dict[Hashable, tuple[_Candidate, _Candidate]], entry: Entry, place: _Place
) -> None:
    """Keep the entry in `ends` wherever its name is the first or the last of a kind and level."""
    tie_breaker = str(place)
    for key, name in _names(entry, place.traits):
        candidate = _Candidate((name, tie_breaker), entry)
        first, last = ends.get(key, (candidate, candidate))
        if candidate.rank < first.rank:
            first = candidate
        if candidate.rank > last.rank:
            last = candidate
        ends[key] = first, last


def is_label_table(entry: Entry) -> bool:
    return basename(entry.member or entry.file).lower() in TABLE_NAMES and not entry.declared


def is_other_table(entry: Entry) -> bool:
    return not is_label_table(entry) and _MAY_BE_TABLE.search(entry.image_id) is not None


def is_likely_image(entry: Entry) -> bool:
    return entry.member != "" and entry.should_be_image and not is_label_table(entry)


def is_named_after_container(entry: Entry) -> bool:
    """As in ImageNet, where n01440764.tar holds n01440764_18.JPEG."""
    if not entry.member:
        return False
    return basename(entry.member).startswith(f"{container_stem(entry.file)}_")


def splits_in(path: str) -> set[str]:
    splits = (split_in(name).split for name in re.split("[/!]", path))
    return {split for split in splits if split}


def _place(entry: Entry) -> _Place:
    folder = (entry.file, dirname(entry.member)) if entry.member else dirname(entry.file)
    traits = _Traits(
        is_unlabelled=entry.label is None,
        is_likely_image=is_likely_image(entry),
        is_named_after_container=is_named_after_container(entry),
        mask_hint=hint(entry),
    )
    return _Place(folder, traits)


def _names(entry: Entry, traits: _Traits) -> Iterator[tuple[Hashable, str]]:
    """Yield ((kind, level), name) for each name that could put the entry in the sample."""
    outside, inside = folders_of(entry)
    stem = container_stem(entry.file) if entry.member else ""
    looks = [
        (split_in(name).split, is_filler(name, parent), is_unlabelled(name))
        for parent, name in pairwise(("", *outside, *inside))
    ]
    container = bool(stem), split_of_container(entry), stem[-1:].isdigit()
    kind = (*looks, len(outside), container, traits)
    for level, name in enumerate((*outside, *inside, stem, re.sub(r"\d", "", stem))):
        yield (kind, level), name


def _likelihood(table: Entry) -> tuple[bool, int, str]:
    return "validation" not in splits_in(table.image_id), table.image_id.count("/"), table.image_id


def _check_count(tables: int) -> None:
    if tables > _MOST_TABLES:
        raise InputError(
            f"more than {_MOST_TABLES:,} label tables lie beside the images; join them into one, "
            "and give that as --images"
        )
