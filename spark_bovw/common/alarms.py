"""Loud warnings, for results that can hardly be right."""

from collections.abc import Collection, Mapping

from spark_bovw.common.console import log
from spark_bovw.common.types import Json

_NEARLY_ALL, _LEAST = 0.95, 20


def warn_of_unshared_classes(trained: Collection[str], tested: Collection[str]) -> None:
    if trained and tested and {*trained}.isdisjoint(tested):
        _alarm(
            f"no test class has the name of a training class, so accuracy is 0: {min(tested)!r} is "
            f"tested and {min(trained)!r} trained. See spark-bovw inspect"
        )


def warn_of_one_class(counts: Mapping[str, int], of: str) -> None:
    total, label = sum(counts.values()), max(counts, key=counts.__getitem__, default="")
    if total >= _LEAST and counts[label] >= _NEARLY_ALL * total:
        _alarm(f"one class has nearly all {of}: {counts[label]:,} of {total:,} are {label!r}")


def warn_of_flat_images(census: Json) -> None:
    flat, accepted = census.get("flat", 0), census["images"]["accepted"]
    if flat and flat >= 0.8 * accepted:
        _alarm(
            f"{flat:,} of {accepted:,} images are flat, of one grey level. If they have more than "
            "8 bits or several bands, set image.range or image.bands"
        )


def review_metrics(metrics: Json) -> None:
    claimed = map(sum, zip(*metrics["confusion_matrix"], strict=True))
    warn_of_one_class(dict(zip(metrics["classes"], claimed, strict=True)), "predictions")
    warn_of_flat_images(metrics)


def _alarm(message: str) -> None:
    log.warning("CHECK THIS: %s", message)
