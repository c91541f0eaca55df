"""Where `predict` finds what has changed, and how it scores that: in an archive, or in an index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from spark_bovw.archive.listing import Archive
from spark_bovw.archive.only import places_of
from spark_bovw.common.randomness import digest
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, OnBatches, Table, by_chunk
from spark_bovw.index.census import IS_NOT_IGNORED
from spark_bovw.index.difference import difference, has_rows_in, review_absent
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import INDEXED, Snapshot
from spark_bovw.index.incremental import hashing, in_chunks
from spark_bovw.index.listing import Listing
from spark_bovw.index.urls import refuse_secrets_early
from spark_bovw.learning.predictor import Predictor
from spark_bovw.ledger import Ledger, rows_of
from spark_bovw.predict.table import SCORED
from spark_bovw.train.scoring import from_encodings, from_images


@dataclass(frozen=True)
class Changes:
    entries: Table
    stale: Table | None
    """This and `entries` mean the same as in a `Difference`."""
    listing: Listing | None = None
    hasher: OnBatches | None = None
    origins: Mapping[str, str] | None = None
    """The argument for `mirrored`, if the entries are whole segments of an index."""


@dataclass(frozen=True)
class ArchiveSource:
    archive: Archive

    share_out = staticmethod(in_chunks)

    @property
    def images(self) -> str:
        return str(self.archive.location)

    @property
    def places(self) -> tuple[str, ...]:
        return self.archive.only

    @property
    def is_folder(self) -> bool:
        return self.archive.walk is not None

    def changes(
        self, engine: Engine, ledger: Ledger, settings: Settings, is_current: str
    ) -> Changes:
        options = settings.ingest.without_labels
        refuse_secrets_early(self.archive, ledger, options)
        listing = Listing(engine, self.archive, options)
        entries, stale = difference(listing, ledger, SCORED, is_current)
        return Changes(entries, stale, listing, hashing(self.archive.base, options))

    def scorer(self, predictor: Predictor, settings: Settings) -> OnBatches:
        options = settings.ingest.without_labels
        return partial(from_images, predictor, settings.predict.top_k, self.archive.base, options)


@dataclass(frozen=True, kw_only=True)
class IndexSource:
    """The predictions have a segment for each of the index's, so only its new ones are read."""

    indexed: Ledger
    store: EncodingStore
    is_latest_version: bool
    """If not, the encodings are from the index's earlier settings, and may lack some images."""
    images: str
    places: tuple[str, ...]
    is_folder: bool

    share_out = staticmethod(by_chunk)

    @classmethod
    def of(cls, index: Snapshot, predictor: Predictor, only: Sequence[str]) -> "IndexSource | None":
        """Return None if the index has no encodings by the model's dictionaries."""
        images = str(index.ledger.images)
        for age, version in enumerate(index.versions()):
            if store := version.store_for(predictor.codebooks, predictor.channels):
                return cls(
                    indexed=index.ledger,
                    store=store,
                    is_latest_version=age == 0,
                    images=images,
                    places=places_of(index.base, only) if only else (),
                    is_folder=images == str(index.base),
                )
        return None

    def changes(
        self, engine: Engine, ledger: Ledger, settings: Settings, is_current: str
    ) -> Changes:
        new = self.indexed.segments
        old = ledger.segments
        origins = None
        if not (self.places or settings.ingest.limit):
            origins = {each.name: digest(each.digest, is_current) for each in new}
            scored = {each.origin for each in old}.intersection(origins.values())
            new = tuple(each for each in new if origins[each.name] not in scored)
            old = tuple(each for each in old if each.origin not in scored)
        rows = rows_of(engine, replace(self.indexed, segments=new), INDEXED, self.places).cache()
        earlier = replace(ledger, segments=old)
        stale = rows_of(engine, earlier, SCORED, self.places).cache() if old else None
        absent = [p for p in self.places if not (has_rows_in(rows, p) or has_rows_in(stale, p))]
        review_absent(absent, self.places)
        # Files that are not images have no chunk, so they get one from a hash of their id.
        digits = len(f"{len(new):x}")
        chunk = f"coalesce(chunk, substr(md5(image_id), 1, {digits}))"
        entries = rows.with_columns(chunk=chunk, should_be_image=IS_NOT_IGNORED)
        return Changes(entries, stale, origins=origins)

    def scorer(self, predictor: Predictor, settings: Settings) -> OnBatches:
        return partial(from_encodings, predictor, settings.predict.top_k, self.store)
