"""export: some predictions as a file. With its labels corrected, a CSV file is a label table."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.columns import EXPORTED, SEPARATOR
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.archive.parts.places import sources_of
from spark_bovw.common.arrow import first_rows, mask_of, padded, schema_of
from spark_bovw.common.console import printable
from spark_bovw.common.types import Mask
from spark_bovw.config.mistakes import suggestion
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.score_columns import RANKING
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.prepare import Preparation

_BATCH_ROWS = 8192
_OPTIONAL = schema_of("reason", "true_label", true_labels=list[str])
ENDINGS = (".csv", ".geojson", ".tif", ".tiff", ".html")


@dataclass(frozen=True, kw_only=True)
class RowFilter:
    labels: Sequence[str] = ()
    least_confident: int | None = None
    below: float | None = None
    decisions: Sequence[str] = ()
    sources: Sequence[str] = ()
    """The ids or the locations of some scenes or videos."""


@dataclass(frozen=True)
class ChosenRows:
    rows: pa.Table
    matching: int
    """How many rows pass the filters, before `least_confident` takes some of them."""
    total: int
    classes: Sequence[str]
    """All labels in the table, so that each has the same number and colour in every map."""


@dataclass(frozen=True)
class Exported:
    data: bytes
    rows: pa.Table
    total: int
    legend: Sequence[tuple[str, str]] = ()
    """What each value of a GeoTIFF stands for."""


def export_images(
    table: Location, wanted: RowFilter, file: Location, image: Preparation | None
) -> Exported:
    """Format the rows as the file's name asks. `image` is how the model read the pictures."""
    chosen = choose_rows(read_batches(table), wanted)
    ending = file.name.lower().rpartition(".")[2]
    if ending == "csv":
        return Exported(exported(chosen.rows, file.parent), chosen.rows, chosen.total)
    from spark_bovw.predict.maps import geojson, geotiff, page, sources

    found = sources.labelled_sources(chosen.rows)
    legend = []
    if ending == "html":
        data = page.as_page(found, chosen.classes, image.levels if image else Levels())
    elif ending == "geojson":
        found = sources.scenes_among(found)
        data = geojson.as_geojson(found, file.parent)
    else:
        found = [sources.one_scene(sources.scenes_among(found), "a GeoTIFF holds one")]
        data = geotiff.as_geotiff(found[0], chosen.classes)
        legend = [(f"  value {n}", printable(name)) for n, name in enumerate(chosen.classes, 1)]
    drawn = pa.array([part.image_id for source in found for part in source.parts])
    rows = chosen.rows.filter(pc.is_in(chosen.rows["image_id"], drawn))
    return Exported(data, rows, chosen.total, legend)


def export_sources(table: Location, wanted: RowFilter, file: Location) -> Exported:
    from spark_bovw.predict.maps.by_source import source_rows, sources_as_csv

    if wanted.least_confident or wanted.below is not None or wanted.decisions:
        raise InputError("--by source counts every part, so it takes only --label and --source")
    rows = source_rows(_of_sources(read_batches(table), wanted.sources))
    total = len(rows)
    if wanted.labels:
        rows = rows.filter(pc.field("label").isin(wanted.labels))
    return Exported(sources_as_csv(rows, file.parent), rows, total)


def _of_sources(predictions: Iterable[pa.Table], names: Sequence[str]) -> Iterator[pa.Table]:
    """Keep the rows of the named sources, or all rows if none is named."""
    if not names:
        yield from predictions
        return
    lacking = set(names)
    for rows in predictions:
        ids = sources_of(rows["image_id"])
        locations = sources_of(rows["location"])
        is_named = np.zeros(len(rows), bool)
        for name in names:
            is_it = pc.or_(pc.equal(ids, name), pc.equal(locations, str(Location.parse(name))))
            is_named |= is_it.to_numpy()
            if pc.any(is_it).as_py():
                lacking.discard(name)
        yield rows.filter(is_named)
    if lacking:
        raise InputError(f"no prediction has the source {min(lacking)}; --by source lists them")


def choose_rows(predictions: Iterable[pa.Table], wanted: RowFilter) -> ChosenRows:
    """Filter predictions. With no filter, every row stays, including those of rejected images."""
    labels = wanted.labels
    least_confident = wanted.least_confident
    decisions = wanted.decisions
    condition = pc.field("decision").isin(list(decisions)) if decisions else pc.scalar(True)
    order = [("image_id", "ascending")]
    if wanted.below is not None or least_confident is not None:
        condition &= pc.field("probability") < (math.inf if wanted.below is None else wanted.below)
        order.insert(0, ("probability", "ascending"))
    known: set[str] = set()
    total = 0
    matching = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal total
        for batch in predictions:
            rows = padded(batch, RANKING)
            if decisions:
                _require_decisions(rows)
            known.update(rows["label"].unique().drop_null().to_pylist())
            known.update(pc.list_flatten(rows["labels"]).unique().to_pylist())
            total += len(rows)
            yield rows

    def candidates() -> Iterator[pa.Table]:
        nonlocal matching
        for rows in _of_sources(counted(), wanted.sources):
            if labels:
                rows = rows.filter(_has_one(rows, labels))
            rows = rows.filter(condition)
            matching += len(rows)
            if min(matching, least_confident or matching) > MAX_ROWS:
                raise InputError(
                    f"that is more than the {MAX_ROWS:,} rows that a spreadsheet holds; "
                    "narrow it with --label, --below, --least-confident or --source"
                )
            yield rows

    chosen = first_rows(candidates(), order, least_confident or MAX_ROWS)
    unknown = [label for label in labels if label not in known]
    if unknown:
        hint = suggestion(unknown[0], sorted(known))
        raise InputError(f"no image has the label {unknown[0]!r}{hint}")
    return ChosenRows(chosen, matching, total, sorted(known))


def exported(rows: pa.Table, folder: Location) -> bytes:
    """Format rows as CSV, with `true_label` for test predictions and all tags in one cell."""
    header = ["path", "label", "probability", "runner_up", "reason", "decision", "novelty"]
    if "true_label" in rows.column_names:
        header.append("true_label")
    header.append(EXPORTED)
    if rows["labels"].null_count < len(rows):
        header.append(SEPARATOR)
    separator = _separator(rows)

    def lines() -> Iterator[Sequence[str | None]]:
        for batch in rows.to_batches(_BATCH_ROWS):
            cells = _cells(pa.Table.from_batches([batch]), separator)
            yield from zip(*(cells[name] for name in header), strict=True)

    return as_csv(header, lines(), folder)


def _cells(rows: pa.Table, separator: str) -> Mapping[str, Sequence[str | None]]:
    """The text of each column that the file may have."""
    rows = padded(rows, _OPTIONAL)

    def with_tags(label: str, tags: str) -> list[str | None]:
        """An image with no tag gets the separator alone, as an empty cell means no answer."""
        pairs = zip(rows[label].to_pylist(), rows[tags].to_pylist(), strict=True)
        return [one if many is None else separator.join(many) or separator for one, many in pairs]

    def rounded(name: str, digits: int) -> list[str | None]:
        values = rows[name].to_pylist()
        return [None if value is None else f"{value:.{digits}f}" for value in values]

    labels = with_tags("label", "labels")
    rankings = rows["top_labels"].to_pylist()
    return {
        "path": rows["location"].to_pylist(),
        "label": labels,
        "probability": rounded("probability", 3),
        "runner_up": [top[1] if top and len(top) > 1 else None for top in rankings],
        "reason": rows["reason"].to_pylist(),
        "decision": rows["decision"].to_pylist(),
        "novelty": rounded("novelty", 7),  # Flaws' novelties are all just under 1.
        "true_label": with_tags("true_label", "true_labels"),
        EXPORTED: labels,
        SEPARATOR: [separator] * len(rows),
    }


def _require_decisions(rows: pa.Table) -> None:
    if rows["decision"].null_count > rows["label"].null_count:
        raise InputError(
            "these rows have no decision, as a model of an earlier release wrote them; train again"
        )


def _has_one(rows: pa.Table, labels: Sequence[str]) -> Mask:
    is_named = pc.is_in(rows["label"], pa.array(labels)).to_numpy()
    mask: Mask = mask_of(rows["labels"], labels).any(axis=1) | (
        is_named & rows["labels"].is_null().to_numpy()
    )
    return mask


def _separator(rows: pa.Table) -> str:
    """Choose a separator that occurs in no tag."""
    tags = "".join(pc.list_flatten(rows["labels"]).unique().to_pylist())
    return next((mark for mark in ";|/&" if mark not in tags), "~|~")
