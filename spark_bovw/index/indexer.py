"""The stages that describe an inventory's images. Both `index` and `run` go through them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from spark_bovw.archive.addresses import READING_ORDER
from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Stages, Table, equals, quoted
from spark_bovw.index import dictionaries, encode, estimate, retention
from spark_bovw.index.commit import commit, publish
from spark_bovw.index.describer import READABLE, Describer
from spark_bovw.index.folder import VECTORS, IndexFolder, Learned, Snapshot
from spark_bovw.index.segments import pca_file
from spark_bovw.index.teaching import teach
from spark_bovw.ledger import Ledger
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import Location

_OUTGROWN = 4  # Warn once a new sample would be this many times the one the dictionaries saw.


class Split(NamedTuple):
    """A run's first split. Its index learns from the training images alone."""

    trains: str
    """The SQL condition that selects the training images."""
    tests: str
    training_count: int


class Update(NamedTuple):
    """What a job changes in the ledger."""

    draft: Ledger
    stale: Table | None
    fresh: Table
    """The rows that replace the `stale` ones."""
    facts: Json


@dataclass
class Indexer:
    folder: IndexFolder
    ledger: Ledger
    """The snapshot that the job builds on."""
    base: Location
    settings: Settings
    rows: Callable[[], Table]
    """Returns all accepted rows, cached. It is called only for work that needs them all."""
    changed: Callable[[], Table]
    """Returns the accepted rows that may lack encodings under the index's own settings."""
    update: Callable[[], Update]
    counts: Json
    """The census of all rows, and the counts of `Placed`."""
    split: Split | None = None
    lender: Snapshot | None = None
    """Another index, whose dictionaries and encodings are used."""
    teacher: str | None = None
    """The id of the stored teacher model, if the index is to be searched by words."""
    index: Snapshot = field(init=False)
    """The index under these settings. It is set by the stage `dictionaries`."""

    def __post_init__(self) -> None:
        self._earlier = self.folder.read(self.ledger)

    def stages(self, stages: Stages) -> Iterator[str]:
        """Bring each stage up to date, and yield its name when it is done."""
        settings, borrowed = self.settings, self.lender and self.lender.dictionaries
        recipe = dictionaries.fingerprints(settings), settings.extract.keep, borrowed

        def has_sample(manifest: Json) -> bool:
            folder = stages.folder("extract")
            return all((folder / name).stat() for name in manifest.get("shards", ()))

        extracted = stages.run("extract", recipe, self._extract, has_sample)
        yield "extract"

        learn = partial(self._learn, stages.folder("extract"), extracted)
        learned = stages.run("dictionaries", None, lambda _: learn(), self._has_dictionaries)
        if not hasattr(self, "index"):  # The stage was up to date.
            self._begin(self._stored(learned["result"]))
        yield "dictionaries"

        channels = [settings.encoding_settings(name) for name in settings.channels]
        stages.run("encode", channels, lambda _: self._encode(), self._has_encodings)
        yield "encode"

    def cost(self) -> estimate.Cost:
        """Estimate the cost of describing the new images, or all images if a channel is new."""
        index, known, settings = self.lender or self._earlier, self._known(), self.settings
        is_kept = all(
            n in known and index and index.encodes(settings, n) for n in settings.channels
        )
        if not (count := self.counts["new"] if is_kept else self._accepted):
            return estimate.Cost(0, 0)
        is_new = equals("chunk", self.counts["new_chunk"] or "")
        rows = self.changed().where(is_new) if is_kept else self.rows()
        examples = rows.conform(READABLE).top(estimate.TIMED_IMAGES, *map(quoted, READING_ORDER))
        return estimate.of_describing(settings, self._describer, examples.collect(READABLE), count)

    def _extract(self, sample: Location) -> Json:
        settings, kept = self.settings, [*self._known()]
        chosen = cache(lambda: dictionaries.choose_images(self._learnable(), settings))
        # A flaw model always relearns, to drop removed images and follow new groups.
        if settings.finds_flaws:
            kept = []
        elif self.split and not self.lender:
            tests = self.rows().where(self.split.tests)
            kept = dictionaries.still_fair(self._known(), self._learnable(), tests, len(chosen()))
        facts: Json = {"skipped": "the dictionaries are kept"}
        if lacking := [name for name in settings.channels if name not in kept]:
            engine = self.rows().engine
            facts = dictionaries.extract_sample(
                engine, chosen(), self._describer, lacking, settings, sample
            )
        if stored := self._describer.kept:
            is_same = (
                self._earlier and self.folder.kept_descriptors(self._earlier.settings) == stored
            )
            dictionaries.keep_all(*self._due(is_enough=bool(is_same)), self._describer)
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
        self._begin(vocabulary)
        return facts | {"result": self.index.dictionaries}

    def _begin(self, vocabulary: Mapping[str, Learned]) -> None:
        self.index = Snapshot.begin(
            self.folder, self.ledger, self.settings, vocabulary, self.lender
        )
        self.ledger = self.index.ledger

    def _encode(self) -> Json:
        with self.ledger.building():
            draft, stale, fresh, changes = self.update()
        draft = replace(draft, snapshot=self.ledger.snapshot, facts=self.ledger.facts | changes)
        try:
            with self.ledger.building(), (engine := fresh.engine).explaining():
                planned = retention.note(self.folder, stale, fresh)
                index, facts = self._described(replace(self.index, ledger=draft))
        except Exception:
            self.ledger.discard(draft)  # A full disk must not fill further with each attempt.
            raise
        draft = replace(draft, facts=index.ledger.facts | index.as_own())
        self.ledger = commit(engine, self.folder, self.ledger, draft)
        self.index = replace(index, ledger=self.ledger)
        for file in planned:
            file.delete()
        if self.split:  # A run writes no `images` table, as it has its inventory instead.
            publish(engine, self.folder, [VECTORS])
            facts["whole_files"] = self._whole_files()
        return facts | {"encodings": dict(index.encodings), "rows": self.ledger.id}

    def _described(self, index: Snapshot) -> tuple[Snapshot, Json]:
        """Add what the draft index lacks: encodings, vectors and words. Returns it, with counts."""
        due = self._due(is_enough=index.is_described)
        facts = encode.encode_images(*due, index, self._describer)
        learnable = self.split.training_count if self.split else self._accepted
        index = encode.with_pca(self._learnable, learnable, index)
        is_same = index.vectors == index.ledger.facts["versions"][0]["vectors"]
        encode.add_vectors(*self._due(is_enough=index.is_described and is_same), index)
        words, facts["taught"] = None, 0
        if self.teacher:
            words, facts["taught"] = teach(
                index, self.teacher, self.rows, self.changed(), self._describer
            )
        return replace(
            index, ledger=replace(index.ledger, facts=index.ledger.facts | {"words": words})
        ), facts

    def _due(self, *, is_enough: bool) -> tuple[Table, int]:
        """Return the changed rows if `is_enough`, or else all rows, and their rough chunk count."""
        if is_enough:
            return self.changed(), self.counts["chunks"]
        return self.rows(), max(self.counts["chunks"], self._accepted // CHUNK_IMAGES)

    def _stored(self, name: str) -> dict[str, Learned]:
        """The dictionaries in the file of this name, if a version has them."""
        versions = self._earlier.versions() if self._earlier else ()
        return next((each.vocabulary for each in versions if each.dictionaries == name), {})

    def _has_dictionaries(self, manifest: Json) -> bool:
        return bool(self._stored(manifest["result"]))

    def _has_encodings(self, manifest: Json) -> bool:
        is_same = (self.index.encodings, self.ledger.id) == (
            manifest["encodings"],
            manifest["rows"],
        )
        if not (is_same and self.index.is_described and pca_file(self.index)):
            return False
        has_all_rows = self.ledger.mended() == self.ledger
        return has_all_rows and self._whole_files() >= manifest.get("whole_files", 0)

    def _whole_files(self) -> int:
        """Count the files of its own encodings, so that a later run notices if one is lost."""
        names = filter(None, (*self.index.encodings.values(), self.index.vectors))
        folders = (self.folder / "encodings" / name for name in names)
        files = (folder / child.name for folder in folders for child in folder.scan())
        return sum(file.name.endswith(".parquet") and not is_cut(file) for file in files)

    def _warn_if_outgrown(self, vocabulary: Mapping[str, Learned]) -> None:
        """Warn if the index has outgrown its dictionaries, which it keeps however it changes."""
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
        return dictionaries.reusable(self._earlier, self.settings)

    @property
    def _accepted(self) -> int:
        return int(self.counts["images"]["accepted"])

    def _learnable(self) -> Table:
        if not self.split:
            return self.rows()
        return self.rows().where(self.split.trains).with_columns(group="unit")

    @property
    def _describer(self) -> Describer:
        return self.folder.describer(self.base, self.settings)
