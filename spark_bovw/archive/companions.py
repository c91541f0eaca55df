"""Files that belong with a photo, known by their names: a raw twin, or JSON that has its time."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from posixpath import join, split, splitext
from typing import NamedTuple

from spark_bovw.archive.entries import OK, RAW_TWIN, Entry
from spark_bovw.archive.names import composed, is_named_like_picture, is_named_like_raw

_DEVELOPED = (".jpg", ".jpeg", ".jpe", ".heic", ".heif", ".hif")  # what cameras write beside raw
_FORMAT_FOLDERS = ("raw", "raws", "dng", "jpg", "jpgs", "jpeg", "jpegs")
_PIXEL_PART = re.compile(r"\.raw-\d+\..*")  # as in PXL_1.RAW-01.COVER and PXL_1.RAW-02.ORIGINAL

_NUMBERED = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_SUPPLEMENT = "supplemental-metadata"
_LONGEST = 46  # characters before `.json`, to which Google Takeout cuts a name


class Shot(NamedTuple):
    name: str
    """It is the same for the raw and the developed file of one exposure."""
    is_raw: bool


class PhotoName(NamedTuple):
    stem: str
    """The folder and the name, without `ending`."""
    ending: str
    """Empty for a sidecar whose name does not say."""


def shot_of(entry: Entry) -> Shot | None:
    """Return None for a file that is neither raw nor developed by a camera."""
    folder, name = split(composed(entry.member or entry.file))
    stem, ending = splitext(name.lower())
    is_raw = is_named_like_raw(name)
    is_from_camera = is_raw or ending in _DEVELOPED
    if entry.status != OK or entry.declared or not is_from_camera:
        return None
    parent, innermost = split(folder)
    if innermost.lower() in _FORMAT_FOLDERS:
        folder = parent
    return Shot(_place(entry, folder, _PIXEL_PART.sub("", stem)), is_raw)


def with_raw_twins_ignored(entries: Sequence[Entry]) -> list[Entry]:
    shots = [shot_of(entry) for entry in entries]
    twins = {shot._replace(is_raw=True) for shot in shots if shot and not shot.is_raw}
    return [
        entry.ignored(RAW_TWIN) if shot in twins else entry
        for entry, shot in zip(entries, shots, strict=True)
    ]


def names_of_photo(entry: Entry) -> list[PhotoName]:
    """The names by which a sidecar may refer to this photo, the best first."""
    folder, name = split(composed(entry.member or entry.file))
    stem, ending = splitext(name)
    stems = [stem]
    if "-edited" in stem:
        stems.append(stem.replace("-edited", ""))
    plain, number = _without_number(stems[-1])
    if len(plain + ending) > _LONGEST:
        stems.append((plain + ending)[:_LONGEST] + number)
    return [PhotoName(_place(entry, folder, each), ending.lower()) for each in stems]


def photo_named_by(sidecar: Entry) -> PhotoName | None:
    """Read names such as `a.jpg.json`, `a.jpg.supplemental-metadata(1).json` and `a.json`."""
    folder, name = split(composed(sidecar.member or sidecar.file))
    if not name.lower().endswith(".json"):
        return None
    whole, number = _without_number(name[: -len(".json")])
    before, _, last = whole.rpartition(".")
    photo = before if before and _SUPPLEMENT.startswith(last) else whole
    if is_named_like_picture(photo):
        stem, ending = splitext(photo)
        return PhotoName(_place(sidecar, folder, stem + number), ending.lower())
    if sidecar.member and len(whole) != _LONGEST:  # Shards have one of these for every image.
        return None
    return PhotoName(_place(sidecar, folder, photo + number), "")


def time_in_sidecar(data: bytes) -> str | None:
    """The time at which the photo was taken, in UTC, as `2024-05-31 14:02:09`."""
    try:
        seconds = int(json.loads(data)["photoTakenTime"]["timestamp"])
        taken = datetime.fromtimestamp(seconds, UTC)
    except (ValueError, TypeError, KeyError, OverflowError, OSError, RecursionError):
        return None  # It is some other JSON.
    return str(taken.replace(tzinfo=None)) if seconds else None


def _without_number(stem: str) -> tuple[str, str]:
    match = _NUMBERED.fullmatch(stem)
    assert match
    return match[1], match[2] or ""


def _place(entry: Entry, folder: str, name: str) -> str:
    return f"{entry.file}!{join(folder, name)}" if entry.member else join(folder, name)
