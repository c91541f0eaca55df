"""index: describe an archive once, with no labels; and later, only what is new."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.census import check_rejections
from spark_bovw.archive.entries import OK
from spark_bovw.archive.listing import Archive
from spark_bovw.cluster import incremental
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.ledgers import LedgerTable, publish
from spark_bovw.cluster.listing import Listing
from spark_bovw.cluster.sampling import within_limit
from spark_bovw.common.alarms import warn_of_flat_images
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.stages import dictionaries, encode, extract, inventory, vectors
from spark_bovw.store.describer import Describer
from spark_bovw.store.formats import FORMAT
from spark_bovw.store.index import (
    IMAGES,
    INDEXED,
    SUMMARY,
    VECTORS,
    Index,
    IndexFolder,
    public_rows,
)
from spark_bovw.store.ledger import Ledger, PublicTable
from spark_bovw.store.ownership import claim, our_names
from spark_bovw.workflows import estimate
from spark_bovw.workflows.restarts import persistently

_OUTGROWN = 4  # times the images that the dictionaries saw


def build_index(images: Location, out: Location, settings: Settings, cluster: Cluster) -> Json:
    """Bring the index up to date, and return its summary."""
    archive = Archive.at(images, out, our_names(out, "index"))
    claim(out, "index", images)
    summary = persistently(partial(_build, archive, IndexFolder(out), settings, cluster))
    check_rejections(summary, settings.ingest.max_rejected_fraction, out / IMAGES)
    warn_of_flat_images(summary)
    return summary


def learn_codebooks(
    images: Location, out: Location, settings: Settings, cluster: Cluster
) -> Codebooks:
    """The stages as far as `dictionaries`, in a new folder."""
    archive, folder = Archive.at(images), IndexFolder(out)
    ledger, counts = _take_inventory(archive, folder, settings, cluster)
    check_rejections(counts, settings.ingest.max_rejected_fraction)
    with cluster.scope():
        rows, describer = _accepted(cluster, ledger), folder.describer(archive.base, settings)
        return _with_dictionaries(rows, counts, folder, describer, settings, cluster).codebooks


def _build(archive: Archive, folder: IndexFolder, settings: Settings, cluster: Cluster) -> Json:
    tables = [PublicTable(folder.root / name) for name in (IMAGES, VECTORS)]
    ledger, counts = _take_inventory(archive, folder, settings, cluster)
    describer = folder.describer(archive.base, settings)
    with cluster.scope():
        images = _accepted(cluster, ledger)
        index = _with_dictionaries(images, counts, folder, describer, settings, cluster)
        for table in tables if index.finished != ledger.id else ():
            table.mark_unfinished()
        with cluster.stage("encode"):
            extract.keep_all(cluster, images, counts["chunks"], describer)
            encoded = encode.run(cluster, images, counts["chunks"], index, describer)
        with cluster.stage("vectors"):
            index = vectors.with_pca(cluster, images, counts["images"]["accepted"], index)
            vectors.run(cluster, images, counts["chunks"], index, ledger, tables[1])
            publish(cluster, ledger, tables[0], public_rows)
    summary = {"format": FORMAT, "archive": str(archive.location)}
    summary |= {
        key: counts[key] for key in ("images", "reasons", "rejected_examples", "flat", "dropped")
    }
    summary |= {"described": encoded["described"], "described_channels": encoded["channels"]}
    (folder.root / SUMMARY).write_json(summary)
    index.saved(finished=ledger.id).tidy()
    for table in tables:
        table.mark_finished()
    inventory.sweep(cluster, folder)
    return summary


def _take_inventory(
    archive: Archive, folder: IndexFolder, settings: Settings, cluster: Cluster
) -> tuple[Ledger, Json]:
    options = settings.ingest.without_labels
    with cluster.stage("inventory"):
        listing, own = (
            Listing(cluster, archive, options),
            LedgerTable(cluster, folder.ledger(), INDEXED),
        )
        own.ledger.warn_of_another_archive(str(archive.location))
        entries = incremental.listed_entries(listing, own, inventory.is_current(settings, folder))
        wanted = within_limit(entries, options.limit, settings.seed)
        found = inventory.survey(
            cluster, entries, archive.base, settings, folder, own, wanted=wanted
        )
        # A refusal must leave the index as it was. A first one has nothing to lose, and its
        # table is the list of what was rejected.
        if own.ledger.parts or not found.counts["images"]["accepted"]:
            check_rejections(found.counts, options.max_rejected_fraction)
        if not found.counts["images"]["accepted"]:
            raise InputError(f"{archive.location} holds no images that can be read")
        ledger, dropped = inventory.commit(cluster, found, folder, own, archive.location)
    return ledger, found.counts | {"dropped": dropped}


def _accepted(cluster: Cluster, ledger: Ledger) -> DataFrame:
    return LedgerTable(cluster, ledger, INDEXED).rows.where(sql.col("status") == OK)


def _with_dictionaries(
    images: DataFrame,
    counts: Json,
    folder: IndexFolder,
    describer: Describer,
    settings: Settings,
    cluster: Cluster,
) -> Index:
    """Those that the index has are kept, whatever images have come and gone since."""
    vocabulary, count = dictionaries.reusable(folder.read(), settings), counts["images"]["accepted"]
    seen = min(
        (len(vocabulary[n].seen) for n in settings.learners if n in vocabulary), default=count
    )
    if seen * _OUTGROWN < min(count, settings.extract.images):
        log.warning(
            "the dictionaries were learned from only %d images; an index in a new folder would "
            "describe these %s better",
            seen,
            f"{count:,}",
        )
    if lacking := [name for name in settings.channels if name not in vocabulary]:
        sample = folder / "sample" / digest(dictionaries.fingerprints(settings), folder.ledger().id)
        with cluster.stage("extract"):
            chosen = extract.choose_images(images, settings)
            estimate.announce(
                folder.root, estimate.of_describing(settings, describer, chosen, count)
            )
            extracted = extract.run(cluster, chosen, describer, lacking, settings, sample)
        with cluster.stage("dictionaries"):
            vocabulary |= dictionaries.run(cluster, sample, extracted, describer, settings)[0]
    index = Index.begin(folder, settings, vocabulary, None)
    (folder / "sample").delete()
    return index
