"""The tables that commands end with, on standard output."""

from collections.abc import Mapping, Sequence
from typing import Any

import typer

from spark_bovw.store.census import image_counts

Row = tuple[str, str]


def show(rows: Sequence[Row]) -> None:
    width = max(len(name) for name, _ in rows) + 3
    for name, value in rows:
        typer.echo(typer.style(name.ljust(width), bold=True) + value)


def image_rows(counts: Mapping[str, Any]) -> list[Row]:
    return [("images", image_counts(counts))]


def accuracy_rows(metrics: Mapping[str, Any]) -> list[Row]:
    rows = []
    for key in ("accuracy", "mean_class_accuracy") if metrics["n_test"] else ():
        text, spread = f"{100 * metrics[key]:.2f}%", metrics[f"{key}_std"]
        if spread is not None:
            text += f" +- {100 * spread:.2f} over {len(metrics['repeats'])} splits"
        rows.append((key.replace("_", " "), text))
    return [*rows, ("test images", f"{metrics['n_test']:,}")]


def run_rows(metrics: Mapping[str, Any]) -> list[Row]:
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in metrics["weights"].items())
    return [
        *accuracy_rows(metrics),
        ("classes", f"{len(metrics['classes']):,}"),
        ("training images", f"{metrics['n_train']:,}"),
        ("weights", weights),
    ]


def time_rows(manifests: Mapping[str, Any], ran: Sequence[str]) -> list[Row]:
    return [
        (name, f"{manifest['seconds']:.1f} s" if name in ran else "skipped")
        for name, manifest in manifests.items()
    ]
