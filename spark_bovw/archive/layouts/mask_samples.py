"""Finding out from a few files which names in an archive stand for masks."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import dirname

from spark_bovw.archive import masks
from spark_bovw.archive.entries import MASK, Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.sequences import evenly
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.vision.masks import looks_like_mask

_OPENED = 7  # how many folders are sampled for each hint, and how many files in each folder


def confirmed_hints(
    base: Location, images: Sequence[Entry], options: IngestOptions
) -> frozenset[str]:
    """Return each `masks.hint` for which most sampled files in every sampled folder are masks."""
    groups: defaultdict[str | None, dict[str, list[Entry]]] = defaultdict(dict)
    for entry in images:
        groups[masks.hint(entry)].setdefault(dirname(entry.image_id), []).append(entry)
    with Reader(base, options) as reader:

        def is_drawing(entry: Entry) -> bool | None:
            picture = reader.attempt(entry, lambda data: masks.picture(data, options)).result
            return None if picture is None else looks_like_mask(picture)

        found = frozenset(
            hint
            for hint, folders in groups.items()
            if hint
            and all(are_mostly_masks(reader, each) for each in evenly([*folders.values()], _OPENED))
        )
        others = evenly([entry for entry in images if masks.hint(entry) not in found], _OPENED)
        if found and options.masks == "auto" and all(map(is_drawing, others)):
            example = next(entry for entry in images if masks.hint(entry) in found)
            raise InputError(
                f"{example.image_id} looks like a segmentation mask, but so do the "
                "other images. To use them all, add --set ingest.masks=keep; to leave out those "
                "that are named like masks, --set ingest.masks=ignore"
            )
    return found


def are_mostly_masks(reader: Reader, entries: Sequence[Entry]) -> bool:
    verdicts = [reader.screened(entry, len).verdict for entry in evenly(entries, _OPENED)]
    return 2 * sum(each.reason == MASK for each in verdicts) > len(verdicts)
