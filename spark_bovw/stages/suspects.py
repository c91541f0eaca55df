"""suspects: the training images whose labels are likeliest to be wrong.

Test images are left out. Mending only those that a model disputes would flatter its accuracy.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.spreadsheet import as_csv
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Floats
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.suspects import leads
from spark_bovw.stages.splits import in_repeat
from spark_bovw.store.encodings import EncodingStore
from spark_bovw.store.inventory import SCHEMA, Inventory
from spark_bovw.store.runs import SUSPECT_COLUMNS
from spark_bovw.store.tables import first_rows, read_batches, with_columns

MOST = 10_000
SUSPECT = pa.schema(
    {**dict.fromkeys(("location", "label", "suggested"), pa.string()), "lead": pa.float64()}
)
_TRAINING = pa.schema(map(SCHEMA.field, ("location", "label", "hash", "chunk", "trains")))
_ORDER = [("lead", "ascending"), ("location", "ascending")]


def run(
    cluster: Cluster,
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
        found = _fitted_worst(cluster, images, store, predictor, len(wrong) / max(1, len(judged)))
    return as_csv(SUSPECT_COLUMNS, zip(*found.drop("lead").to_pydict().values(), strict=True), out)


def _located(images: Inventory, wrong: pa.Table) -> pa.Table:
    named = (
        batch.join(wrong, "image_id", join_type="inner", use_threads=False).select(SUSPECT.names)
        for batch in read_batches(images.table, ["image_id", "location"])
    )
    return first_rows(named, _ORDER, MOST)


def _fitted_worst(
    cluster: Cluster, images: Inventory, store: EncodingStore, predictor: Predictor, error: float
) -> pa.Table:
    """For the scalable solver, which holds few images out.

    As many are listed as its held-out `error` says would be given to another class.
    """
    training = cluster.keep(
        tables.read(cluster, images.table, _TRAINING).where(in_repeat("trains", 0))
    )
    task = partial(_scored, predictor, store)
    judged = tables.by_chunk(cluster, task, training, images.counts["chunks"], SUSPECT, per_core=2)
    count = min(round(error * images.training_count()), MOST)
    return tables.collect(judged.orderBy("lead", "location").limit(count), SUSPECT)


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
