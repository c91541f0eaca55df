"""The commands that train: the demo, the whole job, and each stage alone."""

from collections.abc import Callable
from typing import Annotated

from spark_bovw.cli import tables
from spark_bovw.cli.options import (
    MODEL,
    OUT,
    Assignments,
    Config,
    Groups,
    Images,
    IndexUri,
    Labels,
    Master,
    Out,
    prepare,
)
from spark_bovw.errors import InputError


def demo(out: Out = "demo-output", master: Master = None) -> None:
    """Classify handwritten digits with the real job."""
    from spark_bovw.storage.location import Location
    from spark_bovw.storage.ownership import claim
    from spark_bovw.train.demo import write_digits

    folder = Location.parse(out)
    claim(folder, "demo")
    claim(folder, "run")
    write_digits(folder / "digits")
    run(str(folder / "digits"), out, master=master)


def index(
    images: Images, out: Out, config: Config = None, set_: Assignments = None, master: Master = None
) -> None:
    """Describe an archive once, with no labels. A rerun describes only what is new."""
    from spark_bovw.index.folder import IMAGES, VECTORS, IndexFolder
    from spark_bovw.index.job import build_index
    from spark_bovw.storage.location import Location

    folder = Location.parse(out)
    prepared = prepare(
        config,
        set_,
        master,
        index=lambda: IndexFolder(folder).read(),
    )
    summary = build_index(Location.parse(images), folder, *prepared)
    files = [("table", str(folder / IMAGES)), ("vectors", str(folder / VECTORS))]
    tables.show(
        [*tables.image_rows(summary), *tables.count_rows(summary, "described", "dropped"), *files]
    )


def evaluate(
    images: Images,
    out: Annotated[str | None, OUT] = None,
    model: Annotated[str | None, MODEL] = None,
    labels: Labels = None,
    index: IndexUri = None,
    config: Config = None,
    set_: Assignments = None,
    master: Master = None,
    groups: Groups = None,
) -> None:
    """Score the run's test images; or, with --model, any labelled archive."""
    if model is None:
        if out is None:
            raise InputError("evaluate needs --out, a run's folder; or --model, a saved model")
        _stages_command("evaluate", "evaluate", "")(
            images, out, labels, index, config, set_, master, groups
        )
        return
    if labels or index or groups:
        raise InputError(
            "--labels, --index and --groups belong to a run; --images takes a table of labels too"
        )
    from spark_bovw.predict.evaluate import evaluate_model
    from spark_bovw.storage.location import Location
    from spark_bovw.train.models import load_model
    from spark_bovw.train.runs import REPORT

    settings, engine = prepare(config, set_, master, scoring=True)
    predictor, folder = load_model(Location.parse(model)), Location.parse(out) if out else None
    metrics = evaluate_model(predictor, Location.parse(images), folder, settings, engine)
    rows = [
        *tables.accuracy_rows(metrics),
        *tables.recall_rows(metrics),
        *tables.image_rows(metrics),
    ]
    tables.show([*rows, ("report", str(folder / REPORT))] if folder else rows)


def _stages_command(first: str, last: str, purpose: str) -> Callable[..., None]:
    def command(
        images: Images,
        out: Out,
        labels: Labels = None,
        index: IndexUri = None,
        config: Config = None,
        set_: Assignments = None,
        master: Master = None,
        groups: Groups = None,
    ) -> None:
        from spark_bovw.index.folder import IN_RUN, IndexFolder
        from spark_bovw.queries.answers import finished_duplicates
        from spark_bovw.storage.location import Location
        from spark_bovw.train.job import Request, run_stages
        from spark_bovw.train.runs import METRICS, MODEL, REPORT, open_index

        folder, lender = Location.parse(out), Location.parse(index) if index else None
        settings, engine = prepare(
            config,
            set_,
            master,
            index=lambda: open_index(lender) if lender else None,
            own=IndexFolder(folder / IN_RUN).read,
        )
        overlays = [*map(Location.parse, labels or ())]
        copies = finished_duplicates(Location.parse(groups)) if groups else None
        request = Request(
            Location.parse(images), folder, settings, overlays, lender, copies, first, last
        )
        done = run_stages(request, engine)
        if last == "evaluate":
            times = tables.time_rows(done.manifests, done.ran) if first != last else []
            files = [("model", str(folder / MODEL)), ("report", str(folder / REPORT))]
            tables.show([*times, *tables.run_rows((folder / METRICS).read_json()), *files])

    command.__doc__ = purpose
    return command


run = _stages_command(
    "ingest", "evaluate", "Train and evaluate a classifier. Finished stages are skipped."
)
_PURPOSES = {
    "ingest": "List and check the images, and draw the splits.",
    "extract": "Store a sample of the training images' descriptors.",
    "dictionaries": "Learn each channel's visual words.",
    "encode": "Encode each image in each channel.",
    "kernels": "Compute the similarities between training images.",
    "weights": "Learn the channels' weights.",
    "train": "Fit the SVM, and save the model.",
}
STAGE_COMMANDS: dict[str, Callable[..., None]] = {
    **{name: _stages_command(name, name, purpose) for name, purpose in _PURPOSES.items()},
    "evaluate": evaluate,
}
