"""Reading back which images a selection holds."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.errors import InputError
from spark_bovw.queries.select.receipts import receipts_in
from spark_bovw.storage.location import Location


def selected_parts(out: Location) -> list[Callable[[], Iterator[pa.Table]]]:
    """Functions that read the parts of a manifest, or of a data set's list of images."""
    found = out.stat()
    if found is None:
        raise InputError(f"{out} is gone; run select again")
    if found.is_folder:
        return [partial(_copied_images, receipt) for receipt in receipts_in(out)]
    return [partial(_listed_images, out)]


def _copied_images(receipt: Location) -> Iterator[pa.Table]:
    rows = receipt.read_table(["image_id", "location", "hash", "path"])
    yield rows.filter(pc.field("image_id").is_valid())


def _listed_images(manifest: Location) -> Iterator[pa.Table]:
    """The manifest's own columns, and each image's `location`."""
    header, *lines = csv.reader(io.StringIO(manifest.read().decode("utf-8-sig"), newline=""))
    columns = {
        name: [from_cell(line[number]) or None for line in lines]
        for number, name in enumerate(header)
    }
    rows = pa.table(columns, schema=schema_of(*header))
    locations = [str(manifest.parent / path) for path in rows["path"].to_pylist()]
    yield with_columns(rows, location=pa.array(locations, pa.string()))
