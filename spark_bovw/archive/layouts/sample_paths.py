"""Choosing a few entries that show an archive's layout. Each task can sample its own part.

Entries are of one *kind* if their folders look alike, level for level. Of each kind, those with the
first and the last name at each level are kept. So a level has one name in the sample only if
it has one among all.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from posixpath import basename, dirname

from spark_bovw.archive.containers import container_stem
from spark_bovw.archive.entries import IGNORED, Entry
from spark_bovw.archive.layouts.layout import folders_of, split_of_container
from spark_bovw.archive.masks import hint
from spark_bovw.archive.names import is_filler, is_unlabelled, split_in
from spark_bovw.errors import InputError

TABLE_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")

_MOST_TABLES, _OTHER_TABLES = 10_000, 5
_MAY_BE_TABLE = re.compile(
    r"(?i)(?<!readme)(?<!licen[sc]e)\.(csv|tsv|txt|jsonl|xlsx|ods)$|(annotations|\.coco|export|labels)\.(json|xml)$"
)


def sample_paths(entries: Iterable[Entry]) -> list[Entry]:
    """Return the sample, tables included. Sampling the parts' samples gives the same result."""
    ends: dict[Hashable, tuple[tuple[str, str], Entry]] = {}
    tables, others, last = [], list[Entry](), None
    for entry in (entry for entry in entries if entry.reason != "debris"):
        if is_label_table(entry):
            tables.append(entry)
            _check_count(len(tables))
        elif _MAY_BE_TABLE.search(entry.image_id):
            others = sorted([*others, entry], key=_likelihood)[:_OTHER_TABLES]
        elif entry.status != IGNORED and (place := _place(entry)) != last:
            last = place
            for key, name in _names(entry):
                rank = name, repr(place)
                for end, choose in enumerate((min, max)):
                    known = ends.get((key, end), (rank, entry))
                    ends[key, end] = known if choose(known[0], rank) == known[0] else (rank, entry)
    found = {_place(entry): entry for _, entry in ends.values()}
    return sorted([*found.values(), *tables], key=lambda entry: entry.image_id) + others


def is_label_table(entry: Entry) -> bool:
    return basename(entry.member or entry.file).lower() in TABLE_NAMES and not entry.declared


def is_other_table(entry: Entry) -> bool:
    return not is_label_table(entry) and _MAY_BE_TABLE.search(entry.image_id) is not None


def is_likely_image(entry: Entry) -> bool:
    return entry.member != "" and entry.should_be_image and not is_label_table(entry)


def is_named_after_container(entry: Entry) -> bool:
    """As in ImageNet, where n01440764.tar holds n01440764_18.JPEG."""
    return bool(entry.member) and basename(entry.member or "").startswith(
        f"{container_stem(entry.file)}_"
    )


def splits_in(path: str) -> set[str]:
    return {split for name in re.split("[/!]", path) if (split := split_in(name)[0])}


def _place(entry: Entry) -> Hashable:
    where = (entry.file, dirname(entry.member)) if entry.member else dirname(entry.file)
    return (
        where,
        entry.label is None,
        is_likely_image(entry),
        is_named_after_container(entry),
        hint(entry),
    )


def _names(entry: Entry) -> Iterator[tuple[Hashable, str]]:
    """Yield ((kind, level), name) for each name that could put the entry in the sample."""
    outside, inside = folders_of(entry)
    stem = container_stem(entry.file) if entry.member else ""
    looks = [
        (split_in(b)[0], is_filler(b, a), is_unlabelled(b))
        for a, b in pairwise(("", *outside, *inside))
    ]
    container = bool(stem), split_of_container(entry), stem[-1:].isdigit()
    kind = (*looks, len(outside), container, _place(entry)[1:])  # type: ignore[index]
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
