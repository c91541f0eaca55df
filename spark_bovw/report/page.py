"""The report: one HTML file with no script and nothing to fetch, whose size is bounded."""

import numpy as np

from spark_bovw.config.writing import as_toml
from spark_bovw.report import figures, pictures
from spark_bovw.report.templating import render
from spark_bovw.store.models import load_codebooks
from spark_bovw.store.runs import KERNEL_SAMPLE, MODEL, REPORT, Run


def write_report(run: Run) -> None:
    metrics = run.metrics
    page = render(
        "report.html",
        source=run.images,
        metrics=metrics,
        stages=run.manifests,
        confusion=figures.confusion(metrics["classes"], np.array(metrics["confusion_matrix"])),
        weakest=figures.weakest_classes(metrics["per_class"]),
        kernel=figures.kernel_picture(**(run.out / KERNEL_SAMPLE).read_arrays()),
        mistakes=pictures.confident_mistakes(run),
        words=pictures.word_patches(run, load_codebooks(run.out / MODEL)),
        settings=as_toml(run.settings),
    )
    (run.out / REPORT).write(page)
