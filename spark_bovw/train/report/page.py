"""The report: one HTML file with no script and nothing to fetch, whose size is bounded."""

import numpy as np
import pyarrow as pa

from spark_bovw.archive.listing import Archive
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.config.writing import as_toml
from spark_bovw.report import figures
from spark_bovw.report.templating import render
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_codebooks
from spark_bovw.train.report import pictures
from spark_bovw.train.report.trade import trade_charts
from spark_bovw.train.runs import KERNEL_SAMPLE, MODEL, REPORT, TEST_PREDICTIONS, Run


def write_report(run: Run) -> None:
    _write(
        run.out,
        run.images,
        run.metrics,
        pictures.confident_mistakes(run),
        stages=run.manifests,
        kernel=figures.kernel_picture(**(run.out / KERNEL_SAMPLE).read_arrays()),
        words=pictures.word_patches(run, load_codebooks(run.out / MODEL)),
        settings=as_toml(run.settings),
    )


def write_evaluation(
    out: Location, archive: Archive, metrics: Json, mistakes: pa.Table, settings: Settings
) -> None:
    """The parts that need no run."""
    pictured = pictures.pictured(mistakes, mistakes, archive.base, settings)
    _write(out, str(archive.location), metrics, pictured, stages=None)


def _write(
    out: Location, source: str, metrics: Json, mistakes: list[Json], **parts: object
) -> None:
    if metrics["n_test"] and "confusion_matrix" in metrics:
        classes = metrics["classes"]
        parts["confusion"] = figures.confusion(classes, np.array(metrics["confusion_matrix"]))
        parts["trade"] = trade_charts(out / TEST_PREDICTIONS, classes)
    weakest = figures.weakest_classes(metrics["per_class"])
    page = render(
        "report.html", source=source, metrics=metrics, mistakes=mistakes, weakest=weakest, **parts
    )
    (out / REPORT).write(page)
