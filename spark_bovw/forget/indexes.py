"""Erasing images from an index.

Data that belongs to no row and no retained image is erased too. So a `forget` that was killed can
be repeated, and unnamed data that earlier releases left of deleted images is erased as well.
"""

from contextlib import suppress
from functools import partial

import pyarrow as pa

from spark_bovw.common.arrow import Batches, schema_of
from spark_bovw.common.records import to_json
from spark_bovw.engine import Engine, Table, by_chunk, read_files
from spark_bovw.errors import DamagedFileError
from spark_bovw.index import retention
from spark_bovw.index.census import Census, census_of
from spark_bovw.index.commit import commit, publish
from spark_bovw.index.encodings import POINTER, SMALL_CHUNKS, Root, erase, hashes_in
from spark_bovw.index.folder import IMAGES, SUMMARY, VECTORS, IndexFolder
from spark_bovw.ledger import edited
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.tables import is_damaged_table, remove_parts
from spark_bovw.tables.erasure import ImageSet

_CHUNKS = schema_of("chunk")
_HASHES = schema_of("hash")


def erase_from_index(engine: Engine, folder: IndexFolder, images: ImageSet) -> None:
    for file in retention.all_files(folder):
        images.erase_from(file)
    base = folder.ledger()
    ledger = commit(engine, folder, base, edited(engine, base, images.without), erasing=True)
    root = folder.encodings(ledger)
    # List the chunks, then the retained rows, then the ledger. A concurrent update marks its chunks
    # as retained from before it writes them until it has committed, so none looks unused.
    # Counting a listing makes it now. The first two are pinned, so that they are not made again.
    listed = engine.produce(partial(_chunks, root), root.channel_folders(), _CHUNKS)
    chunks = listed.distinct().pinned()
    chunk_count = chunks.count()
    described = engine.produce(_descriptors, folder.descriptor_folders(), _HASHES).pinned()
    described.count()
    retained = read_files(engine, retention.all_files(folder), POINTER).cache()
    retained.count()
    used = retained.union(read_files(engine, folder.ledger().files(), POINTER)).cache()
    in_use = chunks.join(used, "chunk", how="left")
    by_chunk(partial(_scrub, root), in_use, chunk_count, POINTER).rows()

    def unused(hashes: Table) -> Table:
        return hashes.join(used, "hash", how="anti")

    retention.remove_descriptors(folder, unused(described))
    retention.blank_seen_hashes(engine, folder, unused)
    with suppress(DamagedFileError):  # as when the index that a run reads encodings from has gone
        if (index := folder.read()) and index.is_described:
            names = [name for name in (IMAGES, VECTORS) if (folder.root / name).stat()]
            published = publish(engine, folder, names)
            _update_summary(folder.root / SUMMARY, census_of(published.ledger))
            return
    (folder / "search").delete()  # The next `index` writes these again.
    remove_parts(folder.root / VECTORS)


def _update_summary(file: Location, census: Census) -> None:
    with suppress(FileNotFoundError, DamagedFileError):
        old = file.read_json()
        if "described" in old:
            file.write_json(old | {"format": FORMAT} | to_json(census))


def _scrub(root: Root, chunks: Batches) -> list[pa.Table]:
    """Keep only the given rows in each chunk. A damaged file goes, as it may hold any image."""
    folders = root.channel_folders()
    for chunk in chunks:
        for file in (root.file(name, chunk["chunk"][0].as_py()) for name in folders):
            held = hashes_in(file)
            if unused := held.difference(chunk["hash"].to_pylist()):
                erase(file, unused)
            elif not held and is_damaged_table(file):
                file.delete()
    return []


def _chunks(root: Root, channel_folder: str) -> Batches:
    folder = root.folder / channel_folder
    _stems(folder / SMALL_CHUNKS)
    yield pa.table([[*root.small_chunk_files, *_stems(folder)]], schema=_CHUNKS)


def _descriptors(folder: Location) -> Batches:
    yield pa.table([_stems(folder)], schema=_HASHES)


def _stems(folder: Location) -> list[str]:
    """List the stems of the folder's Parquet files, and delete any half-written files."""
    names = [child.name for child in folder.scan()]
    for name in filter(PARTIAL.fullmatch, names):
        (folder / name).delete()
    return [name.removesuffix(".parquet") for name in names if name.endswith(".parquet")]
