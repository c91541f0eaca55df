"""A run's own index: the stages that fill it, with dictionaries that saw no test image."""

from dataclasses import dataclass

import pyarrow.compute as pc

from spark_bovw.archive.entries import OK
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.stages import dictionaries, encode, extract, vectors
from spark_bovw.stages.splits import accepted_rows, in_repeat
from spark_bovw.store.describer import READABLE, Describer
from spark_bovw.store.index import VECTORS, Index, IndexFolder, Learned
from spark_bovw.store.inventory import Inventory
from spark_bovw.store.ledger import PublicTable
from spark_bovw.store.runs import open_index
from spark_bovw.store.tables import read_batches
from spark_bovw.workflows import estimate


def lender_of(location: Location, settings: Settings) -> Index:
    """The index that `--index` names, which must have every channel."""
    index = open_index(location)
    for name in (name for name in settings.channels if not index.encodes(settings, name)):
        raise InputError(
            f"the recipe is the index's, and {location} has no channel {name!r} with these "
            "settings; leave out --config, or add the channel to the index first"
        )
    return index


@dataclass(frozen=True)
class RunIndex:
    cluster: Cluster
    folder: IndexFolder
    lender: Index | None
    base: Location
    images: Inventory
    settings: Settings

    def extract(self, sample: Location) -> Json:
        cluster, settings = self.cluster, self.settings
        facts: Json = {"skipped": "the dictionaries are kept"}
        rows = accepted_rows(cluster, self.images)
        if self.lender is None:
            training, tests = (rows.where(in_repeat(side, 0)) for side in ("trains", "tests"))
            chosen = extract.choose_images(training, settings)
            fair = extract.still_fair(cluster, self._known(), training, tests, chosen)
            if lacking := [name for name in settings.channels if name not in fair]:
                facts = extract.run(cluster, chosen, self._describer, lacking, settings, sample)
        extract.keep_all(cluster, rows, self.images.counts["chunks"], self._describer)
        return facts

    def learn(self, sample: Location, extracted: Json) -> Json:
        vocabulary, facts = self._known(), {"skipped": extracted.get("skipped"), "rounds": 0}
        if not facts["skipped"]:
            learned, facts["rounds"] = dictionaries.run(
                self.cluster, sample, extracted, self._describer, self.settings
            )
            vocabulary |= learned
        index = Index.begin(self.folder, self.settings, vocabulary, self.lender)
        return facts | {"result": index.dictionaries_id}

    def encode(self) -> Json:
        cluster, chunks, ledger = self.cluster, self.images.counts["chunks"], self.folder.ledger()
        index = Index.begin(self.folder, self.settings, self.current().vocabulary, self.lender)
        rows, table = accepted_rows(cluster, self.images), PublicTable(self.folder.root / VECTORS)
        facts = encode.run(cluster, rows, chunks, index, self._describer)
        index = vectors.with_pca(
            cluster, rows.where(in_repeat("trains", 0)), self.images.training_count(), index
        )
        vectors.run(cluster, rows, chunks, index, ledger, table)
        index.saved(finished=ledger.id).tidy()
        table.mark_finished()
        return facts | {"encodings": index.encodings}

    def current(self) -> Index:
        """Under this run's settings, whose kernels may differ from those that it was saved with."""
        index = self.folder.read()
        assert index
        return index.under(self.settings)

    def has_dictionaries(self, manifest: Json) -> bool:
        return bool((index := self.folder.read()) and index.dictionaries_id == manifest["result"])

    def has_encodings(self, manifest: Json) -> bool:
        index = self.current()
        return index.is_finished() and index.encodings == manifest["encodings"]

    def cost(self) -> estimate.Cost:
        """Of describing the new images; or all, where a channel is new."""
        index, known, counts = self.lender or self.folder.read(), self._known(), self.images.counts
        is_kept = all(
            n in known and index and index.encodes(self.settings, n) for n in self.settings.channels
        )
        count = counts["new"] if is_kept else counts["images"]["accepted"]
        if not count:
            return estimate.Cost(0, 0)
        is_example = (
            pc.field("chunk") == counts["new_chunk"] if is_kept else pc.field("status") == OK
        )
        batches = read_batches(self.images.table, READABLE.names)
        examples = next(filter(len, (rows.filter(is_example) for rows in batches)))
        return estimate.of_describing(self.settings, self._describer, examples, count)

    @property
    def _describer(self) -> Describer:
        return self.folder.describer(self.base, self.settings)

    def _known(self) -> dict[str, Learned]:
        if self.lender:
            return self.lender.vocabulary
        return dictionaries.reusable(self.folder.read(), self.settings)
