"""The stages that describe an inventory's images. Both `index` and `run` go through them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from spark_bovw.archive.addresses import READING_ORDER
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Stages, Table, equals, quoted
from spark_bovw.index import dictionaries, encode, estimate
from spark_bovw.index.describer import READABLE, Describer
from spark_bovw.index.folder import IMAGES, VECTORS, Index, IndexFolder, Learned, public_rows
from spark_bovw.index.ledger import PublicTable
from spark_bovw.storage.location import Location

_OUTGROWN = 4  # times the images that the dictionaries saw


class Split(NamedTuple):
    """A run's first split. Its index learns from the training images alone."""

    trains: str
    """A condition on the images' rows."""
    tests: str
    training_count: int


@dataclass(frozen=True)
class Indexer:
    folder: IndexFolder
    base: Location
    settings: Settings
    rows: Callable[[], Table]
    """Gives the inventory's accepted rows, cached."""
    counts: Json
    """Those of its `Survey`."""
    split: Split | None = None
    lender: Index | None = None
    """Another index, whose dictionaries and encodings are used."""

    def stages(self, stages: Stages) -> Iterator[str]:
        """Bring each stage up to date, and then give its name."""
        settings, borrowed = self.settings, self.lender and self.lender.dictionaries_id
        recipe = dictionaries.fingerprints(settings), settings.extract.keep, borrowed

        def has_sample(manifest: Json) -> bool:
            folder = stages.folder("extract")
            return all((folder / name).stat() for name in manifest.get("shards", ()))

        extracted = stages.run("extract", recipe, self._extract, has_sample)
        yield "extract"

        learn = partial(self._learn, stages.folder("extract"), extracted)
        stages.run("dictionaries", None, lambda _: learn(), self._has_dictionaries)
        yield "dictionaries"

        channels = [settings.encoding_settings(name) for name in settings.channels]
        stages.run("encode", channels, lambda _: self._encode(), self._has_encodings)
        yield "encode"

    def current(self) -> Index:
        """Under these settings, whose kernels may differ from those that it was saved with."""
        index = self.folder.read()
        assert index
        return index.under(self.settings)

    def cost(self) -> estimate.Cost:
        """Of describing the new images; or all, where a channel is new."""
        index, known, settings = self.lender or self.folder.read(), self._known(), self.settings
        is_kept = all(
            n in known and index and index.encodes(settings, n) for n in settings.channels
        )
        if not (count := self.counts["new"] if is_kept else self._accepted):
            return estimate.Cost(0, 0)
        rows = self.rows().where(equals("chunk", self.counts["new_chunk"]) if is_kept else "true")
        examples = rows.conform(READABLE).top(estimate.TIMED_IMAGES, *map(quoted, READING_ORDER))
        return estimate.of_describing(settings, self._describer, examples.collect(READABLE), count)

    def _extract(self, sample: Location) -> Json:
        settings, kept = self.settings, [*self._known()]
        chosen = cache(partial(dictionaries.choose_images, self._learnable, settings))
        if self.split and not self.lender:
            tests = self.rows().where(self.split.tests)
            kept = dictionaries.still_fair(self._known(), self._learnable, tests, len(chosen()))
        facts: Json = {"skipped": "the dictionaries are kept"}
        if lacking := [name for name in settings.channels if name not in kept]:
            engine = self.rows().engine
            facts = dictionaries.extract_sample(
                engine, chosen(), self._describer, lacking, settings, sample
            )
        dictionaries.keep_all(self.rows(), self.counts["chunks"], self._describer)
        return facts

    def _learn(self, sample: Location, extracted: Json) -> Json:
        vocabulary, facts = self._known(), {"skipped": extracted.get("skipped"), "rounds": 0}
        if not self.split:
            self._warn_if_outgrown(vocabulary)
        if not facts["skipped"]:
            learned, facts["rounds"] = dictionaries.learn(
                self.rows().engine, sample, extracted, self._describer, self.settings
            )
            vocabulary |= learned
        index = Index.begin(self.folder, self.settings, vocabulary, self.lender)
        return facts | {"result": index.dictionaries_id}

    def _encode(self) -> Json:
        chunks, ledger = self.counts["chunks"], self.folder.ledger()
        index = Index.begin(self.folder, self.settings, self.current().vocabulary, self.lender)
        # A run has an inventory with labels in the place of `images`.
        names = [VECTORS] if self.split else [VECTORS, IMAGES]
        tables = {name: PublicTable(self.folder.root / name) for name in names}
        for table in tables.values() if index.finished != ledger.id else ():
            table.mark_unfinished()
        facts = encode.encode_images(self.rows(), chunks, index, self._describer)
        learnable = self.split.training_count if self.split else self._accepted
        index = encode.with_pca(self._learnable, learnable, index)
        encode.add_vectors(self.rows(), chunks, index, ledger, tables[VECTORS])
        if IMAGES in tables:
            tables[IMAGES].update(self.rows().engine, ledger, public_rows)
        index.saved(finished=ledger.id).tidy()
        for table in tables.values():
            table.mark_finished()
        return facts | {"encodings": index.encodings}

    def _has_dictionaries(self, manifest: Json) -> bool:
        return bool((index := self.folder.read()) and index.dictionaries_id == manifest["result"])

    def _has_encodings(self, manifest: Json) -> bool:
        index = self.current()
        return index.is_finished() and index.encodings == manifest["encodings"]

    def _warn_if_outgrown(self, vocabulary: Mapping[str, Learned]) -> None:
        """An index keeps its dictionaries, whatever images have come and gone since."""
        seen = [len(vocabulary[name].seen) for name in self.settings.learners if name in vocabulary]
        if seen and min(seen) * _OUTGROWN < min(self._accepted, self.settings.extract.images):
            log.warning(
                "the dictionaries were learned from only %d images; an index in a new folder would "
                "describe these %s better",
                min(seen),
                f"{self._accepted:,}",
            )

    def _known(self) -> dict[str, Learned]:
        if self.lender:
            return self.lender.vocabulary
        return dictionaries.reusable(self.folder.read(), self.settings)

    @property
    def _accepted(self) -> int:
        return int(self.counts["images"]["accepted"])

    @property
    def _learnable(self) -> Table:
        return self.rows().where(self.split.trains) if self.split else self.rows()

    @property
    def _describer(self) -> Describer:
        return self.folder.describer(self.base, self.settings)
