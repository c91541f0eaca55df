"""The commands that train: the demo, the whole job, and each stage alone."""

from collections.abc import Callable
from typing import Annotated

from spark_bovw.cli import tables
from spark_bovw.cli.options import MODEL, OUT, Assignments, Config, Images, Master, Out, prepare
from spark_bovw.errors import InputError


def demo(out: Out = "demo-output") -> None:
    """Classify handwritten digits with the real job, on local Spark."""
    from spark_bovw.cluster.session import require_java
    from spark_bovw.common.storage import Location
    from spark_bovw.workflows.demo import write_digits

    require_java()
    images = Location.parse(out) / "digits"
    write_digits(images)
    run(str(images), out)


def run(
    images: Images,
    out: Out,
    config: Config = "default",
    set_: Assignments = None,
    master: Master = None,
) -> None:
    """Train and evaluate a classifier. Finished stages are skipped."""
    _run_stages("ingest", "evaluate", images, out, config, set_, master)


def evaluate(
    images: Images,
    out: Annotated[str | None, OUT] = None,
    model: Annotated[str | None, MODEL] = None,
    config: Config = "default",
    set_: Assignments = None,
    master: Master = None,
) -> None:
    """Score the run's test images; or, with --model, any labelled archive."""
    if model is None:
        if out is None:
            raise InputError("evaluate needs --out, a run's folder; or --model, a saved model")
        _run_stages("evaluate", "evaluate", images, out, config, set_, master)
        return
    from spark_bovw.common.storage import Location
    from spark_bovw.store.models import load_model
    from spark_bovw.workflows.evaluate import assess

    settings, cluster = prepare(config, set_, master, scoring=True)
    predictor, folder = load_model(Location.parse(model)), Location.parse(out) if out else None
    metrics = assess(predictor, Location.parse(images), folder, settings, cluster)
    tables.show([*tables.accuracy_rows(metrics), *tables.image_rows(metrics)])


def _stage_command(name: str, purpose: str) -> Callable[..., None]:
    def command(
        images: Images,
        out: Out,
        config: Config = "default",
        set_: Assignments = None,
        master: Master = None,
    ) -> None:
        _run_stages(name, name, images, out, config, set_, master)

    command.__doc__ = purpose
    return command


def _run_stages(
    first: str, last: str, images: str, out: str, config: str, set_: Assignments, master: Master
) -> None:
    from spark_bovw.common.storage import Location
    from spark_bovw.stages.job import Job
    from spark_bovw.store.runs import METRICS, REPORT
    from spark_bovw.workflows.train import run_stages

    job = Job(Location.parse(images), Location.parse(out), *prepare(config, set_, master))
    ran = run_stages(job, first, last)
    if last == "evaluate":
        rows = tables.run_rows((job.out / METRICS).read_json())
        files = [("model", str(job.out / "model")), ("report", str(job.out / REPORT))]
        tables.show(
            [*(tables.time_rows(job.manifests, ran) if first != last else ()), *rows, *files]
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
    **{name: _stage_command(name, purpose) for name, purpose in _PURPOSES.items()},
    "evaluate": evaluate,
}
