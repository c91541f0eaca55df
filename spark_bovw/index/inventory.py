"""inventory: check and hash each file that is new or has changed. It sees no label."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import Entry, KeyedBytes, from_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.frames import HeldFrames
from spark_bovw.archive.parts.refusal import SceneLimit
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, literal
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.incremental import (
    Known,
    backlog,
    completed,
    hashing,
    in_chunks,
    journal_rows,
    journalled,
)
from spark_bovw.index.pictures import NOTED, Examined, examined
from spark_bovw.index.verdicts import BOOKKEEPING, verdict_stands, with_verdicts
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location
from spark_bovw.vision.levels import Levels

_JOURNALLED = schema_of(BOOKKEEPING, NOTED)
_CHECKED = schema_of(FOUND, _JOURNALLED)

# A row without `is_adjusted` is checked once more if its file may have several frames or need a
# range of its own: by its format, or by its low contrast. The contrast is the third float32 of the
# statistics, and is under 32 if its top byte is under 0x42.
_MAY_BE_MISREAD = (
    "coalesce(is_adjusted IS NULL AND (format IN ('TIFF', 'DICOM', 'JXL', 'GIF', 'WEBP') OR "
    "(format NOT IN ('JPEG', 'BMP') AND substr(hex(statistics), 23, 2) < '42')), false)"
)


def still_valid_sql(settings: Settings, index: Snapshot | None) -> str:
    """The SQL condition that a known row's verdict still holds under these settings.

    A row without `levels` was checked with the levels of the index's stored settings.
    """
    options = settings.ingest
    now = literal(settings.image.levels.text)
    then = literal(index.settings.image.levels.text) if index else now
    was_looser = f"max_pixels > {options.max_pixels} OR max_bytes > {options.max_bytes}"
    return (
        f"{verdict_stands(options)} AND NOT ({IS_ACCEPTED} AND ({was_looser})) "
        f"AND coalesce(levels, {then}) = {now} AND NOT {_MAY_BE_MISREAD}"
    )


def check_entries(
    entries: Table,
    base: Location,
    settings: Settings,
    condition: str,
    known: Sequence[Table],
    journal: Location,
    wanted: Table | None = None,
) -> Table:
    """Return the entries with their verdicts and hashes, cached. A `known` file is not opened.

    `condition` is what `still_valid_sql` returns.
    """
    tables = [*known, *journal_rows(entries.engine, journal, _JOURNALLED)]
    results = Known(tables, NOTED.names, condition, hashing(base, settings.ingest))
    frames = held_frames(entries.engine)
    check = partial(_check, base, settings.ingest, settings.image.levels, frames)
    do = partial(in_chunks, journalled(journal, _JOURNALLED, check), schema=_CHECKED)
    return completed(backlog(entries, results, wanted), do, _CHECKED).drop("is_new")


def held_frames(engine: Engine) -> HeldFrames:
    return HeldFrames(engine.temporary("frames"))


def _check(
    base: Location, options: IngestOptions, levels: Levels, frames: HeldFrames, work: Batches
) -> Batches:
    def examine(data: bytes) -> Examined:
        if isinstance(data, KeyedBytes):
            writers.submit(frames.keep, data)  # If that fails, the frame is decoded again.
        return examined(options, levels, data)

    with Reader(base, options, SceneLimit()) as reader, ThreadPoolExecutor(THREADS) as writers:
        for chunk in work:
            verdicts: list[Entry] = []
            pictures: list[Examined | None] = []
            for entry in reader.ahead(from_table(chunk)):
                verdict, picture = reader.screened(entry, examine)
                if picture and picture.detail:
                    verdict = verdict._replace(detail=picture.detail)
                verdicts.append(verdict)
                pictures.append(picture)
            noted = pa.Table.from_pylist([each.noted if each else {} for each in pictures], NOTED)
            yield with_columns(
                with_verdicts(chunk, verdicts, options, levels),
                hash=[each.hash if each else None for each in pictures],
                **{name: noted[name] for name in NOTED.names},
            )
