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
from spark_bovw.store.index import INDEXED, IndexFolder
from spark_bovw.store.ledger import (
    VERDICT,
    Ledger,
    is_surely_described,
    verdict_stands,
    with_verdicts,
    write_part,
)
from spark_bovw.store.tables import with_columns
from spark_bovw.vision.decode import is_flat
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.signature import glance, signature

_CHECKED = pa.unify_schemas([FOUND, VERDICT, POINTER, pa.schema([INDEXED.field("signature")])])
_UNPLACED = pa.schema(
    {"hash": pa.string(), "place": pa.string(), "size": pa.int64(), "status": pa.string()}
)


@dataclass(frozen=True)
class Survey:
    rows: DataFrame
    """The entries, with their verdicts, hashes and chunks."""
    counts: Json
    """Their census; the number of `chunks` and of `new` images; and a `new_chunk` of those."""


def is_current(settings: Settings, index: IndexFolder) -> Column:
    """A row that names no levels was checked under those of the index's stored settings."""
    options, stored = settings.ingest, index.stored_settings() or settings
    levels = sql.coalesce("levels", sql.lit(stored.image.levels.text))
    was_looser = (sql.col("max_pixels") > options.max_pixels) | (
        sql.col("max_bytes") > options.max_bytes
    )
    stands: Column = verdict_stands(options, incremental.value)
    return (
        stands & ~((sql.col("status") == OK) & was_looser) & (levels == settings.image.levels.text)
    )


def survey(
    cluster: Cluster,
    entries: DataFrame,
    base: Location,
    settings: Settings,
    index: IndexFolder,
    own: LedgerTable,
    lent: LedgerTable | None = None,
    wanted: DataFrame | None = None,
) -> Survey:
    """Files that `own` or another index's ledger knows are not opened."""
    ledgers = [each for each in (own, lent) if each and each.ledger.parts]
    known = [*own.known(), *(each.rows.drop("part") for each in ledgers if each is lent)]
    work = incremental.backlog(
        cluster, entries, known, ["hash", "signature"], is_current(settings, index), wanted=wanted
    )
    check = incremental.journalled(
        own, partial(_check, base, settings.ingest, settings.image.levels)
    )
    do = partial(incremental.in_chunks, cluster, check, schema=_CHECKED)
    rows = incremental.completed(cluster, work, do, _CHECKED).drop("chunk", "is_new")
    counts = census(rows)
    placed = [_placed(each) for each in ledgers] + _departed(cluster, index)
    pointers = _pointers(cluster, rows, counts["images"]["accepted"], own.ledger, placed)
    new_chunk = sql.when(sql.col("is_new"), sql.col("chunk"))
    tally = pointers.agg(sql.count_distinct("chunk"), sql.count(new_chunk), sql.min(new_chunk))
    counts["chunks"], counts["new"], counts["new_chunk"] = tally.collect()[0]
    rows = rows.join(pointers.select("hash", "chunk"), "hash", "left")
    return Survey(cluster.settle(rows), counts)


def commit(
    cluster: Cluster, found: Survey, index: IndexFolder, own: LedgerTable, images: Location
) -> tuple[Ledger, int]:
    """Make these the index's rows. No encoding is deleted: `sweep` does that, at the job's end.

    Until then, the chunks of the images that have left are noted, and serve any that come back.
    """
    if own.ledger.parts:
        departed = _placed(own).join(found.rows, POINTER.names, "anti")
        cluster.apply(partial(_note, index.departed), departed, POINTER).collect()
    return own.commit(found.rows, found.counts["images"]["listed"], str(images))


def sweep(cluster: Cluster, index: IndexFolder) -> None:
    """Remove the chunks that no image is left in. Call it only when the job has succeeded."""
    with cluster.scope():
        for departed in _departed(cluster, index):
            rows = LedgerTable(cluster, index.ledger(), INDEXED).rows
            unused = departed.select("chunk").distinct().join(rows, "chunk", "anti")
            cluster.apply(partial(_remove, index), unused, POINTER).collect()
            index.departed.delete()


def _placed(table: LedgerTable) -> DataFrame:
    return table.rows.where(is_surely_described(incremental.value)).select(POINTER.names).dropna()


def _departed(cluster: Cluster, index: IndexFolder) -> list[DataFrame]:
    """Rows of `POINTER`, if there are any."""
    names = [child.name for child in index.departed.children() if child.name.startswith("part-")]
    files = [index.departed / name for name in names]
    return [cluster.produce(Location.read_batches, files, POINTER)] if files else []


def _note(folder: Location, batches: Iterator[pa.Table]) -> list[pa.Table]:
    for rows in filter(len, batches):
        write_part(folder, rows)
    return []


def _check(
    base: Location, options: IngestOptions, levels: Levels, work: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    def examined(data: bytes) -> tuple[str, bytes, bool]:
        small = glance(data, options.max_pixels, levels)
        return (
            content_hash(data),
            signature(small),
            is_flat(data, small, options.max_pixels, levels),
        )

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


def _pointers(
    cluster: Cluster, rows: DataFrame, count: int, own: Ledger, known: list[DataFrame]
) -> DataFrame:
    """A chunk for each hash. Chunks are fixed before any is encoded, so a restart finds them."""
    place = sql.concat("file", sql.lit("\x01"), sql.lpad("offset", 20, "0"), "hash")
    images = rows.where(sql.col("status") == OK).groupBy("hash", "status")
    new = images.agg(sql.min(place).alias("place"), sql.min("size").alias("size"))
    found = []
    if known:
        ranked = (each.withColumn("rank", sql.lit(n)) for n, each in enumerate(known))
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
