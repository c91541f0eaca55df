"""The images that are most like some examples or phrases."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.api.arguments import Place, output_file
from spark_bovw.api.overviews import Overview
from spark_bovw.api.previews import Gallery, preview_html
from spark_bovw.api.results import PartReader, Summary, Tabular, held_parts
from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.archive.locating import find_image, read_image
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.console import printable
from spark_bovw.common.uris import without_secrets
from spark_bovw.config.settings import Settings
from spark_bovw.index.folder import Snapshot
from spark_bovw.queries.similar import nearest_to_any
from spark_bovw.report.galleries import SOURCES, similar_page
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import write_named
from spark_bovw.train.opening import query_latest

_COLUMNS = schema_of("image_id", "location", similarity=pa.float32(), example=str, seen=bool)


@dataclass(frozen=True, repr=False)
class Matches(Tabular):
    """The best matches first. `example` names the image or the phrase that a row matched."""

    rows: pa.Table
    settings: Settings
    overview: Overview

    @property
    def summary(self) -> Summary:
        return {"images": len(self.rows)}

    def __repr__(self) -> str:
        return f"<Matches: {len(self.rows)} images>"

    def _parts(self) -> Sequence[PartReader]:
        return held_parts(self.rows)

    def _repr_html_(self) -> str:
        gallery = Gallery(rows=self.rows, settings=self.settings, captions=["similarity", "seen"])
        return preview_html("Similar images", [], gallery)


def find_matches(
    index: Location,
    images: Sequence[str],
    phrases: Sequence[str],
    top: int,
    out: Place | None,
    *,
    overwrite: bool,
) -> Matches:
    inputs = [find_image(image)[0] for image in images]

    def search(snapshot: Snapshot) -> Matches:
        file = None
        if out is not None:
            file = output_file(out, (".csv", ".html"), *inputs, *snapshot.folder.own_folders)
        examples = {without_secrets(image): read_image(image) for image in images}
        found = nearest_to_any(snapshot, examples, phrases, top)
        rows = padded(found, _COLUMNS).select(_COLUMNS.names)
        if file:
            if file.name.lower().endswith(".html"):
                data = similar_page(index, snapshot, examples, phrases, found)
            else:
                data = _as_csv(rows, file.parent, len(images), len(phrases))
            write_named(file, data, overwrite=overwrite)
        overview = [("file", str(file))] if file else _listed(rows, len(phrases))
        return Matches(rows, snapshot.settings, overview)

    return query_latest(index, search)


def _listed(rows: pa.Table, phrases: int) -> Overview:
    lines = []
    for row in rows.to_pylist():
        name = printable(row["image_id"])
        if phrases > 1:
            name += f"  ({printable(row['example'])})"
        lines.append((f"{row['similarity']:.4f} {SOURCES[row['seen']]}".strip(), name))
    return lines


def _as_csv(rows: pa.Table, folder: Location, images: int, phrases: int) -> bytes:
    columns = {
        "path": rows["location"].to_pylist(),
        "image_id": rows["image_id"].to_pylist(),
        "similarity": [f"{value:.4f}" for value in rows["similarity"].to_pylist()],
    }
    if images + phrases > 1:
        columns["example"] = rows["example"].to_pylist()
    if phrases:
        columns["seen"] = rows["seen"].cast(pa.string()).to_pylist()
    return as_csv(list(columns), zip(*columns.values(), strict=True), folder)
