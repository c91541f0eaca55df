"""inventory: check and hash each new file, and give each new image a chunk. It sees no label."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import FLAT, Entry, chunks, from_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, schema_of, values_of, with_columns
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, by_range, count_of, files, literal, read_files
from spark_bovw.index.census import IS_ACCEPTED, census
from spark_bovw.index.encodings import POINTER
from spark_bovw.index.folder import INDEXED, IndexFolder
from spark_bovw.index.incremental import LedgerTable, backlog, completed, in_chunks, journalled
from spark_bovw.index.ledger import (
    IS_SURELY_DESCRIBED,
    VERDICT,
    Ledger,
    verdict_stands,
    with_verdicts,
    write_part,
)
from spark_bovw.storage.location import Location
from spark_bovw.vision.decode import is_flat
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.signature import glance, signature

_CHECKED = schema_of(FOUND, VERDICT, POINTER, signature=bytes)
_UNPLACED = schema_of("hash", "place", "status", size=int)


@dataclass(frozen=True)
class Survey:
    rows: Table
    """The entries, with their verdicts, hashes and chunks."""
    counts: Json
    """Their census; the number of `chunks` and of `new` images; and a `new_chunk` of those."""


def is_current(settings: Settings, index: IndexFolder) -> str:
    """A row that names no levels was checked under those of the index's stored settings."""
    options, stored = settings.ingest, index.stored_settings() or settings
    then, now = (literal(each.image.levels.text) for each in (stored, settings))
    was_looser = f"max_pixels > {options.max_pixels} OR max_bytes > {options.max_bytes}"
    return (
        f"{verdict_stands(options)} AND NOT ({IS_ACCEPTED} AND ({was_looser})) "
        f"AND coalesce(levels, {then}) = {now}"
    )


def survey(
    entries: Table,
    base: Location,
    settings: Settings,
    index: IndexFolder,
    own: LedgerTable,
    lent: LedgerTable | None = None,
    wanted: Table | None = None,
) -> Survey:
    """Files that `own` or another index's ledger knows are not opened."""
    ledgers = [each for each in (own, lent) if each and each.ledger.parts]
    known = [*own.known(), *(each.rows.drop("part") for each in ledgers if each is lent)]
    results, stands = ["hash", "signature"], is_current(settings, index)
    work = backlog(entries, known, results, stands, wanted=wanted)
    check = journalled(own, partial(_check, base, settings.ingest, settings.image.levels))
    do = partial(in_chunks, check, schema=_CHECKED)
    rows = completed(work, do, _CHECKED).drop("chunk", "is_new")
    counts = census(rows)
    placed = [*map(_placed, ledgers), *_departed(own.engine, index)]
    pointers = _pointers(rows, counts["images"]["accepted"], own.ledger, placed)
    counts |= pointers.totals(
        chunks="count(DISTINCT chunk)",
        new=count_of("is_new"),
        new_chunk="min(if(is_new, chunk, NULL))",
    )._asdict()
    return Survey(rows.join(pointers.drop("is_new"), "hash", how="left").checkpoint(), counts)


def commit(
    found: Survey, index: IndexFolder, own: LedgerTable, images: Location
) -> tuple[Ledger, int]:
    """Make these the index's rows. No encoding is deleted: `sweep` does that, at the job's end.

    Until then, the chunks of the images that have left are noted, and serve any that come back.
    """
    if own.ledger.parts:
        departed = _placed(own).join(found.rows, *POINTER.names, how="anti")
        departed.apply(partial(_note, index.departed), POINTER).rows()
    return own.commit(found.rows, found.counts["images"]["listed"], str(images))


def sweep(engine: Engine, index: IndexFolder) -> None:
    """Remove the chunks that no image is left in. Call it only when the job has succeeded."""
    with engine.scope():
        for departed in _departed(engine, index):
            rows = LedgerTable(engine, index.ledger(), INDEXED).rows
            unused = departed.select("chunk").distinct().join(rows, "chunk", how="anti")
            unused.apply(partial(_remove, index), POINTER).rows()
            index.departed.delete()


def _placed(table: LedgerTable) -> Table:
    return table.rows.where(f"chunk IS NOT NULL AND {IS_SURELY_DESCRIBED}").select(*POINTER.names)


def _departed(engine: Engine, index: IndexFolder) -> list[Table]:
    """Rows of `POINTER`, if there are any."""
    names = [child.name for child in index.departed.children() if child.name.startswith("part-")]
    return [read_files(engine, [index.departed / name for name in names], POINTER)] if names else []


def _note(folder: Location, batches: Batches) -> list[pa.Table]:
    for rows in filter(len, batches):
        write_part(folder, rows)
    return []


def _check(base: Location, options: IngestOptions, levels: Levels, work: Batches) -> Batches:
    def examined(data: bytes) -> tuple[str, bytes, bool]:
        small = glance(data, options.max_pixels, levels)
        is_blank = is_flat(data, small, options.max_pixels, levels)
        return content_hash(data), signature(small), is_blank

    def checked(entry: Entry) -> tuple[Entry, str | None, bytes | None]:
        verdict, found = reader.attempt(entry, examined)
        if found is None:
            return verdict, None, None
        return verdict._replace(detail=FLAT) if found[2] else verdict, found[0], found[1]

    with Reader(base, options) as reader:
        for chunk in work:
            found = map(checked, reader.ahead(from_table(chunk)))
            verdicts, hashes, signatures = map(list, zip(*found, strict=True))
            rows = with_verdicts(chunk, verdicts, options, levels)
            yield with_columns(rows, hash=hashes, signature=signatures, chunk=None)


def _pointers(rows: Table, count: int, own: Ledger, known: list[Table]) -> Table:
    """A chunk for each hash. Chunks are fixed before any is encoded, so a restart finds them."""
    place = "file || chr(1) || lpad(CAST(`offset` AS string), 20, '0') || hash"
    new = rows.where(IS_ACCEPTED).group_by(
        "hash", "status", place=f"min({place})", size="min(size)"
    )
    found = []
    if known:
        ranked = Table.union(*(each.with_columns(rank=str(n)) for n, each in enumerate(known)))
        both = new.join(ranked.first_of_each(["hash"], "rank", "chunk"), "hash", how="left").cache()
        found = [both.where("chunk IS NOT NULL").with_columns(is_new="false")]
        new = both.where("chunk IS NULL")
    task = partial(_cut, own.id[:6])
    placed = by_range(task, new, _UNPLACED, count, files.PART_ROWS, POINTER, "place")
    return placed.with_columns(is_new="true").union(*found).checkpoint()


def _cut(generation: str, number: int, images: pa.Table) -> Batches:
    """The names sort in reading order, so that a task goes only forward through a container."""
    for place, chunk in enumerate(chunks(images)):
        name = f"{generation}-{number:06}-{place:05}-{digest(chunk['hash'].to_pylist())[:8]}"
        yield with_columns(chunk, chunk=name)


def _remove(index: IndexFolder, unused: Batches) -> list[pa.Table]:
    root = index / "encodings"
    folders = [root / child.name for child in root.children() if child.is_folder]
    for name in values_of(unused, "chunk"):
        for folder in folders:
            (folder / f"{name}.parquet").delete()
    return []
