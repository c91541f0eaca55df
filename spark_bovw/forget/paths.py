"""What each path in the user's table refers to.

It is taken as relative to the table's folder. Only if no file is or was there is it taken as
relative to an archive, and then as a path in an archive that has moved.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from posixpath import basename

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.entries import key_of
from spark_bovw.archive.items import ItemReader, items_of
from spark_bovw.archive.label_tables.paths import tidy
from spark_bovw.archive.locating import rows_at
from spark_bovw.archive.names import composed
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import source_of, sources_of
from spark_bovw.common.types import Mask
from spark_bovw.errors import InputError
from spark_bovw.forget.rows import FoundRow, OutputTables
from spark_bovw.storage.location import Location

_resolved = lru_cache(4096)(Location.resolved)


@dataclass(frozen=True, kw_only=True)
class PathMatch:
    path: str
    places: set[str]
    """The locations that it may spell."""
    present: set[str]
    """The hashes of the files that are there now."""
    rows: Sequence[FoundRow]
    doubt: str | None = None
    """If it has no rows, a location at which the image may have been before its archive moved."""

    @property
    def locations(self) -> set[str]:
        return self.places | {row.location for row in self.rows}

    @property
    def hashes(self) -> set[str]:
        """Those of all the pictures that it has held."""
        return self.present | {row.hash for row in self.rows if row.hash}


def match_paths(
    paths: Sequence[str], start: Location, tables: OutputTables, options: IngestOptions
) -> tuple[list[PathMatch], dict[str, str]]:
    """Return a match for each distinct path, and the hash at each of their places with a file."""
    places = {path: {str(start / each) for each in spellings_of(path)} for path in paths}
    all_places = {place for own in places.values() for place in own}
    present = hashes_at(all_places, options)
    ids = {composed(spelling) for path in places for spelling in spellings_of(path)}
    ids |= {composed(tail) for place in all_places for tail in tails_of(place)}
    by_place: dict[str, list[FoundRow]] = defaultdict(list)
    by_id: dict[str, list[FoundRow]] = defaultdict(list)
    for row in tables.rows_where(partial(_are_named, set(map(_canonical, all_places)), ids)):
        for place in _with_source(_canonical(row.location)):
            by_place[place].append(row)
        for image_id in _with_source(composed(_relative_id(row.image_id, row.location))):
            by_id[image_id].append(row)
    matches = []
    for path, own in places.items():
        match = PathMatch(
            path=path,
            places=own,
            present={present[place] for place in own if place in present},
            rows=[row for place in own for row in by_place[_canonical(place)]],
        )
        if not (match.rows or match.present):
            match = _in_an_archive(match, by_id)
            _require_one_picture(match)
        matches.append(match)
    return matches, present


def _with_source(name: str) -> set[str]:
    """A path that names a scene or a video stands for all its parts."""
    return {name, source_of(name)}


def spellings_of(path: str) -> set[str]:
    file, member = tidy(path)
    return {path, file if member is None else f"{file}!{member}"}


def tails_of(path: str) -> Iterator[str]:
    """Yield the path, and then what follows each of its slashes."""
    yield path
    while "/" in path:
        _, path = path.split("/", 1)
        yield path


def hashes_at(wanted: Iterable[str], options: IngestOptions) -> dict[str, str]:
    """Hash the file at each of these locations that has one."""
    locations = sorted(wanted)
    with ItemReader(options) as reader:
        found = reader.results(items_of(rows_at(locations, options)), key_of)
    return {location: each for location, each in zip(locations, found, strict=True) if each}


def _in_an_archive(match: PathMatch, by_id: Mapping[str, list[FoundRow]]) -> PathMatch:
    ids = map(composed, spellings_of(match.path))
    rows = [row for image_id in ids for row in by_id.get(image_id, ())]
    rows = [row for row in rows if row.image_id != row.location]
    if rows:
        return replace(match, rows=rows)
    return _before_a_move(match, by_id)


def _before_a_move(match: PathMatch, by_id: Mapping[str, list[FoundRow]]) -> PathMatch:
    """Find the rows that a file had before its archive moved.

    Their id ends its path, and their archive is gone. Unless that had the same name as the file's
    archive has, they may be another picture's.
    """
    sure = []
    doubtful = []
    for place in map(composed, match.places):
        for tail in tails_of(place):
            for row in by_id.get(tail, ()):
                relative_id = _relative_id(row.image_id, row.location)
                old = Location.parse(row.location.removesuffix(relative_id))
                if old.scheme or old.stat():
                    continue
                if composed(old.name) == Location.parse(place.removesuffix(tail)).name:
                    sure.append(row)
                else:
                    doubtful.append(row.location)
    if sure:
        return replace(match, rows=sure)
    return replace(match, doubt=min(doubtful, default=None))


def _relative_id(image_id: str, location: str) -> str:
    """An image from outside its archive has its location as its id. Its folder stands for one."""
    if image_id != location:
        return image_id
    file, _ = readings_of(location)[0]
    folder = file.rpartition("/")[0]
    return location.removeprefix(f"{folder}/")


def _require_one_picture(match: PathMatch) -> None:
    """Refuse a path that matches different pictures in two archives. A moved file is allowed."""
    held: dict[str, set[str]] = defaultdict(set)
    for row in match.rows:
        if row.hash and source_of(row.location) == row.location:
            held[row.location].add(row.hash)
    if len(held) > 1 and not set.intersection(*held.values()):
        raise InputError(f"{match.path} may be {min(held)} or {max(held)}; write its whole path")


def _canonical(location: str) -> str:
    """Spell the location in one way, with any links to its folder resolved."""
    file = Location.parse(location)
    return composed(str(_resolved(file.parent) / file.name))


def _are_named(places: set[str], ids: set[str], rows: pa.Table) -> Mask:
    """Test the files' names first, since that is quick, and then the few rows that pass."""
    names = {basename(each) for each in (*places, *ids)}
    names |= {unicodedata.normalize("NFD", name) for name in names}
    file_names = pc.replace_substring_regex(rows["location"], "(?s)^.*/", "")
    wanted = pa.array(names, pa.string())
    is_named = pc.or_(pc.is_in(file_names, wanted), pc.is_in(sources_of(file_names), wanted))
    mask: Mask = is_named.to_numpy().copy()
    mask[mask] = [
        not _with_source(composed(_relative_id(row["image_id"], row["location"]))).isdisjoint(ids)
        or not _with_source(_canonical(row["location"])).isdisjoint(places)
        for row in rows.filter(mask).to_pylist()
    ]
    return mask
