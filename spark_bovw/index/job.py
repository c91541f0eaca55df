"""index: describe an archive once, with no labels; and later, only what has changed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import review_images
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Stages, Table
from spark_bovw.errors import InputError, NothingThereError
from spark_bovw.index import chunks, companions, estimate, inventory, retention
from spark_bovw.index.census import IS_ACCEPTED, IS_NOT_IGNORED, census_of, check_rejections
from spark_bovw.index.commit import publish
from spark_bovw.index.difference import difference, opened, warn_of_losses
from spark_bovw.index.folder import IMAGES, INDEXED, SUMMARY, VECTORS, IndexFolder, Snapshot
from spark_bovw.index.indexer import Indexer, Update
from spark_bovw.index.listing import Listing
from spark_bovw.index.safeguards import Move, unread_among
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.teaching import stored_teacher
from spark_bovw.index.urls import refuse_secrets_early
from spark_bovw.index.verdicts import IS_SURELY_DESCRIBED
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.ledger import Ledger, matching, rewritten, rows_of
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import claim, our_names

_KEPT = f". Their encodings are kept for {retention.DAYS} days, in case they come back"
_UNPLACED = [name for name in INDEXED.names if name not in ("chunk", "added")]


def build_index(
    images: Location,
    out: Location,
    settings: Settings,
    engine: Engine,
    only: Sequence[str] = (),
    *,
    drop_missing: bool = False,
) -> Json:
    """Bring the index up to date, or `only` some parts of it, and return its summary.

    `drop_missing` accepts an archive that lacks most of the index's images.
    """
    settings.refuse_flaws("an index")
    archive = Archive.at(images, out, our_names(out, "index")).restricted(only)
    claim(out, "index", images)
    folder = IndexFolder(out)
    build = partial(_build, archive, folder, settings, engine, drop_missing=drop_missing)
    summary = engine.run(build, folder / ".")
    check_rejections(summary, settings.ingest.max_rejected_fraction, out / IMAGES)
    review_images(summary)
    return summary


def learn_codebooks(
    images: Location, out: Location, settings: Settings, engine: Engine
) -> Codebooks:
    """Run the stages up to `dictionaries` in a new folder, and return the codebooks."""

    def attempt() -> Codebooks:
        indexer = _take_inventory(Archive.at(images), IndexFolder(out), settings, engine)
        check_rejections(indexer.counts, settings.ingest.max_rejected_fraction)
        next(name for name in indexer.stages(_stages(engine)) if name == "dictionaries")
        return indexer.index.codebooks

    return engine.run(attempt, out)


def summary_of(index: Snapshot) -> Json:
    return {"format": FORMAT, "archive": index.ledger.images, **census_of(index.ledger)}


def _build(
    archive: Archive, folder: IndexFolder, settings: Settings, engine: Engine, *, drop_missing: bool
) -> Json:
    try:
        indexer = _take_inventory(archive, folder, settings, engine, drop_missing=drop_missing)
    # An earlier job may have dropped these rows, and stopped before it wrote the tables.
    except NothingThereError:
        if (index := folder.read()) and index.is_described:
            publish(engine, folder, [IMAGES, VECTORS])
        raise
    if settings.text:
        indexer.teacher = stored_teacher(folder, settings.text.source)
    if (cost := indexer.cost()).seconds:
        estimate.announce(engine, folder.root, cost)
    stages = _stages(engine)
    *_, last = indexer.stages(stages)
    indexer.ledger.remove_journal(archive.only)
    (folder / "stages").delete()  # An unfinished job of format 2 left its checkpoints there.
    with engine.stage("tables"):
        summary = summary_of(publish(engine, folder, [IMAGES, VECTORS]))
    encoded = stages.manifests[last]
    summary |= {"engine": engine.name, "dropped": indexer.counts["dropped"]}
    summary["unread"] = indexer.counts["unread"]
    summary |= {"described": encoded["described"], "described_channels": encoded["channels"]}
    summary |= {"taught": encoded["taught"]} if settings.text else {}
    (folder.root / SUMMARY).write_json(summary)
    return summary


def _stages(engine: Engine) -> Stages:
    """Return stages with temporary checkpoints. The index itself stores what is worth keeping."""
    return Stages(engine.scratch().folder, engine)


def _take_inventory(
    archive: Archive,
    folder: IndexFolder,
    settings: Settings,
    engine: Engine,
    *,
    drop_missing: bool = False,
) -> Indexer:
    options, images, stored = settings.ingest.without_labels, str(archive.location), folder.ledger()
    ledger, index = opened(stored, images, archive.only), folder.read(stored)
    stands = f"{inventory.is_current(settings, index)} AND NOT ({IS_ACCEPTED} AND width IS NULL)"
    with stored.building(), engine.shown("inventory"):
        refuse_secrets_early(archive, ledger, options)
        listing = Listing(engine, archive, options)
        entries, stale = difference(listing, ledger, INDEXED, stands)
        move = None
        if not drop_missing:
            move = Move.of(ledger, stale, images, is_folder=archive.walk is not None)
        if move:
            move.check_listing(entries)
        known, journal = [stale] if stale else [], ledger.journal(archive.only)
        wanted = within_limit(entries, options.limit, settings.seed)
        rows = inventory.checked(entries, archive.base, settings, stands, known, journal, wanted)
        rows = companions.with_times_from_sidecars(rows, listing.loose_files(), archive, options)
        described = _described(stale, index, settings)
        unread = unread_among(rows, described, options.max_rejected_fraction, ledger.accepted)
        if unread:
            rows = unread.restored(rows.select(*_UNPLACED))
        if move:
            move.check_rows(rows)
        store = index.store_under(settings) if index else None
        placed = chunks.place(rows, folder, ledger, store, may_grow=True)
        draft = replace(rewritten(ledger, stale, placed.rows, INDEXED), images=images)
        counts = _checked(ledger, draft, settings) | placed.counts | {"dropped": 0}
        counts["unread"] = unread.files if unread else 0
        if stale:
            lost = stale.where(IS_NOT_IGNORED).join(rows, "image_id", how="anti")
            if dropped := lost.count():
                counts["dropped"], gone = dropped, lost.join(rows, "hash", how="anti")
                warn_of_losses(gone, listing, ledger, images, _KEPT)
        due = placed.rows.where(IS_ACCEPTED).select(*INDEXED.names)
        if unread:
            due = due.join(unread.rows, "image_id", how="anti")
        if index and store and not archive.only:
            due = _with_unsound(due, index, draft)
    facts: Json = {"base": str(archive.base)}
    facts["checked"] = chunks.last_checked(ledger) if archive.only else None
    if not (archive.only or options.limit):
        facts["lists"] = images
    facts |= chunks.grow(folder, ledger, placed.tail) if placed.tail else {}
    update = Update(draft, stale, placed.rows, facts)
    everything = engine.lazily(lambda: rows_of(engine, draft, INDEXED).where(IS_ACCEPTED).cache())
    rows_of_all = everything if ledger.segments else lambda: due
    return Indexer(
        folder, stored, archive.base, settings, rows_of_all, lambda: due, lambda: update, counts
    )


def _described(stale: Table | None, index: Snapshot | None, settings: Settings) -> Table | None:
    """The stale rows that are whole under these settings, and so can stay without being read."""
    if not (stale and index and index.is_described):
        return None
    if not all(index.encodes(settings, name) for name in settings.channels):
        return None
    return stale.where(IS_SURELY_DESCRIBED)


def _checked(ledger: Ledger, draft: Ledger, settings: Settings) -> Json:
    """Return the draft's census, or discard the draft and raise if too many images were rejected.

    A new index with any accepted image is let through, so that its table can list the rejected
    ones.
    """
    counts = census_of(draft)
    try:
        if ledger.segments or not draft.accepted:
            check_rejections(counts, settings.ingest.max_rejected_fraction)
        if not draft.accepted:
            raise InputError(f"{draft.images} holds no images that can be read")
    except InputError:
        ledger.discard(draft)
        raise
    return counts


def _with_unsound(due: Table, index: Snapshot, draft: Ledger) -> Table:
    """Add the images whose encodings may be damaged to `due`, so that `encode` checks them."""
    doubted = chunks.unsound(due.engine, index)
    return due.union(matching(doubted, INDEXED, draft).where(IS_ACCEPTED)).cache()
