"""Giving each image a chunk: the one that has its encodings already, or a new one.

A small update adds to the last small chunk, so that many such updates leave as few files as one
build. It does so in a copy of that chunk's files, which the next snapshot names.

The name of every new chunk ends in `_PRESENT_DECODER`. Chunks without it were described before the
decoder adjusted pictures (see `vision.levels.ADJUSTED`), so a picture that needs adjusting does not
reuse one of those.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import CHUNK_IMAGES, chunks, work_of
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.engine import Engine, Table, by_chunk, by_range, count_of, files, literal
from spark_bovw.errors import DamagedFileError
from spark_bovw.index import retention
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.encodings import POINTER, SMALL_CHUNKS, EncodingStore, Root
from spark_bovw.index.folder import IndexFolder, Snapshot
from spark_bovw.index.state import IndexState, SmallChunk
from spark_bovw.index.verdicts import IS_NOT_DOUBTFULLY_FLAT
from spark_bovw.ledger import Ledger, matching
from spark_bovw.storage.location import Location

_UNPLACED = schema_of("hash", "position", "status", size=int)
_PRESENT_DECODER = "-a"
_CHUNKS = schema_of("chunk")
_PLACED = schema_of(POINTER, "detail", "levels", added=int)


@dataclass(frozen=True, kw_only=True)
class Placement:
    chunks: int = 0
    """The number of chunks that the placed images lie in."""
    new: int = 0
    """The number of images that have no encodings yet."""
    new_chunk: str | None = None
    """One chunk that has some of those."""


@dataclass(frozen=True)
class Placed:
    rows: Table
    """The rows, with their `chunk` and `added`, the number of the update that added the content."""
    placement: Placement
    small_chunk: SmallChunk | None
    """The small chunk that gains the new images, as it is with them."""


def place(
    rows: Table,
    folder: IndexFolder,
    ledger: Ledger[IndexState],
    store: EncodingStore | None,
    lent: Sequence[Ledger[IndexState]] = (),
    *,
    may_grow: bool = False,
) -> Placed:
    """Assign each accepted image to the chunk that has its encodings, or else to a new one.

    `rows` must be cached. `store` has the encodings under the job's settings, if there are any.
    """
    update = 1 + max((segment.newest for segment in ledger.segments), default=0)
    unplaced = _distinct_images(rows).cache()
    placed_before: list[Table] = []
    if known := _known(unplaced.select("hash"), folder, ledger, store, lent):
        images = unplaced.join(_best_chunks(known, unplaced), "hash", how="left").cache()
        placed_before.append(images.where("chunk IS NOT NULL").with_columns(is_new="false"))
        unplaced = images.where("chunk IS NULL")
    retention.remove_descriptors(folder, unplaced.where("is_adjusted").select("hash"))

    new = unplaced.totals(count="count(*)", size="coalesce(sum(size), 0)")
    small_chunk = None
    if may_grow and new.count:
        small_chunk = _small_chunk_for(ledger, update, work_of(new.count, new.size))
    if small_chunk or not new.count:
        placed_now = unplaced.select("hash", chunk=literal(small_chunk.name if small_chunk else ""))
    else:
        cut = partial(_cut, update)
        placed_now = by_range(
            cut, unplaced, _UNPLACED, new.count, files.PART_ROWS, POINTER, "position"
        )

    pointers = placed_now.conform(schema_of(POINTER, added=int)).with_columns(is_new="true")
    pointers = pointers.union(*placed_before).with_columns(added=f"coalesce(added, {update})")
    pointers = pointers.cache()
    counts = pointers.totals(
        chunks="count(DISTINCT chunk)",
        new=count_of("is_new"),
        new_chunk="min(if(is_new, chunk, NULL))",
    )
    placed = rows.join(pointers.drop("is_new"), "hash", how="left").cache()
    return Placed(placed, Placement(**counts._asdict()), small_chunk)


def copy_small_chunk(
    folder: IndexFolder, ledger: Ledger[IndexState], small_chunk: SmallChunk
) -> dict[str, str]:
    """Copy the small chunk's files for this job. Returns the new `small_chunk_files`."""
    before = folder.encodings(ledger)
    copy = ledger.new_name()
    if small_chunk.name in before.small_chunk_files:
        for channel in before.channel_folders():
            with suppress(FileNotFoundError):
                file = before.file(channel, small_chunk.name)
                file.copy_to(before.folder / channel / SMALL_CHUNKS / copy)
    return {**before.small_chunk_files, small_chunk.name: copy}


def last_full_update(ledger: Ledger[IndexState]) -> int:
    """The time, by the store's clock, of the last snapshot from an update of the whole archive."""
    if ledger.state.last_full_update:
        return ledger.state.last_full_update
    written = ledger.snapshot_file.stat()
    return (written.modified or 0) if written else 0


def maybe_damaged(engine: Engine, index: Snapshot) -> Table:
    """List each `chunk` with a file that is missing, or has changed since the last full update."""
    folders = [*filter(None, (*index.encodings.values(), index.vectors))]
    task = partial(_intact, index.roots[0], last_full_update(index.ledger))
    listed = engine.produce(task, folders, _CHUNKS).group_by("chunk", n="count(*)")
    used = engine.produce(_used, index.ledger.files(), _CHUNKS)
    return used.join(listed.where(f"n = {len(folders)}"), "chunk", how="anti")


def _distinct_images(rows: Table) -> Table:
    """A row for each hash, with its first `position` in the order in which the archive is read."""
    position = "file || chr(1) || lpad(CAST(`offset` AS string), 20, '0') || hash"
    return rows.where(IS_ACCEPTED).group_by(
        "hash",
        "status",
        position=f"min({position})",
        size="min(size)",
        is_adjusted="coalesce(bool_or(is_adjusted), false)",
    )


def _best_chunks(known: Sequence[Table], images: Table) -> Table:
    """Each hash's chunk in the first table that has one whose encodings are right for it."""
    ranked = Table.union(*(rows.with_columns(rank=str(rank)) for rank, rows in enumerate(known)))
    adjusted = images.where("is_adjusted").select("hash", "is_adjusted")
    ranked = ranked.join(adjusted, "hash", how="left")
    usable = ranked.where(f"is_adjusted IS NULL OR chunk LIKE '%{_PRESENT_DECODER}'")
    return usable.drop("is_adjusted").first_of_each(["hash"], "rank", "chunk")


def _known(
    hashes: Table,
    folder: IndexFolder,
    ledger: Ledger,
    store: EncodingStore | None,
    lent: Sequence[Ledger],
) -> list[Table]:
    """Find chunks already assigned to these hashes. Returns a table for each source, best first."""
    known = []
    for each in (ledger, *lent):
        if not each.segments:
            continue
        rows = matching(hashes, _PLACED, each)
        rows = rows.where(f"chunk IS NOT NULL AND {IS_NOT_DOUBTFULLY_FLAT}")
        added = "coalesce(added, 0)" if each is ledger else hashes.engine.null(pa.int64())
        known.append(rows.select(*POINTER.names, added=added))
    kept = retention.current_files(folder) if store else []
    if store and kept:
        rows = matching(hashes, POINTER, files=kept).select(*POINTER.names).distinct().cache()
        count = rows.select("chunk").distinct().count()
        # If recomputed, this table would also find the chunks that this job has written since.
        held = by_chunk(partial(_held, store), rows, count, POINTER).pinned()
        known.append(held.conform(schema_of(POINTER, added=int)))
    return known


def _held(store: EncodingStore, chunks: Batches) -> Batches:
    """Keep the rows whose encodings exist. Their job may have been killed, or still be writing."""
    for chunk in chunks:
        held = pa.array(store.held(chunk, store.folders), pa.string())
        yield chunk.filter(pc.is_in(chunk["hash"], held))


def _small_chunk_for(ledger: Ledger[IndexState], update: int, work: float) -> SmallChunk | None:
    """The small chunk to add so much work to; None if that fills chunks of its own."""
    if work > CHUNK_IMAGES / 2:
        return None
    last = ledger.state.small_chunk
    if last and last.work + work <= CHUNK_IMAGES and last.name.endswith(_PRESENT_DECODER):
        return SmallChunk(last.name, last.work + work)
    return SmallChunk(f"{update:06}-small{_PRESENT_DECODER}", work)


def _cut(update: int, number: int, images: pa.Table) -> Batches:
    """Cut images into chunks, named in reading order so that tasks read containers only forward."""
    for position, chunk in enumerate(chunks(images)):
        name = f"{update:06}-{number:06}-{position:05}-{digest(chunk['hash'].to_pylist())[:8]}"
        yield with_columns(chunk, chunk=name + _PRESENT_DECODER)


def _used(segment: Location) -> Batches:
    # The rows of a lost segment are being rebuilt.
    with suppress(FileNotFoundError, DamagedFileError):
        yield pa.table({"chunk": segment.read_table(["chunk"])["chunk"].unique().drop_null()})


def _intact(root: Root, latest: int, folder: str) -> Batches:
    chunks_by_file = {name: chunk for chunk, name in root.small_chunk_files.items()}
    children = chain(*((root.folder / folder / each).scan() for each in (".", SMALL_CHUNKS)))
    names = (child.name for child in children if (child.modified or 0) <= latest)
    found = [chunks_by_file.get(name, name.removesuffix(".parquet")) for name in names]
    yield pa.table({"chunk": pa.array(found, pa.string())})
