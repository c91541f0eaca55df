"""inventory: check and hash each file that is new or has changed. It sees no label."""

from collections.abc import Sequence
from functools import partial

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import FLAT, Entry, from_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.randomness import content_hash
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, literal
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.folder import Index
from spark_bovw.index.incremental import (
    Known,
    backlog,
    completed,
    hashing,
    in_chunks,
    journal_rows,
    journalled,
)
from spark_bovw.index.verdicts import BOOKKEEPING, verdict_stands, with_verdicts
from spark_bovw.storage.location import Location
from spark_bovw.vision.decode import is_flat
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.signature import glance, signature

_JOURNALLED = schema_of(BOOKKEEPING, signature=bytes)
_CHECKED = schema_of(FOUND, _JOURNALLED)


def is_current(settings: Settings, index: Index | None) -> str:
    """A row that names no levels was checked under those of the index's stored settings."""
    options, stored = settings.ingest, index.settings if index else settings
    then, now = (literal(each.image.levels.text) for each in (stored, settings))
    was_looser = f"max_pixels > {options.max_pixels} OR max_bytes > {options.max_bytes}"
    return (
        f"{verdict_stands(options)} AND NOT ({IS_ACCEPTED} AND ({was_looser})) "
        f"AND coalesce(levels, {then}) = {now}"
    )


def checked(
    entries: Table,
    base: Location,
    settings: Settings,
    stands: str,
    known: Sequence[Table],
    journal: Location,
    wanted: Table | None = None,
) -> Table:
    """The entries with their verdicts and hashes, cached. A `known` file is not opened.

    `stands` is from `is_current`.
    """
    tables = [*known, *journal_rows(entries.engine, journal, _JOURNALLED)]
    results = Known(tables, ["signature"], stands, hashing(base, settings.ingest))
    check = partial(_check, base, settings.ingest, settings.image.levels)
    do = partial(in_chunks, journalled(journal, _JOURNALLED, check), schema=_CHECKED)
    return completed(backlog(entries, results, wanted), do, _CHECKED).drop("is_new")


def _check(base: Location, options: IngestOptions, levels: Levels, work: Batches) -> Batches:
    def examined(data: bytes) -> tuple[str, bytes, bool]:
        small = glance(data, options.max_pixels, levels)
        is_blank = is_flat(data, small, options.max_pixels, levels)
        return content_hash(data), signature(small), is_blank

    def judged(entry: Entry) -> tuple[Entry, str | None, bytes | None]:
        verdict, found = reader.screened(entry, examined)
        if found is None:
            return verdict, None, None
        return verdict._replace(detail=FLAT) if found[2] else verdict, found[0], found[1]

    with Reader(base, options) as reader:
        for chunk in work:
            found = map(judged, reader.ahead(from_table(chunk)))
            verdicts, hashes, signatures = map(list, zip(*found, strict=True))
            rows = with_verdicts(chunk, verdicts, options, levels)
            yield with_columns(rows, hash=hashes, signature=signatures)
