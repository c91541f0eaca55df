"""ingest: list the archive, check and hash every image, and draw the splits."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import OK, chunks, from_table, has_status, to_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.console import log
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError
from spark_bovw.stages.finding import addresses, find_labelled_entries, within_limit
from spark_bovw.stages.job import Job
from spark_bovw.stages.reading import content_hash
from spark_bovw.store import inventory
from spark_bovw.store.census import (
    census,
    check_rejections,
    duplicates,
    image_counts,
    look_alikes,
)
from spark_bovw.store.roles import with_roles
from spark_bovw.store.stage_folders import Json, StageFolder
from spark_bovw.vision.decode import decode


def depends_on(job: Job) -> object:
    settings, listing = job.settings, job.listing
    options = settings.ingest.plain("max_rejected_fraction")
    return str(listing.base), listing.fingerprint, settings.seed, options, settings.split.plain()


def run(job: Job, folder: StageFolder) -> Json:
    settings, options = job.settings, job.settings.ingest
    entries = find_labelled_entries(job.cluster, job.listing, options)
    work = chunks(within_limit(entries, options.limit, settings.seed))
    table = pa.concat_tables(job.cluster.map_runs(partial(_probe, job.listing.base, options), work))
    facts, accepted = census(table), table["label"].filter(has_status(table, OK))
    try:
        check_rejections(facts, options.max_rejected_fraction, folder / inventory.FILE)
        if not len(accepted):
            raise InputError(f"{job.images} holds no images that can be read")
        table = with_roles(table, settings.split, settings.seed)
    finally:  # A refusal is when the list is needed most.
        (folder / inventory.FILE).write_table(table)
    return facts | {"unlabelled": accepted.null_count, "duplicates": duplicates(table)}


def review(job: Job) -> None:
    """Say what the archive held, whether or not the stage was just run."""
    facts, limit = job.manifests["ingest"], job.settings.ingest.max_rejected_fraction
    check_rejections(facts, limit, job.folders["ingest"] / inventory.FILE)
    log.info("images: %s", image_counts(facts))
    if reasons := facts["reasons"]:
        counts = ", ".join(f"{n:,} {reason}" for reason, n in reasons.items())
        log.warning("rejected: %s; %s lists them", counts, job.out / inventory.FILE)
    if facts["unlabelled"]:
        log.warning("unlabelled images, left out of training: %s", f"{facts['unlabelled']:,}")
    for kind, where in (("two_labels", "under two labels"), ("across_split", "in train and test")):
        if (found := facts["duplicates"][kind])["sets"]:
            example = " = ".join(found["examples"][0])
            log.warning("duplicates %s: %d, such as %s", where, found["sets"], example)
    for labels in look_alikes(job.inventory.classes)[:5]:
        log.warning("these labels are separate classes: %s", ", ".join(map(repr, labels)))
    if untrained := job.inventory.untrained:
        log.warning("test classes with no training image count as errors: %s", untrained[:10])


def _probe(base: Location, options: IngestOptions, work: list[pa.Table]) -> Iterator[pa.Table]:
    def checked_hash(data: bytes) -> str:
        decode(data, colour=False, needed=lambda _: (1, 1), max_pixels=options.max_pixels)
        return content_hash(data)

    with Reader(base, options) as reader:
        for chunk in work:
            results = [reader.attempt(entry, checked_hash) for entry in from_table(chunk)]
            entries, hashes = zip(*results, strict=True)
            table = to_table(entries)
            columns = addresses(table, base) | dict(
                zip(table.column_names, table.columns, strict=True)
            )
            yield pa.table(columns | {"hash": pa.array(hashes, pa.string())})
