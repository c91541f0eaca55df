"""A job's outcome in a few named lines, which a command prints and a notebook shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from spark_bovw.common.console import counted, in_bytes, printable
from spark_bovw.index.folder import IMAGES, VECTORS
from spark_bovw.storage.location import Location

if TYPE_CHECKING:
    from spark_bovw.index.job import IndexSummary
    from spark_bovw.predict.table import PredictionSummary, PredictionTable
    from spark_bovw.queries.audit.table import AuditSummary
    from spark_bovw.queries.duplicates.table import DuplicatesSummary
    from spark_bovw.queries.select.summary import SelectionSummary
    from spark_bovw.queries.topics.table import TopicsSummary
    from spark_bovw.tables.table import AnyTable

Overview = Sequence[tuple[str, str]]


def of_index(summary: "IndexSummary", out: Location) -> Overview:
    return [
        ("images", str(summary.census.images)),
        *_counts(described=summary.described, taught=summary.taught, dropped=summary.dropped),
        ("table", str(out / IMAGES)),
        ("vectors", str(out / VECTORS)),
    ]


def of_predictions(summary: "PredictionSummary", table: "PredictionTable") -> Overview:
    lines = [
        ("images", str(summary.census.images)),
        *_counts(scored=summary.scored, dropped=summary.dropped),
        ("model", summary.model_id),
    ]
    if summary.decisions:
        lines.append(("decisions", counted(summary.decisions)))
    if summary.batch and summary.batch.is_judged:
        lines.append(("drift", f"{summary.batch.verdict}; see {table.page}"))
        lines += [("", finding) for finding in summary.batch.drift.findings]
    return [*lines, ("predictions", str(table.folder)), ("counts", str(table.summary_file))]


def of_audit(summary: "AuditSummary") -> Overview:
    flags = counted({flag: count for flag, count in summary.flags.items() if count})
    return [*_counts(images=summary.images, flagged=summary.flagged), ("flags", flags or "none")]


def of_duplicates(summary: "DuplicatesSummary") -> Overview:
    return [
        ("groups", f"{summary.groups:,}"),
        ("spare copies", f"{summary.spare:,}, of {in_bytes(summary.spare_bytes)}"),
        ("variants, kept", f"{summary.images - summary.groups - summary.spare:,}"),
    ]


def of_topics(summary: "TopicsSummary") -> Overview:
    sizes = summary.sizes
    lines = [("topics", f"{len(sizes)}, of {min(sizes):,} to {max(sizes):,} images")]
    for topic, name in enumerate(summary.names):
        lines.append((f"  {topic}", f"{sizes[topic]:,}: {printable(name or '')}"))
    return lines


def of_selection(summary: "SelectionSummary", out: Location) -> Overview:
    counts = _counts(
        matching=summary.matching,
        images=summary.images,
        shards=summary.shards,
        written=summary.written,
    )
    return [*counts, ("labels", counted(summary.labels)), ("at", str(out))]


def of_files(table: "AnyTable") -> Overview:
    """The table, the spreadsheet and the page of a query, as far as it wrote them."""
    files = {"table": table.folder, "spreadsheet": table.spreadsheet, "page": table.page}
    return [(title, str(file)) for title, file in files.items() if file.stat()]


def _counts(**counts: int | None) -> Overview:
    return [(name, f"{count:,}") for name, count in counts.items() if count is not None]
