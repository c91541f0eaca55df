"""The table that a command ends with, on standard output."""

from collections.abc import Sequence

import typer


def show(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows) + 3
    for name, value in rows:
        typer.echo(typer.style(name.ljust(width), bold=True) + value)
