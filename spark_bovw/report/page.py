"""The report: one HTML file with no script and nothing to fetch, whose size is bounded."""

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from spark_bovw.config.writing import as_toml
from spark_bovw.report import figures, pictures
from spark_bovw.store.models import load_codebooks
from spark_bovw.store.runs import KERNEL_SAMPLE, MODEL, REPORT, Run


def write_report(run: Run) -> None:
    metrics = run.metrics
    pages = Environment(
        loader=PackageLoader("spark_bovw.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": percent, "count": "{:,}".format, "clip": _clip}
    page = pages.get_template("report.html").render(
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
    (run.out / REPORT).write(page.encode())


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}%"


def _clip(text: str, length: int = 120) -> str:
    """Keep both ends, as that is where names differ."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
