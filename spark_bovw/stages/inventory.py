"""inventory: check and hash each new file, and give each new image a chunk. It sees no label."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import FLAT, OK, Entry, chunks, from_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.cluster import incremental, tables
from spark_bovw.cluster.census import census
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.ledgers import LedgerTable
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.store.encodings import POINTER
from spark_bovw.store.index import IndexFolder
from spark_bovw.store.ledger import VERDICT, Ledger, verdict_stands, with_verdicts
from spark_bovw.store.tables import with_columns
from spark_bovw.vision.decode import decode, is_flat
from spark_bovw.vision.levels import Levels

_CHECKED = pa.unify_schemas([FOUND, VERDICT, POINTER])
_UNPLACED = pa.schema(
    {"hash": pa.string(), "place": pa.string(), "size": pa.int64(), "status": pa.string()}
)


@dataclass(frozen=True)
class Survey:
    rows: DataFrame
    """The entries, with their verdicts, hashes and chunks."""
    counts: Json
    """Their census; the number of `chunks` and of `new` images; and a `new_chunk` of those."""


def is_current(options: IngestOptions) -> Column:
    was_looser = (sql.col("max_pixels") > options.max_pixels) | (
        sql.col("max_bytes") > options.max_bytes
    )
    stands: Column = verdict_stands(options, incremental.value)
    return stands & ~((sql.col("status") == OK) & was_looser)


def survey(
    cluster: Cluster,
    entries: DataFrame,
    base: Location,
    settings: Settings,
    own: LedgerTable,
    lent: LedgerTable | None = None,
    wanted: DataFrame | None = None,
) -> Survey:
    """Files that `own` or another index's ledger knows are not opened."""
    ledgers = [each for each in (own, lent) if each and each.ledger.parts]
    known = [*own.known(), *(each.rows.drop("part") for each in ledgers if each is lent)]
    work = incremental.backlog(
        cluster, entries, known, ["hash"], is_current(settings.ingest), wanted=wanted
    )
    check = incremental.journalled(
        own, partial(_check, base, settings.ingest, settings.image.levels)
    )
    do = partial(incremental.in_chunks, cluster, check, schema=_CHECKED)
    rows = incremental.completed(cluster, work, do, _CHECKED).drop("chunk", "is_new")
    counts = census(rows)
    pointers = _pointers(cluster, rows, counts["images"]["accepted"], own.ledger, ledgers)
    new_chunk = sql.when(sql.col("is_new"), sql.col("chunk"))
    tally = pointers.agg(sql.count_distinct("chunk"), sql.count(new_chunk), sql.min(new_chunk))
    counts["chunks"], counts["new"], counts["new_chunk"] = tally.collect()[0]
    rows = rows.join(pointers.select("hash", "chunk"), "hash", "left")
    return Survey(cluster.settle(rows), counts)


def commit(
    cluster: Cluster, found: Survey, index: IndexFolder, own: LedgerTable, images: Location
) -> tuple[Ledger, int]:
    """Make these the index's rows, and remove the chunks that no image is left in."""
    ledger, dropped = own.commit(found.rows, found.counts["images"]["listed"], str(images))
    if own.ledger.parts and ledger.id != own.ledger.id:
        unused = own.rows.select("chunk").dropna().distinct().join(found.rows, "chunk", "anti")
        cluster.apply(partial(_remove, index), unused, POINTER).collect()
    return ledger, dropped


def _check(
    base: Location, options: IngestOptions, levels: Levels, work: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    small = partial(
        decode,
        colour=False,
        needed=lambda _: (16, 16),
        max_pixels=options.max_pixels,
        levels=levels,
    )

    def checked(entry: Entry) -> tuple[Entry, str | None]:
        verdict, found = reader.attempt(entry, lambda data: (content_hash(data), small(data)))
        if found and is_flat(found[1]):
            verdict = verdict._replace(detail=FLAT)
        return verdict, found[0] if found else None

    with Reader(base, options) as reader:
        for chunk in work:
            found = map(checked, reader.ahead(from_table(chunk)))
            verdicts, hashes = map(list, zip(*found, strict=True))
            yield with_columns(with_verdicts(chunk, verdicts, options), hash=hashes, chunk=None)


def _pointers(
    cluster: Cluster, rows: DataFrame, count: int, own: Ledger, ledgers: list[LedgerTable]
) -> DataFrame:
    """A chunk for each hash. Chunks are fixed before any is encoded, so a restart finds them."""
    place = sql.concat("file", sql.lit("\x01"), sql.lpad("offset", 20, "0"), "hash")
    images = rows.where(sql.col("status") == OK).groupBy("hash", "status")
    new = images.agg(sql.min(place).alias("place"), sql.min("size").alias("size"))
    found = []
    if ledgers:
        ranked = (
            each.rows.select("hash", "chunk", sql.lit(n).alias("rank"))
            for n, each in enumerate(ledgers)
        )
        best = sql.min_by("chunk", sql.struct("rank", "chunk")).alias("chunk")
        both = cluster.keep(
            new.join(reduce(DataFrame.union, ranked).groupBy("hash").agg(best), "hash", "left")
        )
        found = [both.dropna(subset="chunk").select("hash", "chunk", sql.lit(False))]
        new = both.where(sql.col("chunk").isNull())
    task, new = partial(_cut, own.id[:6]), new.select(_UNPLACED.names)
    placed = tables.by_range(
        cluster, task, new, _UNPLACED, count, tables.PART_ROWS, POINTER, "place"
    )
    return cluster.settle(
        reduce(DataFrame.union, found, placed.withColumn("is_new", sql.lit(True)))
    )


def _cut(generation: str, number: int, images: pa.Table) -> Iterator[pa.Table]:
    """The names sort in reading order, so that a task goes only forward through a container."""
    for place, chunk in enumerate(chunks(images)):
        name = f"{generation}-{number:06}-{place:05}-{digest(chunk['hash'].to_pylist())[:8]}"
        yield with_columns(chunk, chunk=name)


def _remove(index: IndexFolder, unused: Iterator[pa.Table]) -> list[pa.Table]:
    folders = [
        index / "encodings" / child.name
        for child in (index / "encodings").children()
        if child.is_folder
    ]
    for name in (name for table in unused for name in table["chunk"].to_pylist()):
        for folder in folders:
            (folder / f"{name}.parquet").delete()
    return []
