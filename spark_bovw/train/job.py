"""run: index the labelled images, and then train, evaluate and report.

Labels and splits decide the stages from `kernels` on. Those before it fill the run's own index,
and find their work done wherever the images are the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from spark_bovw.archive.listing import Archive
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Checkpoint, Engine, Stages
from spark_bovw.errors import InputError
from spark_bovw.index import estimate
from spark_bovw.index.folder import IN_RUN, IndexFolder, Snapshot
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.inventory import held_frames
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim, our_names
from spark_bovw.train import results, runs
from spark_bovw.train.auto.choice import Choice
from spark_bovw.train.auto.step import Choosing
from spark_bovw.train.borrowing import LenderRows
from spark_bovw.train.indexing import IndexStages
from spark_bovw.train.ingest import Ingest
from spark_bovw.train.inputs import list_inputs, say
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kinds import trainer_for
from spark_bovw.train.label_history import LabelHistory, continue_history
from spark_bovw.train.opening import open_index
from spark_bovw.train.runs import Earlier, FinishedRun
from spark_bovw.train.stage_records import STAGES, Ingested, RunStages
from spark_bovw.train.trainer import Training


@dataclass(frozen=True)
class RunRequest:
    images: Location
    out: Location
    settings: Settings
    labels: Sequence[Location] = ()
    index: Location | None = None
    copies: tuple[Location, str] | None = None
    """The table of `duplicates`, and its fingerprint."""
    previous: FinishedRun | None = None
    """The run whose label tables and layout this one goes on from."""
    first: str = "ingest"
    """The stages before it must be finished already."""
    last: str = "evaluate"

    @property
    def own_index(self) -> IndexFolder:
        return IndexFolder(self.out / IN_RUN)

    def wants(self, stage: str) -> bool:
        return STAGES.index(stage) >= STAGES.index(self.first)

    def earlier(self) -> Earlier | None:
        """The run whose splits and kernel values are reused: the last one here, or `--index`."""
        return Earlier.in_place(self.out) or (Earlier.elsewhere(self.index) if self.index else None)


def run_stages(request: RunRequest, engine: Engine) -> Stages:
    """Bring the requested stages up to date."""
    out = request.out
    index = request.index
    archive = Archive.at(request.images, out, our_names(out, "run"))
    is_in_place = index is not None and index.resolved() == out.resolved()
    claim(out, "run", request.images, *request.labels, None if is_in_place else index)
    _say_what_is_there(request)
    earlier_tables = request.previous.label_tables if request.previous else ()
    options = request.settings.ingest
    history = continue_history(earlier_tables, request.labels, archive, options, out)

    def attempt() -> Stages:
        return _Attempt(request, archive, history, engine).run()

    return engine.run(attempt, out / "stages", partial(_doubt_encodings, request.own_index))


def _say_what_is_there(request: RunRequest) -> None:
    out = request.out
    if (out / runs.RUN).stat():
        images = FinishedRun.read(out).images
        if images != str(request.images):
            log.warning("%s holds a run on %s, whose model this one will replace", out, images)
    if request.previous:
        log.info("going on from the run in %s; --fresh would drop its settings and labels", out)


def _doubt_encodings(folder: IndexFolder) -> None:
    """After a damaged file was met, have the next attempt check every image's encodings."""
    ledger = folder.ledger()
    if ledger.state.is_described:
        ledger.commit_state(replace(ledger.state, is_described=False))


class _Attempt:
    def __init__(
        self, request: RunRequest, archive: Archive, history: LabelHistory, engine: Engine
    ) -> None:
        self.request = request
        self.settings = request.settings
        self.trainer = trainer_for(request.settings)
        self.out = request.out
        self.archive = archive
        self.history = history
        self.engine = engine
        self.stages = Stages(self.out / "stages", engine, before_work=self._before_work)
        self.unexposed: list[str] = []
        """The finished stages whose results are not in the run's folder yet."""
        self.unannounced: IndexStages | None = None
        """Set from the end of `ingest` until the cost of the other stages has been logged."""

    def run(self) -> Stages:
        request = self.request
        indexer = Indexer(
            folder=request.own_index,
            ledger=request.own_index.ledger(),
            base=self.archive.base,
            settings=self.settings,
            lender=self._lender(),
            frames=held_frames(self.engine),
        )
        with self.engine.scope():
            ingested = self._ingest(indexer)
        table = self.stages.folder("ingest") / runs.INVENTORY
        inventory = Inventory.open(self.engine, table, ingested)
        _check_trainable(inventory, self.settings)
        self._finish_stage("ingest")

        choice = None
        if self.settings.auto and request.last != "ingest":
            choosing = Choosing(self.stages, indexer, inventory)
            choice = choosing.choice()
            self.settings = choosing.settings_for(choice)
            self.trainer = trainer_for(self.settings)
            indexer = replace(indexer, settings=self.settings)
        indexing = IndexStages(
            stages=self.stages, indexer=indexer, archive=self.archive, inventory=inventory
        )
        self.unannounced = indexing
        for name, run_stage in self._later_stages(indexing, choice).items():
            if STAGES.index(name) <= STAGES.index(request.last):
                run_stage()
                self._finish_stage(name)

        if request.last == "ingest" and not self.settings.auto:
            self._announce("extract")
        if request.last == "evaluate":
            results.finish(self._as_run(), self.stages, self.history)
        return self.stages

    def _later_stages(
        self, indexing: IndexStages, choice: Choice | None
    ) -> dict[str, Callable[[], None]]:
        training = Training(indexing, self.out, self.request.earlier, choice)
        return {
            "extract": indexing.extract,
            "dictionaries": indexing.dictionaries,
            "encode": indexing.encode,
            "kernels": partial(self.trainer.kernels, training),
            "weights": partial(self.trainer.weights, training),
            "train": partial(self.trainer.train, training),
            "evaluate": partial(self.trainer.evaluate, training),
        }

    def _lender(self) -> Snapshot | None:
        """The index that `--index` names, if this kind of model can use one."""
        location = self.request.index
        settings = self.settings
        if location is None or not self.trainer.borrows_words:
            return None
        index = open_index(location)
        lacking = [name for name in settings.channels if not index.encodes(settings, name)]
        if lacking:
            raise InputError(
                f"a run with --index uses the index's channels, and {location} has no channel "
                f"{lacking[0]!r} with these settings; leave out --config, or add the channel to "
                "the index first"
            )
        return index

    def _ingest(self, indexer: Indexer) -> Ingested:
        request = self.request
        inputs = list_inputs(
            self.engine,
            self.archive,
            [table.location for table in self.history.tables],
            self.settings,
            lent=LenderRows.of(indexer.lender, indexer.folder) if indexer.lender else None,
            previous=request.previous,
            should_announce=request.wants("ingest"),
        )
        listings = inputs.listings()
        tags = [listing.tags for listing in listings]
        ingest = Ingest(
            engine=self.engine,
            settings=self.settings,
            inputs=inputs,
            indexer=indexer,
            earlier=request.earlier(),
            copies=request.copies[0] if request.copies else None,
        )

        def work(folder: Location) -> Ingested:
            return replace(ingest.run(folder), tags=tags)

        def stands(found: Ingested) -> bool:
            if not request.wants("ingest"):  # chmod alone changes the tags, and must stop no stage.
                return True
            if found.layout_was_kept and request.previous is None:
                return False
            return found.tags == tags and found.split.is_drawn is not None

        depends_on = [[each.fingerprint for each in listings], *self._ingest_settings(indexer)]
        ingested = self.stages.run("ingest", Ingested, depends_on, work, stands)
        if request.wants("ingest") and not inputs.summary and "ingest" not in self.stages.ran:
            say(ingested.reading)
        return ingested

    def _ingest_settings(self, indexer: Indexer) -> list[object]:
        """All that decides the inventory, besides the files."""
        settings = self.settings
        lender = indexer.lender
        copies = self.request.copies
        return [
            [settings.seed, settings.ingest.plain("max_rejected_fraction"), settings.split.plain()],
            lender and lender.folder != indexer.folder and str(lender.folder.root),
            [copies[1] if copies else None, settings.image.levels.text],
            *self.trainer.split_settings(),
        ]

    def _before_work(self, checkpoint: Checkpoint) -> None:
        stage = checkpoint.stage
        if not self.request.wants(stage):
            state = "has not been run"
            if checkpoint.location.parent.children():
                state = "is stale or unfinished: its settings or images changed, or it was stopped"
            raise InputError(
                f"{self.request.first} needs {stage}, which {state}. "
                f"Run `spark-bovw {stage}` with the same options, or `spark-bovw run`"
            )
        self._announce(stage)

    def _announce(self, stage: str) -> None:
        """Log the cost estimate once; but not at `encode`, which may already have used space."""
        indexing = self.unannounced
        if indexing is None:
            return
        self.unannounced = None
        costs = [self.trainer.cost(indexing.inventory)]
        if stage in ("extract", "dictionaries"):
            costs.append(indexing.indexer.cost(indexing.images))
        if stage != "encode":
            estimate.announce(self.engine, self.out, *costs)

    def _finish_stage(self, name: str) -> None:
        """A finished run's results stay in the folder until the last stage has succeeded."""
        if self.request.wants(name):
            results.review(name, self.stages)
            self.unexposed.append(name)
        if name == self.request.last or not (self.out / runs.RUN).stat():
            results.expose(self.unexposed, self.stages)
            self.unexposed = []

    def _as_run(self) -> FinishedRun:
        copies = self.request.copies
        return FinishedRun(
            out=self.out,
            images=str(self.archive.location),
            base=self.archive.base,
            settings=self.settings,
            asked=self.request.settings if self.request.settings.auto else None,
            stages=RunStages.of(self.stages),
            label_tables=self.history.tables,
            groups=copies[0] if copies else None,
        )


def _check_trainable(images: Inventory, settings: Settings) -> None:
    census = images.ingested.census
    census.require_few_rejections(settings.ingest.max_rejected_fraction, images.table)
    if images.has_tags and settings.classifier.class_weight != "none":
        raise InputError(
            "classifier.class_weight does not apply to tags, as each tag gets its own threshold"
        )
    settings.decision.check(images.classes, are_tags=images.has_tags)
    for repeat in images.repeats:
        settings.decision.require_examples(images.classes, images.class_sizes(repeat), "training")
