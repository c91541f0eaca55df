"""Names for a data set's folders and files. None can lead outside it, or mislead its readers."""

import re
from collections import Counter
from collections.abc import Collection
from posixpath import basename, splitext

from spark_bovw.archive.names import composed, is_filler, is_unlabelled
from spark_bovw.archive.parts.places import split_part
from spark_bovw.common.randomness import digest
from spark_bovw.storage.ownership import is_debris

UNLABELLED = "unlabelled"

_PLAIN = re.compile(r"[^\W_]([\w ,+&'()-]{0,58}[\w)])?")
# We, or Hugging Face's `datasets`, would take such a word for a split.
_SPLIT = re.compile(
    r"(?i)train|test|(?<![a-z])(val|valid|validation|dev|eval[a-z]*|holdout)(?![a-z])"
)
_DEVICE = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")  # names that Windows reserves
_ENDINGS = {"JPEG": "jpg", "JPEG2000": "jp2", "DICOM": "dcm"}


def class_folders(labels: Collection[str]) -> dict[str, str]:
    """A label is its folder's name if that is safe, also on a disk that ignores letter case."""
    alike = Counter(composed(label).casefold() for label in labels)

    def is_safe(label: str) -> bool:
        is_special = _SPLIT.search(label) or _DEVICE.fullmatch(label) or is_debris(f"{label}/")
        is_special = is_special or is_unlabelled(label) or is_filler(label, "")
        is_alone = alike[composed(label).casefold()] == 1
        return bool(_PLAIN.fullmatch(label)) and is_alone and not is_special

    return {label: label if is_safe(label) else _unique(label, label) for label in labels}


def file_stem(image_id: str) -> str:
    """Return a unique file name with no dot in it, since a dot would end a WebDataset key."""
    source, part = split_part(image_id)
    _, _, inner_path = source.rpartition("!")
    stem, _ = splitext(basename(inner_path))
    return _unique(f"{stem[:16]} {part}" if part else stem, image_id)


def ending_of(image_format: str) -> str:
    return _ENDINGS.get(image_format, image_format.lower())


def _unique(text: str, identity: str) -> str:
    words = [word for word in re.findall(r"[^\W_]+", composed(text)) if not _SPLIT.search(word)]
    readable = "_".join(words)[:40]
    return f"{readable}-{digest(identity)}" if readable else digest(identity)
