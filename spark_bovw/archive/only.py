"""The folders or files of an archive that `--only` names, by their locations."""

from collections.abc import Iterable, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.label_tables.paths import Folder, tidy
from spark_bovw.archive.names import is_named_like_video, may_have_tiles
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location


def places_of(base: Location, prefixes: Iterable[str]) -> tuple[str, ...]:
    """Turn typed prefixes into locations. The result is empty if one names the whole archive."""
    places = []
    for typed in prefixes:
        if not typed.strip():
            raise InputError("--only is empty; name a folder in the archive, or leave it out")
        file, member = (typed, None) if (base / typed).stat() else tidy(typed)
        if (path := (base / file).path_from(base)) is None:
            raise InputError(f"--only {typed} leads outside {base}; give a path relative to that")
        if member is not None:
            raise InputError(
                f"--only {typed} names something inside a tar, zip or Parquet file; name the "
                f"whole file, {file}"
            )
        places.append(str(base / Folder(base).respelled(path)))
    return () if str(base) in places else tuple(sorted({*places}))


def is_below(location: str, places: Sequence[str]) -> bool:
    """Whether it is at or below one of the places."""
    return location in places or location.startswith(_starts(places))


def are_below(locations: pa.ChunkedArray, places: Sequence[str]) -> pa.ChunkedArray:
    below = (pc.starts_with(locations, start) for start in _starts(places))
    return reduce(pc.or_, below, pc.is_in(locations, pa.array(places, pa.string())))


def _may_hold_images(place: str) -> bool:
    return bool(container_kind(place) or may_have_tiles(place) or is_named_like_video(place))


def _starts(places: Sequence[str]) -> tuple[str, ...]:
    folders = [f"{place}/" for place in places]
    containers = [f"{place}!" for place in places if _may_hold_images(place)]
    return (*folders, *containers)
