"""The table of predictions, the folder that holds it, and its ledger of format 1.

That ledger is `all.parquet`, and a table for each chunk that an unfinished job added. A row's
`source` there is SETTINGS:SIZE:TIME[:SELECTION]:PATH.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import Origin
from spark_bovw.archive.entries import IGNORED
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded, schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.common.records import to_json
from spark_bovw.common.types import Json
from spark_bovw.engine import Engine
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.index.census import census_of, commonest_first
from spark_bovw.index.verdicts import BOOKKEEPING
from spark_bovw.ledger import Ledger, NoState, PublicTable
from spark_bovw.ledger.segments import total
from spark_bovw.storage.location import FORMAT, SUCCESS, Location
from spark_bovw.storage.tables import files_of
from spark_bovw.train.runs import TEST_PREDICTIONS
from spark_bovw.train.scoring import RANKING

TABLE, LEDGER, SUMMARY = "predictions", "ledger", "summary.json"

SCORED = schema_of(BOOKKEEPING, RANKING, "model_id")
COLUMNS = [
    *("image_id", "location", "status", "reason", "label", "score", "model_id"),
    *("detail", "probability", "top_labels", "top_probabilities", "novelty", "decision", "labels"),
    "hash",
]
_OLD_TABLE = re.compile(r"(all|[0-9a-f]{16})\.parquet")
_NEW_FORMATS = r"\.(p[bgpn]m|jp2|j2k|hei[cf]|tiff?)$"  # Format 1 rejected some or all of these.
_SOURCE = re.compile(r"\w+:(\d+:[-\w]+):(?:([0-9a-f]{16}):)?(.*)", re.DOTALL)


def publish_table(engine: Engine, out: Location) -> Ledger:
    """Update the users' table, without writing `_SUCCESS`. Returns the ledger that it reflects."""
    while True:
        ledger = Ledger.open(out / LEDGER, NoState)
        parts = zip(ledger.segments, ledger.files(), strict=True)
        makers = {digest(each.digest, COLUMNS): partial(_public_rows, file) for each, file in parts}
        PublicTable(out / TABLE).update(engine, makers)
        # If not, this job may have undone some of a newer job's work, and must repeat.
        if ledger.is_latest():
            return ledger


def summary_of(ledger: Ledger) -> Json:
    labels = commonest_first(total(ledger.segments, "label"))
    decisions = commonest_first(total(ledger.segments, "decision"))
    return {
        "format": FORMAT,
        **to_json(census_of(ledger)),
        "labels": labels,
        "decisions": decisions,
    }


def _public_rows(segment: Location) -> pa.Table:
    rows = padded(segment.read_table(COLUMNS), SCORED)
    return rows.filter(pc.field("status") != IGNORED).select(COLUMNS)


def find_predictions(location: Location) -> Location:
    """The table in the folder of `predict`, `run` or `evaluate`; or that table itself."""
    for table in (location / TEST_PREDICTIONS, location):
        if table.name == TEST_PREDICTIONS and table.stat() and not (location / TABLE).stat():
            return table
    for folder in (location / TABLE, location):
        if (found := folder.stat()) and found.is_folder and files_of(folder):
            if not (folder / SUCCESS).stat():
                raise InputError(f"{folder} is unfinished; run spark-bovw predict again")
            return folder
    raise InputError(
        f"{location} holds no predictions; predict writes them, as does a run with test images"
    )


def old_tables(ledger: Ledger) -> list[Location]:
    names = (child.name for child in ledger.folder.children())
    return [ledger.folder / name for name in filter(_OLD_TABLE.fullmatch, names)]


def base_of(file: Location) -> str | None:
    """The folder that the image ids are relative to, where the first row shows it."""
    with suppress(DamagedFileError):
        for row in next(file.read_batches(["image_id", "location"]))[:1].to_pylist():
            if row["location"].endswith(ending := f"/{row['image_id']}"):
                return str(row["location"].removesuffix(ending))
    return None


def upgraded_rows(options: IngestOptions, file: Location) -> Iterator[pa.Table]:
    """Convert format 1's rows. Their limits become 0, so that oversized files are tried again."""

    def origin(row: dict[str, str]) -> Origin:
        match = _SOURCE.fullmatch(row["source"])
        assert match, row["source"]
        stamp, selection, path = match.groups("")
        location = row["location"].removesuffix(row["image_id"].removeprefix(path))
        return Origin.of(location, path, stamp, selection, options)

    is_readable_now = (pc.field("status") == "rejected") & pc.match_substring_regex(
        pc.field("image_id"), _NEW_FORMATS, ignore_case=True
    )
    with suppress(DamagedFileError):  # The images of a damaged file are scored again.
        for rows in filter(len, (each.filter(~is_readable_now) for each in file.read_batches())):
            origins = map(origin, rows.select(["image_id", "location", "source"]).to_pylist())
            versions, sources, _ = map(list, zip(*origins, strict=True))
            rows = with_columns(rows, version=versions, source=sources, max_pixels=0, max_bytes=0)
            yield padded(with_columns(rows, siblings=rows["rows_in_source"]), SCORED)
