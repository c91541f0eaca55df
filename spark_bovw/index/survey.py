"""The first half of an update: find what has changed in the archive, and draft the new rows.

No image is described here, and nothing is committed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from spark_bovw.archive.listing import Archive
from spark_bovw.engine import Engine, Table
from spark_bovw.errors import InputError
from spark_bovw.index import chunks, companions, inventory, retention
from spark_bovw.index.census import IS_ACCEPTED, IS_NOT_IGNORED, Census, census_of
from spark_bovw.index.difference import Difference, difference, ready_for_update, warn_of_losses
from spark_bovw.index.folder import INDEXED
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.listing import Listing
from spark_bovw.index.safeguards import Move, Unread, unread_among
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.state import IndexState
from spark_bovw.index.update import AcceptedImages, Update
from spark_bovw.index.urls import refuse_secrets_early
from spark_bovw.index.verdicts import IS_NOT_DOUBTFULLY_FLAT
from spark_bovw.ledger import Ledger, matching, rewritten, rows_of

_STILL_KEPT = f". Their encodings are kept for {retention.DAYS} days, in case they come back"
# Earlier releases did not store an image's width, signature and so on. Such a file is read again.
_LACKS_FACTS = f"{IS_ACCEPTED} AND width IS NULL"
_UNPLACED = [name for name in INDEXED.names if name not in ("chunk", "added")]


@dataclass(frozen=True, kw_only=True)
class Survey:
    images: AcceptedImages
    update: Update
    census: Census
    """Of the whole index, as the update would leave it."""
    dropped: int
    """The number of image ids that have no row any more. A renamed image's old id counts."""
    unread: int
    """The number of files that could not be read this time, and keep their rows."""


def survey(
    indexer: Indexer, archive: Archive, engine: Engine, *, drop_missing: bool = False
) -> Survey:
    """`drop_missing` accepts a new path that lacks most of the index's images."""
    ledger = ready_for_update(indexer.ledger, str(archive.location), archive.only)
    options = indexer.settings.ingest.without_labels
    still_valid_sql = f"{indexer.still_valid_sql} AND NOT ({_LACKS_FACTS})"
    with indexer.ledger.building(), engine.shown("inventory"):
        refuse_secrets_early(archive, ledger, options)
        listing = Listing(engine, archive, options)
        surveyor = _Surveyor(indexer, ledger, listing, still_valid_sql)
        return surveyor.survey(drop_missing=drop_missing)


@dataclass(frozen=True)
class _Surveyor:
    indexer: Indexer
    ledger: Ledger[IndexState]
    """The indexer's ledger, without any damaged segments."""
    listing: Listing
    still_valid_sql: str
    """The SQL condition that a row's file need not be checked again, unless it has changed."""

    def survey(self, *, drop_missing: bool) -> Survey:
        differing = difference(self.listing, self.ledger, INDEXED, self.still_valid_sql)
        move = None if drop_missing else self._move(differing)
        if move:
            move.check_listing(differing.entries)

        rows = self._check_files(differing)
        unread = self._find_unread(rows, differing.stale)
        if unread:
            rows = unread.restored(rows.select(*_UNPLACED))
        if move:
            move.check_rows(rows)

        placed = self.indexer.place(rows, self.ledger, may_grow=True)
        draft = rewritten(self.ledger, differing.stale, placed.rows, INDEXED)
        draft = replace(draft, images=str(self._archive.location))
        census = self._accept_or_discard(draft)
        dropped = self._count_dropped(differing.stale, rows)

        undescribed = self._maybe_undescribed(placed.rows, unread, draft)
        images = AcceptedImages(
            count=census.images.accepted,
            placement=placed.placement,
            all=self._all_rows(draft, undescribed),
            maybe_undescribed=lambda: undescribed,
        )
        draft = replace(draft, state=self._next_state(placed))
        return Survey(
            images=images,
            update=Update(draft=draft, stale=differing.stale, fresh=placed.rows),
            census=census,
            dropped=dropped,
            unread=unread.files if unread else 0,
        )

    @property
    def _archive(self) -> Archive:
        return self.listing.archive

    def _move(self, differing: Difference) -> Move | None:
        is_folder = self._archive.walk is not None
        images = str(self._archive.location)
        return Move.of(self.ledger, differing.stale, images, is_folder=is_folder)

    def _check_files(self, differing: Difference) -> Table:
        """Give each entry its verdict, its hash and its time."""
        archive = self._archive
        settings = self.indexer.settings
        rows = inventory.check_entries(
            differing.entries,
            archive.base,
            settings,
            self.still_valid_sql,
            known=[differing.stale] if differing.stale else [],
            journal=self.ledger.journal(archive.only),
            wanted=within_limit(differing.entries, settings.ingest.limit, settings.seed),
        )
        files = self.listing.loose_files()
        return companions.with_times_from_sidecars(rows, files, archive, self.listing.options)

    def _find_unread(self, rows: Table, stale: Table | None) -> Unread | None:
        """A stale row can stay for a file that fails, if it has all the encodings that it needs."""
        index = self.indexer.earlier
        settings = self.indexer.settings
        if not (stale and index and index.is_described):
            return None
        if not all(index.encodes(settings, name) for name in settings.channels):
            return None
        limit = settings.ingest.max_rejected_fraction
        return unread_among(rows, stale.where(IS_NOT_DOUBTFULLY_FLAT), limit, self.ledger.accepted)

    def _accept_or_discard(self, draft: Ledger[IndexState]) -> Census:
        """Return the draft's census, or discard the draft and raise if it has too few images.

        A new index with any readable image is let through, so that its table can list the rest.
        """
        census = census_of(draft)
        try:
            if self.ledger.segments or not draft.accepted:
                census.require_few_rejections(self.listing.options.max_rejected_fraction)
            if not draft.accepted:
                raise InputError(f"{draft.images} holds no images that can be read")
        except InputError:
            self.ledger.discard(draft)
            raise
        return census

    def _count_dropped(self, stale: Table | None, rows: Table) -> int:
        """Count the ids that have no row any more, and warn of folders that are gone."""
        if stale is None:
            return 0
        lost = stale.where(IS_NOT_IGNORED).join(rows, "image_id", how="anti")
        count = lost.count()
        if count:
            gone = lost.join(rows, "hash", how="anti")  # The others have only been renamed.
            images = str(self._archive.location)
            warn_of_losses(gone, self.listing, self.ledger, images, _STILL_KEPT)
        return count

    def _maybe_undescribed(
        self, fresh: Table, unread: Unread | None, draft: Ledger[IndexState]
    ) -> Table:
        """The images that may lack encodings: the fresh ones, and any in a damaged chunk."""
        undescribed = fresh.where(IS_ACCEPTED).select(*INDEXED.names)
        if unread:
            undescribed = undescribed.join(unread.rows, "image_id", how="anti")
        index = self.indexer.earlier
        if self._archive.only or not (index and index.store_under(self.indexer.settings)):
            return undescribed
        suspect = chunks.maybe_damaged(undescribed.engine, index)
        return undescribed.union(matching(suspect, INDEXED, draft).where(IS_ACCEPTED)).cache()

    def _all_rows(self, draft: Ledger[IndexState], undescribed: Table) -> Callable[[], Table]:
        if not self.ledger.segments:  # In a new index, every image is undescribed.
            return lambda: undescribed
        engine = undescribed.engine
        return engine.lazily(lambda: rows_of(engine, draft, INDEXED).where(IS_ACCEPTED).cache())

    def _next_state(self, placed: chunks.Placed) -> IndexState:
        archive = self._archive
        time = chunks.last_full_update(self.ledger) if archive.only else None
        state = replace(self.ledger.state, base=str(archive.base), last_full_update=time)
        if not (archive.only or self.listing.options.limit):
            state = replace(state, listed_archive=str(archive.location))
        if placed.small_chunk:
            files = chunks.copy_small_chunk(self.indexer.folder, self.ledger, placed.small_chunk)
            state = replace(state, small_chunk=placed.small_chunk, small_chunk_files=files)
        return state
