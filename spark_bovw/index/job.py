"""index: describe an archive once, with no labels; and later, only what has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from spark_bovw.archive.listing import Archive
from spark_bovw.common.records import INLINE, to_json
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.engine.checkpoints import timed_stage
from spark_bovw.errors import NothingThereError
from spark_bovw.formats import indexes as earlier_format
from spark_bovw.index import estimate
from spark_bovw.index.census import Census, census_of
from spark_bovw.index.commit import publish
from spark_bovw.index.folder import IMAGES, SUMMARY, VECTORS, IndexFolder, Snapshot
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.inventory import held_frames
from spark_bovw.index.survey import Survey, survey
from spark_bovw.index.teaching import stored_teacher
from spark_bovw.index.update import AcceptedImages
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import claim, our_names


@dataclass(frozen=True, kw_only=True)
class IndexSummary:
    """The content of `summary.json`. The census is of the whole index, and the rest of one job."""

    format: int = FORMAT
    archive: str | None
    census: Census = field(metadata=INLINE)
    engine: str
    dropped: int
    unread: int
    described: int
    described_channels: list[str]
    taught: int | None
    """None unless the index is for text search."""

    def to_json(self) -> Json:
        values = to_json(self)
        if self.taught is None:
            del values["taught"]
        return values


def build_index(
    images: Location,
    out: Location,
    settings: Settings,
    engine: Engine,
    only: Sequence[str] = (),
    *,
    drop_missing: bool = False,
) -> IndexSummary:
    """Bring the index up to date, or `only` some parts of it, and return its summary.

    `drop_missing` accepts a new path that lacks most of the index's images.
    """
    settings.refuse_flaws("an index")
    settings.refuse_auto("an index")
    archive = Archive.at(images, out, our_names(out, "index")).restricted(only)
    claim(out, "index", images)
    folder = IndexFolder(out)
    attempt = partial(_update, archive, folder, settings, engine, drop_missing=drop_missing)
    summary = engine.run(attempt, folder.internals)
    summary.census.require_few_rejections(settings.ingest.max_rejected_fraction, out / IMAGES)
    summary.census.review()
    return summary


def learn_codebooks(
    images: Location, out: Location, settings: Settings, engine: Engine
) -> Codebooks:
    """Learn an archive's dictionaries in a new folder, and describe no image."""
    settings.refuse_auto("an encoder")

    def attempt() -> Codebooks:
        archive = Archive.at(images)
        indexer = _indexer(archive, IndexFolder(out), settings, engine)
        found = survey(indexer, archive, engine)
        found.census.require_few_rejections(settings.ingest.max_rejected_fraction)
        return _learn_dictionaries(indexer, found.images, engine).codebooks

    return engine.run(attempt, out)


def _update(
    archive: Archive, folder: IndexFolder, settings: Settings, engine: Engine, *, drop_missing: bool
) -> IndexSummary:
    """One attempt at an update. If another job commits first, it is made again."""
    indexer = _indexer(archive, folder, settings, engine)
    found = _survey(indexer, archive, engine, drop_missing=drop_missing)
    teacher = stored_teacher(folder, settings.text.source) if settings.text else None
    cost = indexer.cost(found.images)
    if cost.seconds:
        estimate.announce(engine, folder.root, cost)

    index = _learn_dictionaries(indexer, found.images, engine)
    with timed_stage(engine, "encode"):
        index, encoded = indexer.encode(index, found.images, found.update, teacher)
    earlier_format.remove_checkpoints(folder.internals)

    with engine.stage("tables"):
        index.ledger.remove_journal(engine, archive.only)
        published = publish(engine, folder, [IMAGES, VECTORS]).ledger
    summary = IndexSummary(
        archive=published.images,
        census=census_of(published),
        engine=engine.name,
        dropped=found.dropped,
        unread=found.unread,
        described=encoded.described,
        described_channels=encoded.channels,
        taught=encoded.taught if settings.text else None,
    )
    (folder.root / SUMMARY).write_json(summary.to_json())
    return summary


def _indexer(archive: Archive, folder: IndexFolder, settings: Settings, engine: Engine) -> Indexer:
    return Indexer(
        folder=folder,
        ledger=folder.ledger(),
        base=archive.base,
        settings=settings,
        frames=held_frames(engine),
    )


def _survey(indexer: Indexer, archive: Archive, engine: Engine, *, drop_missing: bool) -> Survey:
    try:
        return survey(indexer, archive, engine, drop_missing=drop_missing)
    except NothingThereError:
        # Nothing is at the `--only` paths, and the index has no rows of them. An earlier job may
        # have committed their removal, and stopped before it brought the tables up to date.
        index = indexer.folder.read()
        if index and index.is_described:
            publish(engine, indexer.folder, [IMAGES, VECTORS])
        raise


def _learn_dictionaries(indexer: Indexer, images: AcceptedImages, engine: Engine) -> Snapshot:
    sample = engine.scratch().folder
    with timed_stage(engine, "extract") as timer:
        extracted = indexer.extract(images, sample)
        timer.skipped = extracted.skipped
    with timed_stage(engine, "dictionaries") as timer:
        index, learned = indexer.learn(images, sample, extracted)
        timer.skipped = learned.skipped
    return index
