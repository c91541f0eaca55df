"""Results as Markdown tables, which replace the docs' own between two markers, if it has those."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from llvmlite.binding import get_host_cpu_name

from benchmarks.support.data import ROOT

Row = Sequence[object]


def publish(page: str, name: str, header: Row, rows: Iterable[Row], *, timed: bool = True) -> None:
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    if timed:
        table += f"\nTimed on a machine with {os.cpu_count()} `{get_host_cpu_name()}` cores.\n"
    print(f"\n{table}", flush=True)
    file = ROOT / "docs" / page
    before, marker, rest = file.read_text("utf-8").partition(f"<!-- {name} -->\n")
    if marker:
        file.write_text(before + marker + table + rest[rest.index("<!-- end -->") :], "utf-8")


def percent(shares: Sequence[float]) -> str:
    """The mean and the deviation over splits."""
    values = 100 * np.asarray(shares)
    return f"{values.mean():.2f} ± {values.std(ddof=1):.2f}"


def change(before: float, after: float) -> str:
    return f"{before:,.0f} to {after:,.0f} ({after / before:.2f})"
