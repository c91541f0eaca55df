"""The page of topics, the largest first, each with its most typical images."""

import pyarrow as pa

from spark_bovw.index.folder import Snapshot
from spark_bovw.queries.topics.table import TopicsSummary, TopicsTable
from spark_bovw.report import percent
from spark_bovw.report.galleries import Figure, Group, Part, gallery_page
from spark_bovw.report.steps import Step, command, selecting
from spark_bovw.report.thumbnails import thumbnails
from spark_bovw.storage.location import Location

_METHODS = {"kmeans": "k-means", "nmf": "NMF", "lda": "LDA"}
_AT_FIRST = 6  # images of a topic that are shown before it is expanded


def shown_per_topic(topics: int) -> int:
    if topics > 125:
        return _AT_FIRST
    return max(2 * _AT_FIRST, min(60, 1500 // topics))


def topics_page(
    index: Snapshot, location: Location, table: Location, typical: pa.Table, summary: TopicsSummary
) -> bytes:
    """Render the page for the `index` that was opened from `location`."""
    sizes = summary.sizes
    figures: list[list[Figure]] = [[] for _ in sizes]
    for uri, row in zip(thumbnails(typical, index.settings), typical.to_pylist(), strict=True):
        figures[row["topic"]].append(Figure(uri, row["image_id"]))
    groups = []
    for topic in sorted(range(len(sizes)), key=lambda topic: -sizes[topic]):
        steps = _steps(location, table, topic)
        first = Part(figures[topic][:_AT_FIRST])
        title = "See more, label or select"
        more = Part(figures[topic][_AT_FIRST:], title, is_folded=True, steps=steps)
        groups.append(Group(_heading(topic, summary), [first, more], sizes[topic] / max(sizes)))
    lead = f"By {_METHODS[summary.method]}, the largest first, each with its most typical images."
    review = command("review", index=location, count=45, out="first.html")
    start = Step("Choose your classes, and label a few images from all over the archive.", review)
    return gallery_page(TopicsTable.page_title, index, lead, groups, [start])


def _heading(topic: int, summary: TopicsSummary) -> str:
    heading = f"Topic {topic}"
    if summary.names and summary.names[topic]:
        heading += f" · {summary.names[topic]}"
    size = summary.sizes[topic]
    return f"{heading} · {size:,} images · {percent(size / sum(summary.sizes))}"


def _steps(location: Location, table: Location, topic: int) -> list[Step]:
    where = f"topic = {topic}"
    review = command("review", index=location, with_=table, where=where, out=f"topic-{topic}.html")
    return [
        Step("See more of this topic, and label it.", review),
        *selecting("all of its images", f"topic-{topic}", location, table, where),
    ]
