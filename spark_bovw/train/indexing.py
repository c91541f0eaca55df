"""extract, dictionaries and encode: the indexer's steps as stages, which fill a run's own index."""

from dataclasses import dataclass, replace

from spark_bovw.archive.listing import Archive
from spark_bovw.engine import Stages, read_table
from spark_bovw.index import dictionaries
from spark_bovw.index.commit import publish
from spark_bovw.index.dictionaries import Extracted, LearnedDictionaries
from spark_bovw.index.encode import Encoded
from spark_bovw.index.folder import INDEXED, VECTORS, Snapshot
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.segments import pca_file
from spark_bovw.index.update import AcceptedImages, Split, Update
from spark_bovw.ledger import rewritten, rows_of
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import Location
from spark_bovw.train.inventory import FOR_THE_INDEX, Inventory, in_repeat


@dataclass(kw_only=True)
class IndexStages:
    stages: Stages
    indexer: Indexer
    archive: Archive
    inventory: Inventory
    _index: Snapshot | None = None

    @property
    def index(self) -> Snapshot:
        """The run's index, as the last of these stages left it."""
        assert self._index
        return self._index

    @property
    def images(self) -> AcceptedImages:
        """The inventory's images. Only the first repeat's training images are learned from."""
        inventory = self.inventory
        return AcceptedImages(
            count=inventory.ingested.census.images.accepted,
            placement=inventory.ingested.placement,
            all=inventory.accepted,
            maybe_undescribed=inventory.accepted,
            split=Split(in_repeat("trains", 0), in_repeat("tests", 0), inventory.training_count()),
        )

    def extract(self) -> None:
        settings = self.indexer.settings
        lender = self.indexer.lender
        borrowed = lender.dictionaries if lender else None
        depends_on = dictionaries.fingerprints(settings), settings.extract.keep, borrowed

        def work(sample: Location) -> Extracted:
            return self.indexer.extract(self.images, sample)

        def has_sample(extracted: Extracted) -> bool:
            present = {child.name for child in self.stages.folder("extract").scan()}
            return present.issuperset(extracted.shards)

        self.stages.run("extract", Extracted, depends_on, work, has_sample)

    def dictionaries(self) -> None:
        extracted = self.stages.manifest("extract", Extracted)

        def work(_: Location) -> LearnedDictionaries:
            sample = self.stages.folder("extract")
            self._index, learned = self.indexer.learn(self.images, sample, extracted)
            return learned

        def is_stored(learned: LearnedDictionaries) -> bool:
            return self.indexer.stored_vocabulary(learned.result) is not None

        learned = self.stages.run("dictionaries", LearnedDictionaries, None, work, is_stored)
        if self._index is None:  # The stage was up to date.
            vocabulary = self.indexer.stored_vocabulary(learned.result)
            assert vocabulary
            self._index = self.indexer.commit_version(vocabulary)

    def encode(self) -> None:
        settings = self.indexer.settings
        depends_on = [settings.encoding_settings(name) for name in settings.channels]
        self.stages.run("encode", Encoded, depends_on, self._encode, self._has_encodings)
        self.index.ledger.remove_journal(self.stages.engine)

    def _encode(self, _: Location) -> Encoded:
        with self.index.ledger.building():
            update = self._update()
        self._index, encoded = self.indexer.encode(self.index, self.images, update)
        # A run writes no `images` table, as it has its inventory instead.
        publish(self.stages.engine, self.index.folder, [VECTORS])
        return replace(encoded, whole_files=self._count_whole_files())

    def _update(self) -> Update:
        """Draft the update that gives the index exactly the inventory's rows."""
        engine = self.stages.engine
        ledger = self.indexer.ledger.without_damaged_segments()
        stale = rows_of(engine, ledger, INDEXED).cache() if ledger.segments else None
        fresh = read_table(engine, self.inventory.table.parent / FOR_THE_INDEX, INDEXED).cache()
        images = str(self.archive.location)
        stands_for = self.inventory.ingested.stands_for
        is_part = stands_for or self.indexer.settings.ingest.limit
        state = replace(
            ledger.state,
            base=str(self.archive.base),
            listed_archive=None if is_part else images,
            stands_for=stands_for,
        )
        draft = replace(rewritten(ledger, stale, fresh, INDEXED), images=images, state=state)
        return Update(draft=draft, stale=stale, fresh=fresh)

    def _has_encodings(self, encoded: Encoded) -> bool:
        index = self.index
        if index.encodings != encoded.encodings or index.ledger.id != encoded.ledger_id:
            return False
        if not (index.is_described and pca_file(index)):
            return False
        has_all_rows = index.ledger.without_damaged_segments() == index.ledger
        return has_all_rows and self._count_whole_files() >= encoded.whole_files

    def _count_whole_files(self) -> int:
        index = self.index
        names = filter(None, (*index.encodings.values(), index.vectors))
        folders = (index.folder / "encodings" / name for name in names)
        files = (folder / child.name for folder in folders for child in folder.scan())
        return sum(file.name.endswith(".parquet") and not is_cut(file) for file in files)
