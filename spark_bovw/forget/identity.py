"""Finding the hashes, locations and ids of the images that a user's table names.

All files with the same bytes count as one image, under any name that they have had.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import islice
from posixpath import basename

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.items import ItemReader, items_of
from spark_bovw.archive.label_tables.manifest import Manifest, parts_of
from spark_bovw.archive.label_tables.paths import tidy
from spark_bovw.archive.locating import rows_at
from spark_bovw.archive.names import composed
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, padded, schema_of, with_columns
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Mask
from spark_bovw.engine import Engine, Row
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.forget.mentions import Names
from spark_bovw.forget.outputs import Output
from spark_bovw.queries.select.receipts import receipts_in
from spark_bovw.storage.location import Location

MOST_PATHS = 100_000

_ROW = schema_of("image_id", "location", "hash", "chunk", trains=int)
_FOUND = schema_of(_ROW, output=int)
_resolved = lru_cache(4096)(Location.resolved)

Test = Callable[[pa.Table], Mask]


@dataclass(frozen=True)
class Images:
    """The images to erase."""

    hashes: frozenset[str]
    locations: frozenset[str]
    ids: frozenset[str] = frozenset()
    """Used only for pages and summaries. An id is relative to an archive, so rows ignore it."""
    endings: frozenset[str] = frozenset()
    """Those of the `ids` that are known to be whole, by which a path is known after a move."""

    def among(self, rows: pa.Table) -> Mask:
        rows, (hashes, locations) = padded(rows, _ROW), self._arrays
        found = pc.or_(pc.is_in(rows["hash"], hashes), pc.is_in(rows["location"], locations))
        mask: Mask = found.to_numpy()
        return mask

    def without(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~self.among(rows))

    @cached_property
    def names(self) -> Names:
        return Names.as_shown(self.ids | self.locations)

    @cached_property
    def _arrays(self) -> list[pa.Array]:
        return [pa.array(each, pa.string()) for each in (self.hashes, self.locations)]


@dataclass(frozen=True)
class Identified:
    images: Images
    rows: Sequence[Row]
    """Every row about the images in the outputs' tables, with the schema `_FOUND`."""
    present: Mapping[str, str]
    """The hash at each location where one of the images still exists."""
    copies: Collection[str]
    """The images' other locations, which the table does not name."""
    spared: Collection[str]
    """The locations of other pictures that were once at a named path."""
    unknown: Sequence[str]
    """The table's paths that nothing is known of."""
    unknown_ids: frozenset[str]
    """The ids that those may have had."""
    doubts: Mapping[str, str]
    """For some of those, a location at which the image may have been before its archive moved."""

    def in_output(self, number: int) -> list[Row]:
        return [row for row in self.rows if row.output == number]


def typed_paths(table: Location, options: IngestOptions) -> list[str]:
    if not (table.stat() and parts_of(table)):
        raise InputError(f"--images {table} is not a table; give a CSV file with the column path")
    rows = islice(Manifest(table).rows(options.without_labels), MOST_PATHS + 1)
    if len(paths := [row.file for row in rows]) > MOST_PATHS:
        raise InputError(f"{table} names more than {MOST_PATHS:,} images; split it")
    if not paths:
        raise InputError(f"{table} names no image")
    return paths


def identify(
    engine: Engine,
    typed: Sequence[str],
    start: Location,
    outputs: Sequence[Output],
    options: IngestOptions,
) -> Identified:
    tables = [
        (n, f)
        for n, each in enumerate(outputs)
        for f in each.files()
        if f.name.endswith(".parquet")
    ]
    tables += [(n, f) for n, each in enumerate(outputs) for f in receipts_in(each.folder)]

    def rows_of(test: Test) -> list[Row]:
        return engine.produce(partial(_matching, test), tables, _FOUND).distinct().rows()

    places = {path: {str(start / each) for each in _spellings(path)} for path in typed}
    present = hashes_at(set().union(*places.values()), options)
    matches, doubts = _matches(places, present, rows_of)
    named = set().union(*places.values(), (r.location for rows in matches.values() for r in rows))
    sure, doubtful = set(present.values()), set[str]()
    for path, rows in matches.items():
        held = {*filter(None, [*(row.hash for row in rows), *map(present.get, places[path])])}
        (sure if len(held) == 1 else doubtful).update(held)
    # If a path has held several pictures, spare any that is also known under an unnamed path.
    elsewhere = [
        r
        for r in rows_of(Images(frozenset(sure | doubtful), frozenset()).among)
        if r.location not in named
    ]
    spared = [row for row in elsewhere if row.hash not in sure]
    hashes = frozenset(sure | doubtful - {row.hash for row in spared})
    copies = {row.location for row in elsewhere if row.hash in hashes}
    rows = rows_of(Images(hashes, frozenset(named | copies)).among)
    reused = {row.location for row in rows if row.hash and row.hash not in hashes} - named
    images = Images(hashes, frozenset(named | copies - reused))
    rows = [row for row in rows if row.hash in hashes or row.location in images.locations]
    known = {row.hash for row in rows} - {None}
    unknown = [p for p in typed if not matches[p] and known.isdisjoint(map(present.get, places[p]))]
    ids = {row.image_id for row in rows if row.location in images.locations}
    guessed = frozenset(
        tail for path in unknown for place in places[path] for tail in tails_of(place)
    )
    endings = ids | {spelling for path in unknown for spelling in _spellings(path)}
    still = hashes_at(images.locations - present.keys(), options)
    present |= {location: each for location, each in still.items() if each in hashes}
    return Identified(
        images=Images(hashes, images.locations, guessed | ids, frozenset(map(composed, endings))),
        rows=rows,
        present=present,
        copies=copies - reused,
        spared={row.location for row in spared},
        unknown=unknown,
        unknown_ids=guessed,
        doubts=doubts,
    )


def tails_of(path: str) -> Iterator[str]:
    """Yield the path, and then what follows each of its slashes."""
    yield path
    while "/" in path:
        yield (path := path.partition("/")[2])


def _matches(
    places: Mapping[str, set[str]], present: Collection[str], rows_of: Callable[[Test], list[Row]]
) -> tuple[dict[str, list[Row]], dict[str, str]]:
    """Find the rows for each typed path, taking it as relative to the table's folder.

    Only if no file is or was there is it taken as relative to an archive, and then as a path in an
    archive that has moved. Also returns the doubtful matches of that last kind.
    """
    real = {_real(place) for each in places.values() for place in each}
    ids = {composed(spelling) for path in places for spelling in _spellings(path)}
    ids |= {composed(tail) for own in places.values() for place in own for tail in tails_of(place)}
    by_place, by_id, found, doubts = defaultdict(list), defaultdict(list), {}, {}
    for row in rows_of(partial(_are_named, real, ids)):
        by_place[_real(row.location)].append(row)
        by_id[composed(row.image_id)].append(row)
    for path, own in places.items():
        found[path] = [row for place in own for row in by_place[_real(place)]]
        if not found[path] and own.isdisjoint(present):
            found[path] = [row for each in _spellings(path) for row in by_id[composed(each)]]
            if not found[path]:
                found[path], doubtful = _before_a_move(own, by_id)
                if doubtful and not found[path]:
                    doubts[path] = min(row.location for row in doubtful)
            _require_one_picture(path, found[path])
    return found, doubts


def _before_a_move(
    places: Iterable[str], by_id: Mapping[str, list[Row]]
) -> tuple[list[Row], list[Row]]:
    """Return the rows that a file had before its archive moved, and those that it may have had.

    Their id ends its path, and their archive is gone. Unless that had the same name as the file's
    archive has, they may be another picture's.
    """
    sure, doubtful = [], []
    for place in map(composed, places):
        for tail in tails_of(place):
            for row in by_id.get(tail, ()):
                old = Location.parse(row.location.removesuffix(row.image_id))
                if old.scheme or old.stat():
                    continue
                if composed(old.name) == Location.parse(place.removesuffix(tail)).name:
                    sure.append(row)
                else:
                    doubtful.append(row)
    return sure, doubtful


def _require_one_picture(path: str, rows: Iterable[Row]) -> None:
    """Refuse a path that matches different pictures in two archives. A moved file is allowed."""
    held = defaultdict(set)
    for row in (row for row in rows if row.hash):
        held[row.location].add(row.hash)
    if len(held) > 1 and not set.intersection(*held.values()):
        raise InputError(f"{path} may be {min(held)} or {max(held)}; write its whole path")


def _spellings(typed: str) -> set[str]:
    file, member = tidy(typed)
    return {typed, file if member is None else f"{file}!{member}"}


def _real(location: str) -> str:
    """Return a canonical form of the location, with any links to its folder resolved."""
    file = Location.parse(location)
    return composed(str(_resolved(file.parent) / file.name))


def hashes_at(wanted: Iterable[str], options: IngestOptions) -> dict[str, str]:
    """Hash the file at each of these locations that has one."""
    locations = sorted(wanted)
    with ItemReader(options) as reader:
        found = reader.results(items_of(rows_at(locations, options)), content_hash)
    return {location: each for location, each in zip(locations, found, strict=True) if each}


def _are_named(places: Collection[str], ids: Collection[str], rows: pa.Table) -> Mask:
    names = {basename(each) for some in (places, ids) for each in some}
    names |= {unicodedata.normalize("NFD", name) for name in names}
    ends = pc.replace_substring_regex(rows["location"], "(?s)^.*/", "")
    mask: Mask = pc.is_in(ends, pa.array(names, pa.string())).to_numpy().copy()
    alike = rows.filter(mask).to_pylist()
    mask[mask] = [composed(r["image_id"]) in ids or _real(r["location"]) in places for r in alike]
    return mask


def _matching(test: Test, table: tuple[int, Location]) -> Batches:
    number, file = table
    with suppress(FileNotFoundError, DamagedFileError):
        if {"image_id", "location"} <= {*file.read_schema().names}:
            rows = padded(file.read_table(_ROW.names), _ROW)
            yield with_columns(rows.filter(test(rows)), output=number)
