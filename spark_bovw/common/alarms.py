"""Loud warnings, for results that can hardly be right."""

from collections.abc import Collection, Mapping, Sequence

from spark_bovw.common.console import log

_NEARLY_ALL = 0.95
_FEWEST_IMAGES = 20  # Fewer may well be of one class.
_MOSTLY_FLAT = 0.8
_FAR_UNDER = 0.1
_SHOWN = 10


def warn_of_unshared_classes(trained: Collection[str], tested: Collection[str]) -> None:
    if trained and tested and set(trained).isdisjoint(tested):
        _alarm(
            f"no test class has the name of a training class, so accuracy is 0: {min(tested)!r} is "
            f"tested and {min(trained)!r} trained. See spark-bovw inspect"
        )


def warn_of_one_class(counts: Mapping[str, int], of: str, usual: str | None = None) -> None:
    """Warn if one class has nearly all the counts, unless it is `usual`, which should have most."""
    total = sum(counts.values())
    label = max(counts, key=lambda name: counts[name], default="")
    if total >= _FEWEST_IMAGES and counts[label] >= _NEARLY_ALL * total and label != usual:
        _alarm(f"one class has nearly all {of}: {counts[label]:,} of {total:,} are {label!r}")


def warn_of_flat_images(flat: int, accepted: int) -> None:
    if flat and flat >= _MOSTLY_FLAT * accepted:
        _alarm(
            f"{flat:,} of {accepted:,} images are flat, of one grey level. If they have more than "
            "8 bits or several bands, set image.range or image.bands"
        )


def warn_of_small_classes(over_images: float | None, over_classes: float | None) -> None:
    """Compare the accuracy with the mean class accuracy."""
    if over_images is None or over_classes is None:
        return
    if over_classes < over_images - _FAR_UNDER:
        log.warning(
            "mean class accuracy, %.1f%%, is far under accuracy, %.1f%%: small classes are being "
            "missed. Set classifier.class_weight=balanced, or bound misses with decision.max_miss",
            100 * over_classes,
            100 * over_images,
        )


def warn_of_strangers(share: float | None) -> None:
    if share:
        log.warning(
            "about %.0f%% of the index is like none of the classes, and such images get the "
            "decision unknown. For a far better model, run spark-bovw review --model, and give "
            'those images "None of these"',
            100 * share,
        )


def warn_of_shortfalls(shortfalls: Sequence[str]) -> None:
    for shortfall in shortfalls[:_SHOWN]:
        log.warning("%s", shortfall)
    if len(shortfalls) > _SHOWN:
        log.warning("and %d more; model.json has them all", len(shortfalls) - _SHOWN)


def _alarm(message: str) -> None:
    log.warning("CHECK THIS: %s", message)
