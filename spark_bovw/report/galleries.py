"""Pages of thumbnails in groups, for similar, duplicates and topics. They have no script."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.report.templating import percent, render
from spark_bovw.report.thumbnails import thumbnailer, thumbnails
from spark_bovw.store.index import Index

GROUPS, PER_GROUP = 200, 6
_METHODS = {"kmeans": "k-means", "nmf": "NMF", "lda": "LDA"}


class Figure(NamedTuple):
    uri: str | None
    name: str
    caption: str = ""
    is_marked: bool = False


class Group(NamedTuple):
    heading: str
    figures: Sequence[Figure]
    share: float | None = None


def per_topic(topics: int) -> int:
    return 12 if topics <= 100 else 6


def similar_page(index: Index, name: str, image: bytes, found: pa.Table) -> bytes:
    example = Figure(thumbnailer(index.settings)(image), name, "the example", True)
    figures = _figures(found, index.settings, lambda row: f"{row['similarity']:.3f}")
    lead = "The most similar first. 1 is the same picture, and 0 is unrelated."
    return _page("Similar images", index, lead, [Group("", [example, *figures])])


def duplicates_page(indexes: Sequence[Index], rows: pa.Table, counts: Json) -> bytes:
    """With two indexes, the images to keep are the second one's."""

    def caption(row: Json) -> str:
        verdict = "keep" if row["keep"] else "exact copy" if row["exact"] else "near copy"
        return f"{verdict} · {row['size'] / 1000:,.0f} KB"

    kept = _figures(rows.filter(pc.field("keep")), indexes[-1].settings, caption)
    others = iter(_figures(rows.filter(~pc.field("keep")), indexes[0].settings, caption))
    runs = groupby(rows.to_pylist(), lambda row: (row["group"], row["members"]))
    groups = [
        Group(
            f"{members:,} images",
            [first._replace(is_marked=True), *(next(others) for _ in [*run][1:])],
        )
        for first, ((_, members), run) in zip(kept, runs, strict=True)
    ]
    lead = f"Spare copies: {counts['images'] - counts['groups']:,}, in {counts['groups']:,} groups."
    if len(indexes) > 1:
        lead += f" The images marked to keep are those of {indexes[1].folder.ledger().images}."
    if len(rows) < counts["images"]:
        lead += (
            f" These are the largest groups, with up to {PER_GROUP} images each; the table has all."
        )
    return _page(
        "Duplicate images", indexes[0], f"{lead} Nothing has been deleted.", groups, packed=True
    )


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
    return _page("Topics", index, lead, groups)


def _figures(rows: pa.Table, settings: Settings, caption: Callable[[Json], str]) -> list[Figure]:
    pictured = zip(thumbnails(rows, settings), rows.to_pylist(), strict=True)
    return [Figure(uri, row["image_id"], caption(row)) for uri, row in pictured]


def _page(
    title: str, index: Index, lead: str, groups: Sequence[Group], *, packed: bool = False
) -> bytes:
    source = index.folder.ledger().images
    return render(
        "gallery.html", title=title, source=source, lead=lead, groups=groups, packed=packed
    )
