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
from spark_bovw.index.difference import Difference, difference, opened, warn_of_losses
from spark_bovw.index.folder import INDEXED
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.listing import Listing
from spark_bovw.index.safeguards import Move, Unread, unread_among
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.state import IndexState
from spark_bovw.index.update import Readable, Update
from spark_bovw.index.urls import refuse_secrets_early
from spark_bovw.index.verdicts import IS_SURELY_DESCRIBED
from spark_bovw.ledger import Ledger, matching, rewritten, rows_of

_STILL_KEPT = f". Their encodings are kept for {retention.DAYS} days, in case they come back"
_UNPLACED = [name for name in INDEXED.names if name not in ("chunk", "added")]


@dataclass(frozen=True, kw_only=True)
class Survey:
    images: Readable
    update: Update
    census: Census
    """Of the whole index, as the update would leave it."""
    dropped: int
    """The number of images that are gone."""
    unread: int
    """The number of files that could not be read this time, and keep their rows."""


def survey(
    indexer: Indexer, archive: Archive, engine: Engine, *, drop_missing: bool = False
) -> Survey:
    """`drop_missing` accepts an archive that lacks most of the index's images."""
    ledger = opened(indexer.ledger, str(archive.location), archive.only)
    options = indexer.settings.ingest.without_labels
    is_current = f"{indexer.is_current} AND NOT ({IS_ACCEPTED} AND width IS NULL)"
    with indexer.ledger.building(), engine.shown("inventory"):
        refuse_secrets_early(archive, ledger, options)
        listing = Listing(engine, archive, options)
        surveyor = _Surveyor(indexer, ledger, listing, is_current)
        return surveyor.survey(drop_missing=drop_missing)


@dataclass(frozen=True)
class _Surveyor:
    indexer: Indexer
    ledger: Ledger[IndexState]
    """The indexer's ledger, without any damaged segments."""
    listing: Listing
    is_current: str
    """The SQL condition that a row's file need not be checked again, unless it has changed."""

    def survey(self, *, drop_missing: bool) -> Survey:
        changed = difference(self.listing, self.ledger, INDEXED, self.is_current)
        move = None if drop_missing else self._move(changed)
        if move:
            move.check_listing(changed.entries)

        rows = self._check_files(changed)
        unread = self._find_unread(rows, changed.stale)
        if unread:
            rows = unread.restored(rows.select(*_UNPLACED))
        if move:
            move.check_rows(rows)

        placed = self.indexer.place(rows, self.ledger, may_grow=True)
        draft = rewritten(self.ledger, changed.stale, placed.rows, INDEXED)
        draft = replace(draft, images=str(self._archive.location))
        census = self._accept_or_discard(draft)
        dropped = self._count_dropped(changed.stale, rows)

        due = self._due(placed.rows, unread, draft)
        images = Readable(
            count=census.images.accepted,
            placement=placed.placement,
            all=self._all_rows(draft, due),
            changed=lambda: due,
        )
        draft = replace(draft, state=self._next_state(placed))
        return Survey(
            images=images,
            update=Update(draft=draft, stale=changed.stale, fresh=placed.rows),
            census=census,
            dropped=dropped,
            unread=unread.files if unread else 0,
        )

    @property
    def _archive(self) -> Archive:
        return self.listing.archive

    def _move(self, changed: Difference) -> Move | None:
        is_folder = self._archive.walk is not None
        return Move.of(self.ledger, changed.stale, str(self._archive.location), is_folder=is_folder)

    def _check_files(self, changed: Difference) -> Table:
        """Give each entry its verdict, its hash and its time."""
        archive = self._archive
        settings = self.indexer.settings
        rows = inventory.checked(
            changed.entries,
            archive.base,
            settings,
            self.is_current,
            known=[changed.stale] if changed.stale else [],
            journal=self.ledger.journal(archive.only),
            wanted=within_limit(changed.entries, settings.ingest.limit, settings.seed),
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
        return unread_among(rows, stale.where(IS_SURELY_DESCRIBED), limit, self.ledger.accepted)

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
        """Count the images that have no row any more, and warn of folders that are gone."""
        if stale is None:
            return 0
        lost = stale.where(IS_NOT_IGNORED).join(rows, "image_id", how="anti")
        count = lost.count()
        if count:
            gone = lost.join(rows, "hash", how="anti")  # The others have only been renamed.
            images = str(self._archive.location)
            warn_of_losses(gone, self.listing, self.ledger, images, _STILL_KEPT)
        return count

    def _due(self, fresh: Table, unread: Unread | None, draft: Ledger[IndexState]) -> Table:
        """The images that may lack encodings: the fresh ones, and any in a damaged chunk."""
        due = fresh.where(IS_ACCEPTED).select(*INDEXED.names)
        if unread:
            due = due.join(unread.rows, "image_id", how="anti")
        index = self.indexer.earlier
        if self._archive.only or not (index and index.store_under(self.indexer.settings)):
            return due
        doubted = chunks.unsound(due.engine, index)
        return due.union(matching(doubted, INDEXED, draft).where(IS_ACCEPTED)).cache()

    def _all_rows(self, draft: Ledger[IndexState], due: Table) -> Callable[[], Table]:
        if not self.ledger.segments:  # In a new index, every image is due.
            return lambda: due
        engine = due.engine
        return engine.lazily(lambda: rows_of(engine, draft, INDEXED).where(IS_ACCEPTED).cache())

    def _next_state(self, placed: chunks.Placed) -> IndexState:
        archive = self._archive
        checked = chunks.last_checked(self.ledger) if archive.only else None
        state = replace(self.ledger.state, base=str(archive.base), checked=checked)
        if not (archive.only or self.listing.options.limit):
            state = replace(state, lists=str(archive.location))
        if placed.tail:
            grown = chunks.grow(self.indexer.folder, self.ledger, placed.tail)
            state = replace(state, tail=placed.tail, grown=grown)
        return state
