"""The tables that commands end with, on standard output."""

from collections.abc import Mapping, Sequence
from typing import Any

import typer

from spark_bovw.common.console import counted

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
    rows = []
    for key in ("accuracy", "mean_class_accuracy") if metrics["n_test"] else ():
        rows.append((key.replace("_", " "), _accuracy(metrics, key)))
    return [*rows, ("test images", f"{metrics['n_test']:,}")]


def run_rows(metrics: Mapping[str, Any]) -> list[Row]:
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
    text, (low, high) = f"{figures[key]:.2%}", figures[f"{key}_interval"]
    if (spread := figures.get(f"{key}_std")) is not None:
        text += f" +- {100 * spread:.2f} over {len(figures['repeats'])} splits"
    return f"{text} (95% interval {100 * low:.1f} to {100 * high:.1f})"


def time_rows(manifests: Mapping[str, Any], ran: Sequence[str]) -> list[Row]:
    return [
        (name, f"{manifest['seconds']:.1f} s" if name in ran else "skipped")
        for name, manifest in manifests.items()
    ]
