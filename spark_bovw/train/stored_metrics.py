"""Reading a run's `metrics.json`, for a model of any kind."""

from spark_bovw.common.records import from_json
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.formats.metrics import upgraded_metrics
from spark_bovw.learning.figures import ClassFigures
from spark_bovw.learning.flaws.figures import FlawFigures
from spark_bovw.learning.tag_figures import TagFigures
from spark_bovw.storage.location import Location, read_versioned
from spark_bovw.train.flaws.metrics import FlawMetrics
from spark_bovw.train.metrics import Headline, NearCopies, RunMetrics, SvmMetrics


def read_run_metrics(file: Location) -> RunMetrics:
    stored = read_versioned(file)
    try:
        return _run_metrics(upgraded_metrics(stored))
    except (KeyError, ValueError) as error:
        raise InputError(f"{file} is damaged; delete it, and run spark-bovw run again") from error


def _run_metrics(values: Json) -> RunMetrics:
    if "flaws" in values:
        return from_json(FlawMetrics, values | {"figures": from_json(FlawFigures, values)})
    kind = TagFigures if "mean_average_precision" in values else ClassFigures
    parts = {"figures": from_json(kind, values), "near_copies": _near_copies(values)}
    return from_json(SvmMetrics, values | parts)


def _near_copies(values: Json) -> NearCopies | None:
    stored = values.get("near_copies")
    if not stored:
        return None

    def headline(side: str) -> Headline:
        shares = dict(stored[side])
        n_test = shares.pop("n_test")
        return Headline(n_test, shares)

    return NearCopies(
        count=stored["count"],
        are_left_out=stored["are_left_out"],
        with_them=headline("with"),
        without_them=headline("without"),
    )
