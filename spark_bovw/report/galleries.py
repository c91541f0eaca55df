"""Pages of thumbnails in groups, for similar, duplicates and topics. They have no script."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.index.folder import Index
from spark_bovw.report import percent, render
from spark_bovw.report.figures import thumbnailer, thumbnails

_METHODS = {"kmeans": "k-means", "nmf": "NMF", "lda": "LDA"}


class Figure(NamedTuple):
    uri: str | None
    name: str
    caption: str = ""
    style: str = ""
    """A class of the page's style sheet."""
    notes: Sequence[str] = ()


class Group(NamedTuple):
    heading: str
    figures: Sequence[Figure]
    share: float | None = None


def per_topic(topics: int) -> int:
    return 12 if topics <= 100 else 6


def similar_page(index: Index, examples: Mapping[str, bytes], found: pa.Table) -> bytes:
    """`examples` has each one's bytes by its name."""
    small = thumbnailer(index.settings)
    given = [Figure(small(data), name, "an example", "marked") for name, data in examples.items()]
    figures = _figures(found, index.settings, lambda row: f"{row['similarity']:.3f}")
    lead = "The most similar first. 1 is the same picture, and 0 is unrelated."
    return gallery_page("Similar images", index, lead, [Group("", [*given, *figures])])


def topics_page(index: Index, method: str, rows: pa.Table, sizes: Sequence[int]) -> bytes:
    shown: list[list[Figure]] = [[] for _ in sizes]
    figures = _figures(rows, index.settings, lambda _: "")
    for topic, figure in zip(rows["topic"].to_pylist(), figures, strict=True):
        shown[topic].append(figure)
    groups = [
        Group(
            f"Topic {n} · {sizes[n]:,} images · {percent(sizes[n] / sum(sizes))}",
            shown[n],
            sizes[n] / max(sizes),
        )
        for n in sorted(range(len(sizes)), key=lambda n: -sizes[n])
    ]
    lead = f"By {_METHODS[method]}, the largest first, each with its most typical images."
    return gallery_page("Topics", index, lead, groups)


def _figures(rows: pa.Table, settings: Settings, caption: Callable[[Json], str]) -> list[Figure]:
    pictured = zip(thumbnails(rows, settings), rows.to_pylist(), strict=True)
    return [Figure(uri, row["image_id"], caption(row)) for uri, row in pictured]


def gallery_page(
    title: str, index: Index, lead: str, groups: Sequence[Group], *, packed: bool = False
) -> bytes:
    source = index.ledger.images
    return render(
        "gallery.html", title=title, source=source, lead=lead, groups=groups, packed=packed
    )
