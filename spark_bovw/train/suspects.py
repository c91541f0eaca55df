"""suspects: the training images whose labels are likeliest to be wrong.

Test images are left out. Mending only those that a model disputes would flatter its accuracy.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.arrow import first_rows, with_columns
from spark_bovw.common.types import Floats
from spark_bovw.engine.files import by_chunk
from spark_bovw.engine.table import Table
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.learning.metrics import leads
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.runs import SUSPECT_COLUMNS
from spark_bovw.train.splits import in_repeat

MOST = 10_000
SUSPECT = pa.schema(
    {**dict.fromkeys(("location", "label", "suggested"), pa.string()), "lead": pa.float64()}
)
_ORDER = [("lead", "ascending"), ("location", "ascending")]


def run(
    inventory: Table,
    images: Inventory,
    store: EncodingStore,
    predictor: Predictor,
    held_out: pa.Table,
    margins: Floats,
    solver: str,
    out: Location,
) -> bytes:
    """The CSV file for `out`. `held_out` has the `image_id` and `label` for each row of margins."""
    judged = _judged(held_out.select(["image_id", "label"]), margins, images.classes)
    wrong = judged.filter(pc.field("lead") < 0)
    if solver == "exact":
        found = _located(images, wrong)
    else:
        found = _fitted_worst(inventory, images, store, predictor, len(wrong) / max(1, len(judged)))
    return as_csv(SUSPECT_COLUMNS, zip(*found.drop("lead").to_pydict().values(), strict=True), out)


def _located(images: Inventory, wrong: pa.Table) -> pa.Table:
    named = (
        batch.join(wrong, "image_id", join_type="inner", use_threads=False).select(SUSPECT.names)
        for batch in read_batches(images.table, ["image_id", "location"])
    )
    return first_rows(named, _ORDER, MOST)


def _fitted_worst(
    inventory: Table, images: Inventory, store: EncodingStore, predictor: Predictor, error: float
) -> pa.Table:
    """For the scalable solver, which holds few images out.

    As many are listed as its held-out `error` says would be given to another class.
    """
    training = inventory.where(in_repeat("trains", 0)).select("location", "label", *POINTER.names)
    task = partial(_scored, predictor, store)
    judged = by_chunk(task, training, images.counts["chunks"], SUSPECT, per_core=2)
    count = min(round(error * images.training_count()), MOST)
    return judged.top(count, "lead", "location").collect(SUSPECT)


def _scored(
    predictor: Predictor, store: EncodingStore, chunks: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    for chunk in chunks:
        margins = predictor.classifier.margins(store.read(chunk, predictor.channels))
        yield _judged(chunk, margins, predictor.classes)


def _judged(rows: pa.Table, margins: Floats, classes: Sequence[str]) -> pa.Table:
    names = pa.array(classes)
    lead, rival = leads(margins, pc.index_in(rows["label"], names).to_numpy())
    return with_columns(rows, suggested=names.take(rival), lead=lead)
