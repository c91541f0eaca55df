"""index: describe an archive once, with no labels; and later, only what is new."""

from functools import partial

from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import warn_of_flat_images
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Stages
from spark_bovw.errors import InputError
from spark_bovw.index import estimate, inventory
from spark_bovw.index.census import IS_ACCEPTED, check_rejections
from spark_bovw.index.folder import IMAGES, INDEXED, SUMMARY, IndexFolder
from spark_bovw.index.incremental import LedgerTable, listed_entries
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.listing import Listing
from spark_bovw.index.sampling import within_limit
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import claim, our_names

_COUNTS = ("images", "reasons", "rejected_examples", "flat", "dropped")


def build_index(images: Location, out: Location, settings: Settings, engine: Engine) -> Json:
    """Bring the index up to date, and return its summary."""
    archive, folder = Archive.at(images, out, our_names(out, "index")), IndexFolder(out)
    claim(out, "index", images)
    summary = engine.run(partial(_build, archive, folder, settings, engine), folder / ".")
    check_rejections(summary, settings.ingest.max_rejected_fraction, out / IMAGES)
    warn_of_flat_images(summary)
    return summary


def learn_codebooks(
    images: Location, out: Location, settings: Settings, engine: Engine
) -> Codebooks:
    """The stages as far as `dictionaries`, in a new folder."""

    def attempt() -> Codebooks:
        indexer, stages = _take_inventory(Archive.at(images), IndexFolder(out), settings, engine)
        check_rejections(indexer.counts, settings.ingest.max_rejected_fraction)
        next(name for name in indexer.stages(stages) if name == "dictionaries")
        return indexer.current().codebooks

    return engine.run(attempt, out)


def _build(archive: Archive, folder: IndexFolder, settings: Settings, engine: Engine) -> Json:
    indexer, stages = _take_inventory(archive, folder, settings, engine)
    if (cost := indexer.cost()).seconds:
        estimate.announce(engine, folder.root, cost)
    *_, last = indexer.stages(stages)
    encoded = stages.manifests[last]
    summary = {"format": FORMAT, "engine": engine.name, "archive": str(archive.location)}
    summary |= {key: indexer.counts[key] for key in _COUNTS}
    summary |= {"described": encoded["described"], "described_channels": encoded["channels"]}
    (folder.root / SUMMARY).write_json(summary)
    stages.root.delete()  # The next update then checks every chunk, and mends any that is damaged.
    inventory.sweep(engine, folder)
    return summary


def _take_inventory(
    archive: Archive, folder: IndexFolder, settings: Settings, engine: Engine
) -> tuple[Indexer, Stages]:
    options = settings.ingest.without_labels
    with engine.stage("inventory"):
        listing = Listing(engine, archive, options)
        own = LedgerTable(engine, folder.ledger(), INDEXED)
        own.ledger.warn_of_another_archive(str(archive.location))
        entries = listed_entries(listing, own, inventory.is_current(settings, folder))
        wanted = within_limit(entries, options.limit, settings.seed)
        found = inventory.survey(entries, archive.base, settings, folder, own, wanted=wanted)
        # A refusal must leave the index as it was. A first one has nothing to lose, and its
        # table is the list of what was rejected.
        if own.ledger.parts or not found.counts["images"]["accepted"]:
            check_rejections(found.counts, options.max_rejected_fraction)
        if not found.counts["images"]["accepted"]:
            raise InputError(f"{archive.location} holds no images that can be read")
        ledger, dropped = inventory.commit(found, folder, own, archive.location)
    images = engine.lazily(lambda: LedgerTable(engine, ledger, INDEXED).rows.where(IS_ACCEPTED))
    indexer = Indexer(folder, archive.base, settings, images, found.counts | {"dropped": dropped})
    return indexer, Stages(folder / "stages", engine, ledger.id)
