"""The report: one HTML file with no script and nothing to fetch, whose size is bounded."""

import csv
import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.listing import Archive
from spark_bovw.common.arrow import Batches
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings, as_toml
from spark_bovw.learning.metrics import Trade
from spark_bovw.learning.predictor import Predictor
from spark_bovw.report import figures, render
from spark_bovw.report.steps import Step, command
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.models import load_model
from spark_bovw.train.report import pictures
from spark_bovw.train.runs import KERNEL_SAMPLE, MODEL, REPORT, SUSPECTS, TEST_PREDICTIONS, Run

_CLASSES = 8  # how many classes get a curve of misses; those with the most are chosen


def write_report(run: Run) -> None:
    predictor, channels = load_model(run.out / MODEL), {}
    if not predictor.finds_flaws:
        channels = {
            "kernel": figures.kernel_picture(**(run.out / KERNEL_SAMPLE).read_arrays()),
            "words": pictures.word_patches(run, predictor.codebooks),
        }
    _write(
        run.out,
        run.images,
        run.metrics,
        pictures.confident_mistakes(run, predictor),
        stages=run.stages.by_name(),
        **channels,
        settings=as_toml(run.settings),
        suspects=_count_suspects(run.out / SUSPECTS),
        check=command("review", "--suspects", model=run.out, out="suspects.html"),
        steps=_steps(run),
    )


def write_evaluation(
    out: Location,
    archive: Archive,
    metrics: Json,
    mistakes: pa.Table,
    predictor: Predictor,
    settings: Settings,
) -> None:
    """Write the report of an evaluation, without the parts that need a training run."""
    pictured = pictures.pictured(mistakes, mistakes, archive.base, predictor, settings)
    _write(out, str(archive.location), metrics, pictured, stages=None, suspects=0, steps=())


def _count_suspects(file: Location) -> int:
    if not file.stat():
        return 0
    return (
        sum(1 for _ in csv.reader(io.StringIO(file.read().decode(errors="replace"), newline="")))
        - 1
    )


def _steps(run: Run) -> list[Step]:
    out, steps = run.out, []
    if not run.metrics["n_test"]:
        measure = command("evaluate", model=out, images="LABELLED_SAMPLE")
        steps.append(Step("Measure its accuracy on labelled images that it has not seen.", measure))
    if (run.metrics.get("unlabelled") or 0) and run.metrics.keys().isdisjoint(
        ("mean_average_precision", "flaws")
    ):
        more = command("review", index=out, model=out, out="next.html")
        steps.append(Step("Label the images that would teach it most.", more))
    label = command("predict", model=out, images="NEW_IMAGES", out="scored")
    return [*steps, Step("Label other images with it.", label)]


def _write(
    out: Location, source: str, metrics: Json, mistakes: list[Json], **parts: object
) -> None:
    if metrics["n_test"] and "confusion_matrix" in metrics and "flaws" not in metrics:
        classes = metrics["classes"]
        parts["confusion"] = figures.confusion(classes, np.array(metrics["confusion_matrix"]))
        counted = _counted(out, metrics, ["true_label", "label", "probability"])
        parts["trade"] = trade_charts(counted, classes)
    weakest = figures.weakest_classes(metrics["per_class"])
    page = render(
        "report.html", source=source, metrics=metrics, mistakes=mistakes, weakest=weakest, **parts
    )
    (out / REPORT).write(page)


def _counted(out: Location, metrics: Json, columns: list[str]) -> Batches:
    """The test predictions that the figures count."""
    near_copies = metrics.get("near_copies")
    if not (near_copies and near_copies["are_left_out"]):
        return read_batches(out / TEST_PREDICTIONS, columns)
    batches = read_batches(out / TEST_PREDICTIONS, [*columns, "has_near_copy"])
    return (rows.filter(~pc.field("has_near_copy")) for rows in batches)


def trade_charts(batches: Batches, classes: Sequence[str]) -> Json:
    trade = Trade.of(len(classes))
    for rows in batches:
        truth = pc.index_in(rows["true_label"], pa.array(classes)).to_numpy()
        is_right = pc.equal(rows["true_label"], rows["label"]).to_numpy()
        trade.add(truth, is_right, rows["probability"].to_numpy())
    reviewed, errors, misses = trade.curves()
    steps = np.unique(reviewed, return_index=True)[1]
    worst = np.argsort(-misses[:, 0], kind="stable")[:_CLASSES]
    return {
        "errors": np.column_stack([reviewed, errors])[steps].tolist(),
        "misses": [
            (classes[n], np.column_stack([reviewed, misses[n]])[steps].tolist())
            for n in worst
            if misses[n, 0]
        ],
        "reliability": trade.reliability(),
    }
