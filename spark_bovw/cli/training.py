"""The commands that train: the demo, the whole job, and each stage alone."""

from collections.abc import Callable
from typing import Annotated, cast

from spark_bovw.cli import options, tables
from spark_bovw.cli.options import Place, prepare
from spark_bovw.errors import InputError

_DEMO_OUT = cast(Place, "demo-output")


def demo(out: options.Out = _DEMO_OUT, master: options.Master = None) -> None:
    """Train on a built-in set of handwritten digits, and write a report."""
    from spark_bovw.storage.ownership import claim
    from spark_bovw.train.demo import write_digits

    claim(out, "demo")
    claim(out, "run")
    write_digits(out / "digits")
    run(out / "digits", out, master=master, fresh=True)


def index(
    images: options.Images,
    out: options.Out,
    only: options.Only = None,
    drop_missing: options.DropMissing = False,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Describe an archive once, with no labels. Run it again to add what is new."""
    from spark_bovw.index.folder import IMAGES, VECTORS, IndexFolder
    from spark_bovw.index.job import build_index

    prepared = prepare(config, set_, master, index=IndexFolder(out).read)
    summary = build_index(images, out, *prepared, only or (), drop_missing=drop_missing)
    files = [("table", str(out / IMAGES)), ("vectors", str(out / VECTORS))]
    names = [name for name in ("described", "taught", "dropped") if name in summary]
    tables.show([*tables.image_rows(summary), *tables.count_rows(summary, *names), *files])


def evaluate(
    images: options.Images,
    out: Annotated[Place | None, options.OUT] = None,
    model: Annotated[Place | None, options.MODEL] = None,
    labels: options.Labels = None,
    index: options.IndexUri = None,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
    groups: options.Groups = None,
    fresh: options.Fresh = False,
) -> None:
    """Measure accuracy on a run's test images or, with --model, on any labelled images."""
    if model is None:
        if out is None:
            raise InputError(
                "evaluate needs either a run's folder as --out, or a saved model as --model"
            )
        stage = _stages_command("evaluate", "evaluate", "")
        stage(images, out, labels, index, config, set_, master, groups, fresh)
        return
    if labels or index or groups:
        raise InputError(
            "--labels, --index and --groups cannot be used with --model; to evaluate on a table of "
            "labels, give that table as --images"
        )
    from spark_bovw.predict.evaluate import evaluate_model
    from spark_bovw.train.runs import REPORT
    from spark_bovw.train.training_set import load_to_test

    settings, engine = prepare(config, set_, master, scoring=True)
    predictor = load_to_test(model)
    metrics = evaluate_model(predictor, images, out, settings, engine)
    rows = tables.accuracy_rows(metrics) + tables.recall_rows(metrics) + tables.image_rows(metrics)
    tables.show([*rows, ("report", str(out / REPORT))] if out else rows)


def _stages_command(first: str, last: str, purpose: str) -> Callable[..., None]:
    def command(
        images: options.Images,
        out: options.Out,
        labels: options.Labels = None,
        index: options.IndexUri = None,
        config: options.Config = None,
        set_: options.Assignments = None,
        master: options.Master = None,
        groups: options.Groups = None,
        fresh: options.Fresh = False,
    ) -> None:
        from spark_bovw.archive.label_tables.folders import tables_at
        from spark_bovw.config.loading import parse_assignments
        from spark_bovw.engine.choice import choose_engine
        from spark_bovw.queries.answers import finished_duplicates
        from spark_bovw.train.continuation import previous_run, settings_for_run
        from spark_bovw.train.job import Request, run_stages
        from spark_bovw.train.runs import METRICS, MODEL, REPORT

        engine = choose_engine(master)  # Spark's properties may be what gives access to the store.
        previous = None if fresh else previous_run(out)
        config = config and engine.shipped_file(config)
        settings = settings_for_run(config, parse_assignments(set_ or ()), out, index, previous)
        engine.stated_tasks = settings.spark.partitions
        if previous and previous.groups and not groups:
            if not previous.groups.stat():
                raise InputError(
                    f"the run in {out} used --groups {previous.groups}, which is gone. Give its "
                    "new place, or add --fresh to train without the earlier settings and labels"
                )
            groups = previous.groups
        request = Request(
            images,
            out,
            settings,
            labels=tables_at(labels or ()),
            index=index,
            copies=finished_duplicates(groups) if groups else None,
            previous=previous,
            first=first,
            last=last,
        )
        done = run_stages(request, engine)
        if last == "evaluate":
            times = tables.time_rows(done.manifests, done.ran) if first != last else []
            files = [("model", str(out / MODEL)), ("report", str(out / REPORT))]
            tables.show([*times, *tables.run_rows((out / METRICS).read_json()), *files])

    command.__name__, command.__doc__ = first if first == last else "run", purpose
    return command


run = _stages_command(
    "ingest", "evaluate", "Train and evaluate a classifier. Finished stages are skipped."
)
_PURPOSES = {
    "ingest": "List and check the images, and split them into training and test images.",
    "extract": "Store a sample of the training images' descriptors.",
    "dictionaries": "Learn each channel's visual words.",
    "encode": "Turn each image into one vector for each channel.",
    "kernels": "Compute the similarities between training images.",
    "weights": "Learn how much each channel counts.",
    "train": "Fit the SVM, and save the model.",
}
STAGE_COMMANDS = [*(_stages_command(n, n, purpose) for n, purpose in _PURPOSES.items()), evaluate]
