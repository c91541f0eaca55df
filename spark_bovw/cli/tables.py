"""The tables that commands end with, on standard output."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import typer

from spark_bovw.common.console import counted, printable

Row = tuple[str, str]


def show(rows: Sequence[Row]) -> None:
    width = max(len(name) for name, _ in rows) + 3
    for name, value in rows:
        typer.echo(typer.style(name.ljust(width), bold=True) + value)


def image_rows(counts: Mapping[str, Any]) -> list[Row]:
    return [("images", counted(counts["images"]))]


def count_rows(counts: Mapping[str, Any], *names: str) -> list[Row]:
    return [(name, f"{counts[name]:,}") for name in names]


def accuracy_rows(metrics: Mapping[str, Any]) -> list[Row]:
    titles = {"accuracy": "accuracy", "mean_class_accuracy": "mean class accuracy"}
    if "mean_average_precision" in metrics:
        titles = {"mean_average_precision": "mean average precision", "accuracy": "every tag right"}
    if flaws := metrics.get("flaws"):
        rows = [*_flaw_rows(flaws)]
    elif metrics["n_test"]:
        rows = [(title, _accuracy(metrics, key)) for key, title in titles.items()]
    else:
        rows = []
    rows.append(("test images", f"{metrics['n_test']:,}"))
    if near_copies := metrics.get("near_copies"):
        rows.append(_near_copy_row(near_copies, titles))
    if seen := metrics.get("seen_in_training"):
        rows.append(("seen in training", f"{seen:,}, left out"))
    if not flaws and (decided := metrics.get("decisions")):
        counts = counted({key: decided[key] for key in ("accept", "review", "unknown")})
        rows.append(("decisions", f"{counts}; {decided['wrong']:,} accepted wrongly"))
    return rows


def _near_copy_row(near_copies: Mapping[str, Any], titles: Mapping[str, str]) -> Row:
    """The figures that are not the headline ones."""
    side = "with" if near_copies["are_left_out"] else "without"
    figures = near_copies[side]
    shares = [f"{title} {figures[key]:.2%}" for key, title in titles.items() if figures["n_test"]]
    return f"{side} near copies", ", ".join([*shares, f"{figures['n_test']:,} test images"])


def _flaw_rows(flaws: Mapping[str, Any]) -> Iterator[Row]:
    if flaws["auroc"] is not None:
        yield "area under ROC curve", f"{flaws['auroc']:.3f}"
    if flaws["false_alarms"] is not None:
        yield "false alarms", f"{flaws['false_alarms']:.1%}"
    for name, each in flaws["defects"].items():
        yield f"caught of {printable(name)}", f"{each['caught']:.1%} of {each['support']:,}"


def recall_rows(metrics: Mapping[str, Any]) -> list[Row]:
    return [
        (f"recall of {printable(name)}", f"{each['recall']:.2%} of {each['support']:,}")
        for name, each in metrics["per_class"].items()
        if each["support"]
    ]


def run_rows(metrics: Mapping[str, Any]) -> list[Row]:
    if "flaws" in metrics:
        trained = "good training images", f"{metrics['n_train']:,}"
        return [*accuracy_rows(metrics), trained, *count_rows(metrics, "described")]
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in metrics["weights"].items())
    return [
        *accuracy_rows(metrics),
        ("classes", f"{len(metrics['classes']):,}"),
        ("training images", f"{metrics['n_train']:,}"),
        ("weights", weights),
        *count_rows(metrics, "described"),
        *(_earlier_rows(metrics["earlier"]) if metrics["earlier"] else ()),
    ]


def _earlier_rows(earlier: Mapping[str, Any]) -> list[Row]:
    changes = f"{earlier['mended']:,} mended, {earlier['broken']:,} broken"
    return [
        (
            "earlier model",
            f"{earlier['model_id']}, on {earlier['n_test']:,} test images that neither trained on",
        ),
        ("  its accuracy", _accuracy(earlier["before"], "accuracy")),
        ("  this model's", f"{_accuracy(earlier['after'], 'accuracy')}; {changes}"),
    ]


def _accuracy(figures: Mapping[str, Any], key: str) -> str:
    text = f"{figures[key]:.2%}"
    if (spread := figures.get(f"{key}_std")) is not None:
        text += f" +- {100 * spread:.2f} over {len(figures['repeats'])} splits"
    if interval := figures.get(f"{key}_interval"):
        text += f" (95% interval {100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
    return text
