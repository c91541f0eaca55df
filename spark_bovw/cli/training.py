"""The commands that train: the demo, the whole job, and each stage alone."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from spark_bovw.cli import options
from spark_bovw.cli.options import settings_of
from spark_bovw.cli.printing import show
from spark_bovw.errors import InputError

if TYPE_CHECKING:
    from spark_bovw import Run


def demo(out: options.Out = "demo-output", master: options.Master = None) -> None:
    """Train on a built-in set of handwritten digits, and write a report."""
    from spark_bovw import Run

    _show_run(Run.demo(out, master=master), with_times=True)


def index(
    images: options.Images,
    out: options.Out,
    only: options.Only = None,
    drop_missing: options.DropMissing = False,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Compute each image's features once, with no labels. Run it again to add what is new."""
    from spark_bovw import Index

    built = Index.build(
        images, out, config, settings_of(set_), only=only, drop_missing=drop_missing, master=master
    )
    show(built.overview)


def evaluate(
    images: Annotated[str | None, options.IMAGES] = None,
    out: Annotated[str | None, options.OUT] = None,
    model: Annotated[str | None, options.MODEL] = None,
    labels: options.Labels = None,
    index: options.IndexUri = None,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
    groups: options.Groups = None,
    fresh: options.Fresh = False,
    predictions: Annotated[
        str | None, options.uri("The --out of predict, to compare with --labels of a sample of it.")
    ] = None,
) -> None:
    """Measure the accuracy of a run, of a saved model, or of predictions in service."""
    if predictions is not None:
        if not labels or any((images, out, model, index, config, master, groups, fresh)):
            raise InputError("evaluate --predictions needs --labels, and takes no other input")
        from spark_bovw import Predictions

        show(Predictions.open(predictions).evaluate(labels, settings=settings_of(set_)).rows())
        return
    if images is None:
        raise InputError("evaluate needs labelled images as --images, or else --predictions")
    if model is None:
        if out is None:
            raise InputError(
                "evaluate needs either a run's folder as --out, or a saved model as --model"
            )
        stage = _training_command("evaluate", "")
        stage(images, out, labels, index, config, set_, master, groups, fresh)
        return
    if labels or index or groups:
        raise InputError(
            "--labels, --index and --groups cannot be used with --model; to evaluate on a table of "
            "labels, give that table as --images"
        )
    from spark_bovw import Model

    result = Model.open(model).evaluate(
        images, out, config=config, settings=settings_of(set_), master=master
    )
    show(result.overview)


def _training_command(stage: str | None, purpose: str) -> Callable[..., None]:
    """The command for one stage, or for all of them."""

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
        from spark_bovw import Run

        trained = Run.train(
            images,
            out,
            config,
            settings_of(set_),
            labels,
            index,
            groups=groups,
            fresh=fresh,
            stage=stage,
            master=master,
        )
        if stage in (None, "evaluate"):
            _show_run(trained, with_times=stage is None)

    command.__name__ = stage or "run"
    command.__doc__ = purpose
    return command


def _show_run(trained: "Run", *, with_times: bool) -> None:
    rows = []
    if with_times:
        for stage, seconds in trained.seconds.items():
            rows.append((stage, "skipped" if seconds is None else f"{seconds:.1f} s"))
    show([*rows, *trained.overview])


run = _training_command(None, "Train and evaluate a classifier. Finished stages are skipped.")
_PURPOSES = {
    "ingest": "List and check the images, and split them into training and test images.",
    "extract": "Store a sample of the training images' descriptors.",
    "dictionaries": "Learn each channel's visual words.",
    "encode": "Turn each image into one vector for each channel.",
    "kernels": "Compute the similarities between training images.",
    "weights": "Learn how much each channel counts.",
    "train": "Fit the SVM, and save the model.",
}
STAGE_COMMANDS = [_training_command(stage, purpose) for stage, purpose in _PURPOSES.items()]
STAGE_COMMANDS.append(evaluate)
