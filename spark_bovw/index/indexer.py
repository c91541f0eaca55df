"""The steps that bring images into an index. `index` and `run` both take them, in this order.

place      give each checked and hashed image a chunk: the one with its encodings, or a new one
extract    store a sample of descriptors, if a dictionary must be learned
learn      learn those dictionaries, and commit them
encode     describe the images that lack encodings, and commit the new rows
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from spark_bovw.archive.addresses import READING_ORDER
from spark_bovw.archive.parts.frames import HeldFrames
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, equals, quoted, remove_files
from spark_bovw.index import chunks, dictionaries, encode, estimate, inventory, retention
from spark_bovw.index.commit import commit
from spark_bovw.index.describer import TO_DESCRIBE, Describer
from spark_bovw.index.dictionaries import Extracted, LearnedDictionaries
from spark_bovw.index.encode import Encoded
from spark_bovw.index.folder import IndexFolder, Learned, Snapshot
from spark_bovw.index.state import IndexState
from spark_bovw.index.teaching import teach
from spark_bovw.index.update import AcceptedImages, Update
from spark_bovw.index.versions import commit_version
from spark_bovw.ledger import Ledger
from spark_bovw.storage.location import Location

_OUTGROWN = 4  # Warn once a new sample would be this many times the one the dictionaries saw.


@dataclass(frozen=True, kw_only=True)
class Indexer:
    folder: IndexFolder
    ledger: Ledger[IndexState]
    """The snapshot that the job builds on."""
    base: Location
    """The folder that image ids are relative to."""
    settings: Settings
    lender: Snapshot | None = None
    """Another index, whose dictionaries and encodings are used."""
    frames: HeldFrames | None = None

    @cached_property
    def earlier(self) -> Snapshot | None:
        """The index as it was before this job."""
        return self.folder.read(self.ledger)

    @property
    def still_valid_sql(self) -> str:
        """The SQL condition that a known row's verdict still holds under these settings."""
        return inventory.still_valid_sql(self.settings, self.earlier)

    def place(
        self,
        rows: Table,
        ledger: Ledger[IndexState],
        lent: Sequence[Ledger[IndexState]] = (),
        *,
        may_grow: bool = False,
    ) -> chunks.Placed:
        """Give each checked image a chunk. `ledger` has the segments that are whole."""
        store = self.earlier.store_under(self.settings) if self.earlier else None
        return chunks.place(rows, self.folder, ledger, store, lent, may_grow=may_grow)

    def cost(self, images: AcceptedImages) -> estimate.Cost:
        """Estimate the cost of describing the new images, or all images if a channel is new."""
        settings = self.settings
        index = self.lender or self.earlier
        known = self._known_vocabulary()
        has_channels = index is not None and all(
            name in known and index.encodes(settings, name) for name in settings.channels
        )
        count = images.placement.new if has_channels else images.count
        if not count:
            return estimate.Cost(0, 0)
        if has_channels:
            is_in_new_chunk = equals("chunk", images.placement.new_chunk or "")
            rows = images.maybe_undescribed().where(is_in_new_chunk)
        else:
            rows = images.all()
        first = rows.conform(TO_DESCRIBE).top(estimate.TIMED_IMAGES, *map(quoted, READING_ORDER))
        examples = first.collect(TO_DESCRIBE)
        return estimate.of_describing(settings, self._describer, examples, count)

    def extract(self, images: AcceptedImages, sample: Location) -> Extracted:
        """Store descriptors in the folder `sample`, for the channels that lack a dictionary."""
        settings = self.settings
        chosen = cache(lambda: dictionaries.choose_images(images.learnable(), settings))
        kept = list(self._known_vocabulary())
        if settings.finds_flaws:  # It always relearns, to drop removed images and follow groups.
            kept = []
        elif images.split and not self.lender:
            tests = images.all().where(images.split.tests)
            known = self._known_vocabulary()
            kept = dictionaries.still_fair(known, images.learnable(), tests, len(chosen()))
        extracted = Extracted(skipped="the dictionaries are kept")
        if lacking := [name for name in settings.channels if name not in kept]:
            engine = images.all().engine
            extracted = dictionaries.extract_sample(
                engine, chosen(), self._describer, lacking, settings, sample
            )
        self._keep_descriptors(images)
        return extracted

    def learn(
        self, images: AcceptedImages, sample: Location, extracted: Extracted
    ) -> tuple[Snapshot, LearnedDictionaries]:
        """Learn the dictionaries that `extract` took a sample for. Returns the index with all."""
        vocabulary = self._known_vocabulary()
        if images.split is None:
            self._warn_if_outgrown(vocabulary, images.count)
        rounds = 0
        if not extracted.skipped:
            learned, rounds = dictionaries.learn(
                images.all().engine, sample, extracted, self._describer, self.settings
            )
            vocabulary |= learned
        index = self.commit_version(vocabulary)
        record = LearnedDictionaries(
            skipped=extracted.skipped, rounds=rounds, result=index.dictionaries
        )
        return index, record

    def stored_vocabulary(self, name: str) -> dict[str, Learned] | None:
        """The dictionaries in the file of this name, if a version of the index has them."""
        for version in self.earlier.versions() if self.earlier else ():
            if version.dictionaries == name:
                return version.vocabulary
        return None

    def commit_version(self, vocabulary: Mapping[str, Learned]) -> Snapshot:
        """Return the index with the job's settings and these dictionaries, committed if new."""
        return commit_version(self.folder, self.ledger, self.settings, vocabulary, self.lender)

    def encode(
        self, index: Snapshot, images: AcceptedImages, update: Update, teacher: str | None = None
    ) -> tuple[Snapshot, Encoded]:
        """Describe what `index` lacks, and commit the update. Returns the index as it is then.

        `teacher` is the id of the stored SigLIP, if the index is for text search.
        """
        parent = index.ledger
        draft = _rebased(update.draft, parent)
        engine = update.fresh.engine
        try:
            with parent.building(), engine.explaining():
                planned_lists = retention.write_lists(self.folder, update.stale, update.fresh)
                described, encoded = self._describe(replace(index, ledger=draft), images, teacher)
        except Exception:
            parent.discard(draft)  # Otherwise each failed attempt would leave its segments.
            raise
        finished = replace(draft, state=described.state_when_described())
        ledger = commit(engine, self.folder, parent, finished)
        remove_files(engine, planned_lists)
        encoded = replace(encoded, encodings=dict(described.encodings), ledger_id=ledger.id)
        return replace(described, ledger=ledger), encoded

    def _describe(
        self, index: Snapshot, images: AcceptedImages, teacher: str | None
    ) -> tuple[Snapshot, Encoded]:
        """Add what the draft index lacks: encodings, vectors, and the teacher's vectors."""
        due = images.due(is_rest_done=index.is_described)
        encoded = encode.encode_images(due.rows, due.chunks, index, self._describer)
        index = encode.with_pca(images.learnable, images.learnable_count, index)
        has_same_pca = index.vectors == index.state.versions[0].vectors
        due = images.due(is_rest_done=index.is_described and has_same_pca)
        encode.add_vectors(due.rows, due.chunks, index)
        if teacher is None:
            return index.with_text(None), encoded
        changed = images.maybe_undescribed()
        text, taught = teach(index, teacher, images.all, changed, self._describer)
        return index.with_text(text), replace(encoded, taught=taught)

    def _keep_descriptors(self, images: AcceptedImages) -> None:
        """Store every descriptor of every image, if `extract.keep` asks for that."""
        if (folder := self._describer.kept) is None:
            return
        before = self.folder.kept_descriptors(self.earlier.settings) if self.earlier else None
        due = images.due(is_rest_done=before == folder)
        dictionaries.keep_all(due.rows, due.chunks, self._describer)

    def _warn_if_outgrown(self, vocabulary: Mapping[str, Learned], count: int) -> None:
        """Warn if the index has outgrown its dictionaries, which it keeps however it changes."""
        seen = [len(vocabulary[name].seen) for name in self.settings.learners if name in vocabulary]
        if seen and min(seen) * _OUTGROWN < min(count, self.settings.extract.images):
            log.warning(
                "the dictionaries were learned from only %d images; an index in a new folder would "
                "describe these %s better",
                min(seen),
                f"{count:,}",
            )

    def _known_vocabulary(self) -> dict[str, Learned]:
        if self.lender:
            return self.lender.vocabulary
        return dictionaries.reusable(self.earlier, self.settings)

    @property
    def _describer(self) -> Describer:
        return self.folder.describer(self.base, self.settings, self.frames)


def _rebased(draft: Ledger[IndexState], parent: Ledger[IndexState]) -> Ledger[IndexState]:
    """Make the draft follow `parent`, as `learn` may have committed a version since it was made."""
    state = replace(draft.state, versions=parent.state.versions)
    return replace(draft, snapshot=parent.snapshot, state=state)
