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
