"""Committing a draft of the index, and then updating the files derived from its snapshot."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED
from spark_bovw.archive.parts.places import PLACES, with_places
from spark_bovw.common.arrow import as_lists, padded, schema_of
from spark_bovw.common.randomness import digest
from spark_bovw.engine import Engine
from spark_bovw.errors import OvertakenError
from spark_bovw.formats import indexes as earlier_format
from spark_bovw.index import retention
from spark_bovw.index.encodings import SMALL_CHUNKS
from spark_bovw.index.folder import IMAGES, VECTORS, IndexFolder, Snapshot
from spark_bovw.index.pictures import PUBLIC_FACTS
from spark_bovw.index.segments import VectorSegment, segments_of
from spark_bovw.index.state import IndexState
from spark_bovw.index.words import ENDING, Words
from spark_bovw.learning.search.nearest import build_faiss, is_approximate
from spark_bovw.ledger import Ledger, PublicTable
from spark_bovw.storage.location import Location

_IMAGES = schema_of("image_id", "location", "hash", "status", "reason", "detail", PUBLIC_FACTS)
_VECTORS = schema_of("image_id", vector=pa.list_(pa.float32()))


def commit(
    engine: Engine,
    folder: IndexFolder,
    base: Ledger[IndexState],
    draft: Ledger[IndexState],
    *,
    erasing: bool = False,
) -> Ledger[IndexState]:
    """Commit the draft, remove unused files, and erase the retained encodings that have expired."""
    expired = retention.expired_files(folder)
    if expired:
        erasing = True
    new = base.commit(draft, erasing=erasing)
    if new.snapshot != base.snapshot:
        earlier_format.mark_as_converted(folder.internals)
        _remove_replaced_versions(folder, base.state, new.state)
        _remove_old_small_chunks(folder, new, [new] if erasing else [new, base])
        retention.sweep(engine, folder, new, expired)
    return new


def publish(engine: Engine, folder: IndexFolder, names: Collection[str]) -> Snapshot:
    """Write the named users' tables and the faiss files. Returns the index that they reflect."""
    while True:
        index = folder.read()
        assert index
        with suppress(OvertakenError), index.ledger.building():
            _publish(engine, index, names)
        # If not, this job may have undone some of a newer job's work, and must repeat.
        if index.ledger.is_latest():
            for name in names:
                PublicTable(folder.root / name).mark_finished()
            return index


def _publish(engine: Engine, index: Snapshot, names: Collection[str]) -> None:
    segments = segments_of(index)
    images = zip(index.ledger.segments, index.ledger.files(), strict=True)
    makers = {
        IMAGES: {
            digest(each.digest, PLACES.names): partial(_images, file) for each, file in images
        },
        VECTORS: {each.origin: partial(_vectors, each) for each in segments},
    }
    for name in names:
        PublicTable(index.folder.root / name).update(engine, makers[name])
    _update_faiss_files(engine, index.folder / "search", segments)
    wanted = set()
    if words := Words.of(index):
        words.write_files(engine)
        wanted = {words.file(segment).name for segment in segments}
    for child in (index.folder / "search").children():
        if child.name.endswith(ENDING) and child.name not in wanted:
            (index.folder / "search" / child.name).delete()


def _remove_replaced_versions(folder: IndexFolder, before: IndexState, now: IndexState) -> None:
    """Delete the dictionaries and vectors that no version uses now, as after a new PCA."""
    dictionaries = {version.dictionaries for version in now.versions}
    vectors = {version.vectors for version in now.versions}
    for version in before.versions:
        if version.dictionaries not in dictionaries:
            (folder / version.dictionaries).delete()
        if version.vectors and version.vectors not in vectors:
            (folder / "encodings" / version.vectors).delete()


def _remove_old_small_chunks(
    folder: IndexFolder, new: Ledger[IndexState], kept: Sequence[Ledger[IndexState]]
) -> None:
    """Delete the copies of small chunks that none of the `kept` snapshots names."""
    root = folder.encodings(new)
    used = {name for ledger in kept for name in ledger.state.small_chunk_files.values()}
    for channel in root.channel_folders():
        new.remove_unused(root.folder / channel / SMALL_CHUNKS, used)


def _images(segment: Location) -> pa.Table:
    rows = padded(segment.read_table(_IMAGES.names), _IMAGES).select(_IMAGES.names)
    return with_places(rows.filter(pc.field("status") != IGNORED).cast(_IMAGES))


def _vectors(segment: VectorSegment) -> pa.Table:
    ids = segment.images(["image_id"])["image_id"]
    return pa.table([ids, as_lists(segment.vectors())], schema=_VECTORS)


def _update_faiss_files(
    engine: Engine, folder: Location, segments: Sequence[VectorSegment]
) -> None:
    total = sum(segment.rows for segment in segments)
    wanted = {s.faiss_file.name: s for s in segments if is_approximate(s.rows, total)}
    present = {child.name for child in folder.children() if child.name.endswith(".faiss")}
    if lacking := [segment for name, segment in wanted.items() if name not in present]:
        engine.map(_build, lacking)
    for name in present - wanted.keys():
        (folder / name).delete()


def _build(segment: VectorSegment) -> None:
    segment.faiss_file.write(build_faiss(segment.vectors()))
