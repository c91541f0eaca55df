"""Results as Markdown tables, which replace the docs' own between two markers."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.support.data import ROOT

Row = Sequence[object]


def publish(page: str, name: str, header: Row, rows: Iterable[Row]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{table}", flush=True)
    file = ROOT / "docs" / page
    before, _, after = re.split(
        rf"(?s)(?<=<!-- {name} -->\n)(.*?)(?=<!-- end -->)", file.read_text("utf-8")
    )
    file.write_text(before + table + after, "utf-8")


def percent(shares: Sequence[float]) -> str:
    """The mean and the deviation over splits."""
    values = 100 * np.asarray(shares)
    return f"{values.mean():.2f} ± {values.std(ddof=1):.2f}"
