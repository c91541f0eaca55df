"""Finding the hashes, locations and ids of the images that a user's table names.

All files with the same bytes count as one image, under any name that they have had.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from spark_bovw.archive.label_tables.manifest import Manifest, parts_of
from spark_bovw.archive.names import composed
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import split_part
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.forget.mentions import Names
from spark_bovw.forget.outputs import Output
from spark_bovw.forget.paths import PathMatch, hashes_at, match_paths, spellings_of, tails_of
from spark_bovw.forget.rows import FoundRow, OutputTables
from spark_bovw.storage.location import Location
from spark_bovw.tables.erasure import ImageSet

MOST_PATHS = 100_000


@dataclass(frozen=True, kw_only=True)
class Images(ImageSet):
    """The images to erase."""

    ids: frozenset[str]
    """Used only for pages and summaries. An id is relative to an archive, so rows ignore it."""
    endings: frozenset[str]
    """Those of the `ids` that are known to be whole, by which a path is known after a move."""

    @cached_property
    def names(self) -> Names:
        return Names.as_shown(self.ids | self.locations)


@dataclass(frozen=True, kw_only=True)
class Identified:
    images: Images
    rows: Sequence[FoundRow]
    """Every row about the images in the outputs' tables."""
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

    def rows_in(self, output: Output) -> list[FoundRow]:
        return [row for row in self.rows if row.output == output.number]


@dataclass(frozen=True, kw_only=True)
class _NamedPictures:
    hashes: frozenset[str]
    copies: set[str]
    """Their locations that no path names."""
    spared: set[str]


def typed_paths(table: Location, options: IngestOptions) -> list[str]:
    if not (table.stat() and parts_of(table)):
        raise InputError(f"--images {table} is not a table; give a CSV file with the column path")
    rows = islice(Manifest(table).rows(options.without_labels), MOST_PATHS + 1)
    paths = [row.image_id for row in rows]
    if len(paths) > MOST_PATHS:
        raise InputError(f"{table} names more than {MOST_PATHS:,} images; split it")
    if not paths:
        raise InputError(f"{table} names no image")
    return paths


def identify(
    engine: Engine,
    paths: Sequence[str],
    start: Location,
    outputs: Sequence[Output],
    options: IngestOptions,
) -> Identified:
    """`start` is the folder of the table that has the `paths`."""
    tables = OutputTables.of(engine, outputs)
    matches, present = match_paths(paths, start, tables, options)
    named = {location for match in matches for location in match.locations}
    pictures = _pictures_at(matches, named, tables)
    hashes = pictures.hashes

    # The place of a copy may have held another picture too, whose rows must stay.
    rows = tables.rows_where(ImageSet(hashes, frozenset(named | pictures.copies)).among)
    reused = {row.location for row in rows if row.hash and row.hash not in hashes} - named
    copies = pictures.copies - reused
    locations = frozenset(named | copies)
    rows = [row for row in rows if row.hash in hashes or row.location in locations]

    known = {row.hash for row in rows}
    unknown = [match for match in matches if not match.rows and known.isdisjoint(match.hashes)]
    ids = {row.image_id for row in rows if row.location in locations}
    ids |= {split_part(row.image_id)[0] for row in rows if split_part(row.location)[0] in named}
    guessed = {tail for match in unknown for place in match.places for tail in tails_of(place)}
    endings = ids | {spelling for match in unknown for spelling in spellings_of(match.path)}
    wholes = {location for location in locations if split_part(location)[1] is None}
    elsewhere = hashes_at(wholes - present.keys(), options)
    present |= {location: each for location, each in elsewhere.items() if each in hashes}
    return Identified(
        images=Images(
            hashes,
            locations,
            ids=frozenset(ids | guessed),
            endings=frozenset(map(composed, endings)),
        ),
        rows=rows,
        present=present,
        copies=copies,
        spared=pictures.spared,
        unknown=[match.path for match in unknown],
        unknown_ids=frozenset(guessed),
        doubts={match.path: match.doubt for match in matches if match.doubt},
    )


def _pictures_at(
    matches: Sequence[PathMatch], named: set[str], tables: OutputTables
) -> _NamedPictures:
    """If a path has held several pictures, spare any earlier one that an unnamed path has too."""
    sure: set[str] = set()
    doubtful: set[str] = set()
    for match in matches:
        sure |= match.present
        sure |= {row.hash for row in match.rows if row.hash and split_part(row.image_id)[1]}
        if len(match.hashes) == 1:
            sure |= match.hashes
        else:
            doubtful |= match.hashes
    rows = tables.rows_where(ImageSet(frozenset(sure | doubtful)).among)
    elsewhere = [row for row in rows if row.location not in named]
    spared = [row for row in elsewhere if row.hash not in sure]
    hashes = sure | doubtful.difference(row.hash for row in spared)
    return _NamedPictures(
        hashes=frozenset(hashes),
        copies={row.location for row in elsewhere if row.hash in hashes},
        spared={row.location for row in spared},
    )
