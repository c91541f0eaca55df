"""run: index the labelled images, and then train, evaluate and report.

Labels and splits decide the stages from `kernels` on. Those before it fill the run's own index,
and find their work done wherever the images are the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from spark_bovw.archive.inspection import inspect
from spark_bovw.archive.listing import Archive
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Checkpoint, Engine, Stages, read_table
from spark_bovw.errors import InputError
from spark_bovw.index import estimate
from spark_bovw.index.census import check_rejections
from spark_bovw.index.folder import IN_RUN, INDEXED, IndexFolder, Snapshot
from spark_bovw.index.indexer import Indexer, Split, Update
from spark_bovw.index.listing import Listing
from spark_bovw.ledger import Ledger, rewritten, rows_of
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim, our_names
from spark_bovw.train import evaluate, fit, flaws, ingest, kernels, labels, results, runs
from spark_bovw.train.borrowing import Loan
from spark_bovw.train.continuation import contradicts
from spark_bovw.train.estimate import training_cost
from spark_bovw.train.inventory import Inventory, in_repeat
from spark_bovw.train.kernel_sample import KernelSample, Training
from spark_bovw.train.label_history import LabelHistory, continue_history
from spark_bovw.train.runs import Earlier, Run, open_index

STAGES = ("ingest", "extract", "dictionaries", "encode", "kernels", "weights", "train", "evaluate")


@dataclass(frozen=True)
class Request:
    images: Location
    out: Location
    settings: Settings
    labels: Sequence[Location] = ()
    index: Location | None = None
    copies: tuple[Location, str] | None = None
    """The table of `duplicates`, and its fingerprint."""
    previous: Run | None = None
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
        return Earlier.in_place(self.out) or (Earlier.elsewhere(self.index) if self.index else None)


def run_stages(request: Request, engine: Engine) -> Stages:
    """Bring the requested stages up to date."""
    out, index = request.out, request.index
    archive = Archive.at(request.images, out, our_names(out, "run"))
    is_in_place = index is not None and index.resolved() == out.resolved()
    claim(out, "run", request.images, *request.labels, None if is_in_place else index)
    if (out / runs.RUN).stat() and (earlier := Run.read(out).images) != str(request.images):
        log.warning("%s holds a run on %s, whose model this one will replace", out, earlier)
    earlier_tables = request.previous.label_tables if request.previous else ()
    if request.previous:
        log.info("going on from the run in %s; --fresh would drop its settings and labels", out)
    history = continue_history(
        earlier_tables, request.labels, archive, request.settings.ingest, out
    )

    def doubt_encodings() -> None:
        if (ledger := request.own_index.ledger()).facts.get("is_described"):
            ledger.noting(ledger.facts | {"is_described": False})

    attempt = partial(_Attempt, request, archive, history, engine)
    return engine.run(lambda: attempt().run(), out / "stages", doubt_encodings)


class _Attempt:
    def __init__(
        self, request: Request, archive: Archive, history: LabelHistory, engine: Engine
    ) -> None:
        self.request, self.settings, self.archive = request, request.settings, archive
        self.history = history
        self.engine, self.out = engine, request.out
        self.stages = Stages(self.out / "stages", engine, before_work=self._before_work)
        self.unannounced: tuple[Indexer, Inventory] | None = None

    def run(self) -> Stages:
        """Run the stages. A finished run's results stay until the last one has succeeded."""
        request, stages = self.request, self.stages
        finished: list[str] = []
        for name in self._each_stage():
            if request.wants(name):
                results.review(name, stages)
                finished.append(name)
            if name == request.last or not (self.out / runs.RUN).stat():
                self._expose(finished)
                finished = []
            if name == request.last:
                break
        if name == "ingest":
            self._announce("extract")
        if name == "evaluate":
            results.finish(self._as_run(), stages, self.history)
        return stages

    def _expose(self, names: Sequence[str]) -> None:
        """Put these stages' results in the run's folder, in the place of any earlier ones."""
        earlier = Earlier.in_place(self.out)  # The next evaluation compares with its model.
        needed = (earlier.inventory.parent, earlier.model.parent) if earlier else ()
        if earlier is None or not self.stages.manifests.items() <= earlier.run.manifests.items():
            runs.set_aside(self.out)
        for name in names:
            self.stages.checkpoints[name].remove_others(needed)
            results.expose(name, self.stages)

    def _as_run(self) -> Run:
        copies = self.request.copies
        return Run(
            self.out,
            str(self.archive.location),
            self.archive.base,
            self.settings,
            self.stages.manifests,
            self.history.tables,
            groups=copies[0] if copies else None,
        )

    def _each_stage(self) -> Iterator[str]:
        """Gives each stage's name once it is finished."""
        request, settings, stages = self.request, self.settings, self.stages
        # A flaw model's words must be its own good images', so it borrows none.
        lender = None
        if request.index and not settings.finds_flaws:
            lender = _lender_of(request.index, settings)
        with self.engine.scope():
            counts = self._ingest(lender)
        images = Inventory.open(self.engine, stages.folder("ingest") / runs.INVENTORY, counts)
        _check_trainable(images, settings)
        split = Split(in_repeat("trains", 0), in_repeat("tests", 0), images.training_count())
        own, rows = request.own_index, images.accepted
        update = partial(self._update, ledger := own.ledger(), images)
        base = self.archive.base
        indexer = Indexer(own, ledger, base, settings, rows, rows, update, counts, split, lender)
        self.unannounced = indexer, images
        yield "ingest"

        yield from indexer.stages(stages)
        ledger.remove_journal()

        if settings.finds_flaws:
            yield from self._flaw_stages(images, indexer.index)
        else:
            yield from self._classifier_stages(images, indexer.index, is_lent=bool(lender))

    def _flaw_stages(self, images: Inventory, index: Snapshot) -> Iterator[str]:
        stages = self.stages
        for name in ("kernels", "weights"):
            stages.run(name, "flaws", lambda _: {"skipped": "a flaw model needs none"})
            yield name
        work = partial(flaws.fit_model, images, index, self.out)
        stages.run("train", self.settings.decision.plain(), work)
        yield "train"

        stages.run(
            "evaluate",
            None,
            partial(evaluate.of_flaws, images, index.store, stages, self.request.earlier()),
        )
        yield "evaluate"

    def _classifier_stages(
        self, images: Inventory, index: Snapshot, *, is_lent: bool
    ) -> Iterator[str]:
        request, settings, stages = self.request, self.settings, self.stages
        solver = settings.solver_for(images.training_count())
        triplets = solver == "scalable" and settings.weights.needed
        kinds = [kernel.plain() for kernel in settings.kernels_by_channel.values()]
        work = partial(kernels.run, images, index.store, settings, request.earlier())
        stages.run("kernels", (solver, triplets, kinds, settings.kernels.plain()), work)
        yield "kernels"

        sample = KernelSample.open(stages.folder("kernels"), images.strata, index.store, settings)
        training = Training(images, index, sample, settings)
        weighing = settings.weights.plain(), settings.classifier.folds
        weighed = stages.run("weights", weighing, lambda _: fit.learn_weights(training))
        yield "weights"

        fitting = settings.classifier.plain("solver", "exact_limit"), settings.decision.plain()
        archive = runs.whole_index(index) if is_lent else None
        stages.run("train", fitting, partial(fit.fit_models, training, weighed, archive, self.out))
        yield "train"

        stages.run(
            "evaluate", "near copies", partial(evaluate.run, training, stages, request.earlier())
        )
        yield "evaluate"

    def _before_work(self, checkpoint: Checkpoint) -> None:
        if not self.request.wants(stage := checkpoint.stage):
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
        if self.unannounced:
            (indexer, images), self.unannounced = self.unannounced, None
            costs = [
                estimate.Cost(0, 0)
                if self.settings.finds_flaws
                else training_cost(self.settings, images)
            ]
            if stage in ("extract", "dictionaries"):
                costs.append(indexer.cost())
            if stage != "encode":
                estimate.announce(self.engine, self.out, *costs)

    def _update(self, stored: Ledger, images: Inventory) -> Update:
        """Draft the update that gives the run's own index the inventory's rows."""
        ledger, engine = stored.mended(), self.engine
        stale = rows_of(engine, ledger, INDEXED).cache() if ledger.segments else None
        fresh = read_table(engine, images.table.parent / ingest.FOR_THE_INDEX, INDEXED).cache()
        draft = replace(rewritten(ledger, stale, fresh, INDEXED), images=str(self.archive.location))
        whole = images.counts["stands_for"]
        lists = None if whole or self.settings.ingest.limit else draft.images
        facts = {"base": str(self.archive.base), "lists": lists, "stands_for": whole}
        return Update(draft, stale, fresh, facts)

    def _ingest(self, lender: Snapshot | None) -> Json:
        request, settings, archive = self.request, self.settings, self.archive
        own, previous = request.own_index, request.previous
        label_files = [table.location for table in self.history.tables]
        tables = [archive.label_table(file) for file in label_files]
        loan = Loan.of(lender, own) if lender else None
        listed = partial(
            Listing, self.engine, options=settings.ingest, recall=loan.recall if loan else None
        )
        label_tables, listing, understood = [*map(listed, tables)], None, None
        if stand_in := loan and loan.standing_in(archive, label_tables, settings.ingest, previous):
            loan = stand_in
        else:
            if request.wants("ingest") and not archive.base.scheme:  # A store is slow to list.
                summary = inspect(archive, tables, settings.ingest)
                if not contradicts(summary.layout, settings.ingest, previous):
                    ingest.announce(summary, settings)
                    understood = summary if summary.is_whole else None
            listing = listed(archive)
        listings = [*filter(None, [listing]), *label_tables]
        if listing and labels.marks_guesses(listing):  # Checking a prediction changes the split.
            listings.append(labels.with_its_marks(listing))
        (copies, grouping), levels = request.copies or (None, None), settings.image.levels
        inputs = ingest.Inputs(
            listing, label_tables, understood, loan, request.earlier(), previous, copies
        )
        depends_on = (
            [each.fingerprint for each in listings],
            [settings.seed, settings.ingest.plain("max_rejected_fraction"), settings.split.plain()],
            lender and lender.folder != own and str(lender.folder.root),
            [grouping, levels.text],
            *[settings.decision.normal] * settings.finds_flaws,
        )
        facts: Json = {
            "tags": [each.tags for each in listings],
            "stands_for": stand_in and stand_in.whole,
        }

        def work(folder: Location) -> Json:
            return ingest.run(archive, inputs, settings, own, folder / runs.INVENTORY) | facts

        def stands(found: Json) -> bool:
            """Compare the files' version tags only if ingest may run: chmod also changes them."""
            if not request.wants("ingest"):
                return True
            if found.get("layout_was_kept") and previous is None:
                return False
            return found["tags"] == facts["tags"] and "is_drawn" in found

        found = self.stages.run("ingest", depends_on, work, stands)
        if request.wants("ingest") and not understood and "ingest" not in self.stages.ran:
            ingest.say(found.get("reading", ()))
        return found


def _lender_of(location: Location, settings: Settings) -> Snapshot:
    """The index that `--index` names, which must have every channel."""
    index = open_index(location)
    for name in (name for name in settings.channels if not index.encodes(settings, name)):
        raise InputError(
            f"a run with --index uses the index's channels, and {location} has no channel "
            f"{name!r} with these "
            "settings; leave out --config, or add the channel to the index first"
        )
    return index


def _check_trainable(images: Inventory, settings: Settings) -> None:
    check_rejections(images.counts, settings.ingest.max_rejected_fraction, images.table)
    if images.has_tags and settings.classifier.class_weight != "none":
        raise InputError(
            "classifier.class_weight does not apply to tags, as each tag gets its own threshold"
        )
    settings.decision.check(images.classes, are_tags=images.has_tags)
    for repeat in images.repeats:
        settings.decision.require_examples(images.classes, images.class_sizes(repeat), "training")
