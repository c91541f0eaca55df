"""run: from labelled images to a model, its metrics and its report.

Labels and splits decide the stages from `kernels` on. Those before it fill the run's own index,
and find their work done wherever the images are the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from spark_bovw.archive.census import check_rejections
from spark_bovw.archive.inspection import inspect
from spark_bovw.archive.listing import Archive
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.listing import Listing
from spark_bovw.common.console import log
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.stages import (
    compare,
    dictionaries,
    evaluate,
    ingest,
    inventory,
    kernels,
    train,
    weights,
)
from spark_bovw.stages.splits import accepted_rows, in_repeat
from spark_bovw.store import runs
from spark_bovw.store.answers import finished_duplicates
from spark_bovw.store.formats import FORMAT
from spark_bovw.store.index import IN_RUN, Index, IndexFolder
from spark_bovw.store.inventory import Inventory
from spark_bovw.store.ownership import claim, our_names
from spark_bovw.store.pool import Pool
from spark_bovw.store.runs import Earlier, Run
from spark_bovw.workflows import estimate
from spark_bovw.workflows.delivery import deliver
from spark_bovw.workflows.restarts import Checkpoints, persistently
from spark_bovw.workflows.run_index import RunIndex, lender_of

_LABEL_RULES = "2"  # Raise it when the same tables would give other labels, so that ingest reruns.
_UNTIDY = ("images", "reasons", "flat", "unlabelled", "duplicates", "label_changes")


@dataclass(frozen=True)
class Request:
    images: Location
    out: Location
    settings: Settings
    labels: Sequence[Location] = ()
    index: Location | None = None
    groups: Location | None = None
    """An output of `duplicates`."""

    @property
    def own_index(self) -> IndexFolder:
        return IndexFolder(self.out / IN_RUN)

    def earlier(self) -> Earlier | None:
        return Earlier.in_place(self.out) or (Earlier.elsewhere(self.index) if self.index else None)


def run_stages(
    request: Request, cluster: Cluster, first: str = "ingest", last: str = "evaluate"
) -> Checkpoints:
    """Bring the stages from `first` to `last` up to date."""
    out, index = request.out, request.index
    archive = Archive.at(request.images, out, our_names(out, "run"))
    is_in_place = index is not None and index.resolved() == out.resolved()
    claim(out, "run", request.images, *request.labels, None if is_in_place else index)
    if (out / runs.RUN).stat() and (earlier := Run.read(out).images) != str(request.images):
        log.warning("%s holds a run on %s, whose model this one will replace", out, earlier)

    def attempt() -> Checkpoints:
        checkpoints = Checkpoints(out, cluster, first)
        for name in _stages(request, archive, checkpoints):
            if checkpoints.is_wanted(name):
                deliver(name, checkpoints, archive, request.settings)
            if name == "evaluate" and not request.settings.ingest.limit:  # A limit drops no image.
                inventory.sweep(cluster, request.own_index)
            if name == last:
                break
        if last == "ingest":
            checkpoints.before_work("extract")
        return checkpoints

    def doubt_encodings() -> None:
        if own := request.own_index.read():
            own.saved(finished=None)

    return persistently(attempt, doubt_encodings)


def _stages(request: Request, archive: Archive, checkpoints: Checkpoints) -> Iterator[str]:
    """Gives each stage's name once it is finished."""
    settings, cluster, stage = request.settings, checkpoints.cluster, checkpoints.stage
    lender = lender_of(request.index, settings) if request.index else None

    with cluster.scope():
        counts = _ingest(request, archive, lender, checkpoints)
    images = Inventory(checkpoints.folder("ingest") / runs.INVENTORY, counts)
    check_rejections(counts, settings.ingest.max_rejected_fraction, images.table)
    if images.has_tags and settings.classifier.class_weight != "none":
        raise InputError("classifier.class_weight is not for tags, each of which has a threshold")
    settings.decision.check(images.classes, are_tags=images.has_tags)
    for repeat in images.repeats:
        settings.decision.require_examples(images.classes, images.class_sizes(repeat), "training")
    cluster.expect(images.rows)
    own = RunIndex(cluster, request.own_index, lender, archive.base, images, settings)
    checkpoints.before_work = partial(_announce, own, request.out)
    yield "ingest"

    borrowed = lender and lender.dictionaries_id
    extracted = stage(
        "extract",
        (dictionaries.fingerprints(settings), settings.extract.keep, borrowed),
        own.extract,
    )
    yield "extract"

    stage(
        "dictionaries",
        None,
        lambda _: own.learn(checkpoints.folder("extract"), extracted),
        own.has_dictionaries,
    )
    yield "dictionaries"

    channels = [settings.encoding_settings(name) for name in settings.channels]
    stage("encode", channels, lambda _: own.encode(), own.has_encodings)
    yield "encode"

    index, solver = own.current(), settings.solver_for(images.training_count())
    triplets = solver == "scalable" and settings.weights.needed
    compared = [kernel.plain() for kernel in settings.kernels_by_channel.values()]
    work = partial(kernels.run, cluster, images, index.store, settings, solver)
    stage("kernels", (solver, triplets, compared, settings.kernels.plain()), work)
    yield "kernels"

    pool = Pool.open(checkpoints.folder("kernels"), images.strata, settings)
    options, folds = settings.weights, settings.classifier.folds
    weighed = stage(
        "weights",
        (options.plain(), folds),
        lambda _: weights.run(pool, images.repeats, options, folds),
    )
    yield "weights"

    learned = [each["weights"] for each in weighed["repeats"]]
    work = partial(train.run, cluster, images, pool, index, learned, settings, solver, request.out)
    stage(
        "train",
        (settings.classifier.plain("solver", "exact_limit"), settings.decision.plain()),
        work,
    )
    yield "train"

    stage("evaluate", None, partial(_evaluate, request, checkpoints, images, pool, index))
    yield "evaluate"


def _announce(own: RunIndex, out: Location, stage: str) -> None:
    """Before the first stage that runs. Once `encode` has begun, some of its space is taken."""
    costs = [estimate.of_training(own.settings, own.images)]
    if stage in ("extract", "dictionaries"):
        costs.append(own.cost())
    if stage != "encode":
        estimate.announce(out, *costs)


def _ingest(
    request: Request, archive: Archive, lender: Index | None, checkpoints: Checkpoints
) -> Json:
    settings, own = request.settings, request.own_index
    tables, understood = list(map(archive.label_table, request.labels)), None
    if checkpoints.is_wanted("ingest") and not archive.base.scheme:  # A store is slow to list.
        ingest.announce(reading := inspect(archive, tables, settings.ingest))
        understood = reading if reading.is_whole else None
    listing, *label_tables = (
        Listing(checkpoints.cluster, each, settings.ingest) for each in (archive, *tables)
    )
    lent = lender.folder if lender and lender.folder != own else None
    copies, grouping = finished_duplicates(request.groups) if request.groups else (None, None)
    levels = settings.image.levels
    facts = checkpoints.stage(
        "ingest",
        (
            [each.fingerprint for each in (listing, *label_tables)],
            [settings.seed, settings.ingest.plain("max_rejected_fraction"), settings.split.plain()],
            lent and str(lent.root),
            *filter(None, [grouping, any(levels) and levels.text, tables and _LABEL_RULES]),
        ),
        lambda folder: ingest.run(
            listing,
            label_tables,
            understood,
            settings,
            own,
            lent,
            request.earlier(),
            copies,
            folder / runs.INVENTORY,
        ),
        # Where the manifest names no levels, its flat images may be faint ones.
        lambda found: (
            found["ledger"] == own.ledger().id and ("levels" in found or not found["flat"])
        ),
    )
    if checkpoints.is_wanted("ingest") and not understood and "ingest" not in checkpoints.ran:
        ingest.say(facts.get("reading", ()))
    return facts


def _evaluate(
    request: Request,
    checkpoints: Checkpoints,
    images: Inventory,
    pool: Pool,
    index: Index,
    folder: Location,
) -> Json:
    cluster, manifests, earlier = checkpoints.cluster, checkpoints.manifests, request.earlier()
    rows, saved = accepted_rows(cluster, images), manifests["train"]["repeats"][0]
    models = [runs.model_folder(checkpoints.folder("train"), r) for r in images.repeats]
    learned, encoded = manifests["weights"]["repeats"][0]["weights"], manifests["encode"]
    metrics = {
        "format": FORMAT,
        "model_id": saved["model_id"],
        "n_train": images.training_count(),
        "n_test": images.test_count(),
        "weights": learned,
        "solver": manifests["train"]["solver"],
        "c": saved["c"],
        "described": 0
        if earlier and earlier.run.manifests["encode"] == encoded
        else encoded["described"],
        **{key: images.counts.get(key) for key in _UNTIDY},
        **evaluate.run(
            cluster, images, rows, index, models, earlier, folder / runs.TEST_PREDICTIONS
        ),
    }
    (folder / runs.METRICS).write_json(metrics)
    tests, sample = rows.where(in_repeat("tests", 0)), folder / runs.KERNEL_SAMPLE
    tests = tests.limit(0) if images.has_tags else tests  # No accuracy is of one label an image.
    return {
        "comparison": compare.run(
            cluster, pool, tests, index.store, learned, saved["c"], request.settings, sample
        )
    }
