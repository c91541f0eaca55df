"""From a listing to the entries of an archive. Containers are opened on the executors."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.entries import IGNORED, from_table, to_table
from spark_bovw.archive.layout import normalised, with_labels
from spark_bovw.archive.listing import Listing, SourceFile
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader, is_container
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.console import log
from spark_bovw.common.randomness import name_keys, shuffle_keys
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError
from spark_bovw.learning.splitting import stratified_sample

_COLUMN_BYTES = 2e9
_LEDGER_PREFIX = 64  # bytes that the ledger puts before a path


def find_entries(
    cluster: Cluster, base: Location, files: Sequence[SourceFile], options: IngestOptions
) -> pa.Table:
    """Loose files first, and then each container's members in the order that reads fastest."""
    task = partial(_entries, base, options)
    loose = task([file for file in files if not is_container(file)])
    members = cluster.map_runs(task, [file for file in files if is_container(file)])
    entries = pa.concat_tables([*loose, *members])
    check_length(entries, base)
    return entries


def check_length(entries: pa.Table, base: Location, more: int = 0) -> None:
    """Refuse a list whose locations, with `more` like them, would not fit one Arrow column."""
    names = entries.select(["file", "member"]).nbytes / max(1, len(entries))
    most = int(_COLUMN_BYTES / (names + max(len(str(base).encode()), _LEDGER_PREFIX)))
    if len(entries) + more > most:
        raise InputError(
            f"{base} has {len(entries) + more:,} images, and with names this long the limit is "
            f"{most:,}; give each of its folders a job of its own"
        )


def find_labelled_entries(cluster: Cluster, listing: Listing, options: IngestOptions) -> pa.Table:
    entries = partial(from_table, find_entries(cluster, listing.base, listing.files, options))
    labelled = entries() if listing.is_manifest else with_labels(entries, options)
    return to_table(map(normalised, labelled))


def within_limit(entries: pa.Table, limit: int | None, seed: int) -> pa.Table:
    """A seeded sample of the likely images, in proportion for each label and split."""
    if limit is None or len(entries) <= limit:
        return entries
    likely = np.array([e.status != IGNORED and e.should_be_image for e in from_table(entries)])
    entries = entries.filter(likely) if likely.any() else entries
    strata: dict[object, int] = {}
    labels = [strata.setdefault((e.label, e.split), len(strata)) for e in from_table(entries)]
    keys = shuffle_keys(name_keys(e.image_id for e in from_table(entries)), seed, "limit")
    log.info("ingest.limit: taking %s of %s images", f"{min(limit, len(keys)):,}", f"{len(keys):,}")
    return entries.take(stratified_sample(np.array(labels), keys, limit))


def addresses(entries: pa.Table, base: Location) -> dict[str, pa.Array]:
    """The `image_id` and `location` columns."""
    found = list(from_table(entries))
    return {
        "image_id": pa.array([entry.image_id for entry in found], pa.string()),
        "location": pa.array([entry.location(base) for entry in found], pa.string()),
    }


def _entries(base: Location, options: IngestOptions, files: list[SourceFile]) -> Iterator[pa.Table]:
    with Reader(base, options) as reader:
        yield to_table(entry for file in files for entry in reader.entries(file))
