"""suspects: the training images whose labels are likeliest to be wrong.

Test images are left out. Mending only those that a model disputes would flatter its accuracy.
"""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.types import Floats
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.metrics import leads
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train.kernel_sample import Training
from spark_bovw.train.runs import SUSPECT_COLUMNS

MOST = 10_000
SUSPECT = schema_of("location", "label", "suggested", lead=float)


def run(training: Training, predictor: Predictor, held_out: HeldOut, out: Location) -> bytes:
    """Return the suspects as the bytes of a CSV file, to be stored in `out`."""
    images, index, sample, settings = training
    rows = images.rows_in("trains").select("image_id", "location", "label", *POINTER.names)
    judged = _judged(sample.table.take(held_out.rows), held_out.margins, images.classes)
    wrong = judged.filter(pc.field("lead") < 0).select(["image_id", "suggested", "lead"])
    if settings.solver_for(images.training_count()) == "exact":
        found, count = rows.join(rows.engine.table(wrong), "image_id"), MOST
    else:  # The scalable solver holds few images out, so their error rate sets the count.
        found = images.by_chunk(partial(_scored, predictor, index.store), rows, SUSPECT)
        count = min(round(len(wrong) / max(1, len(judged)) * images.training_count()), MOST)
    worst = found.top(count, "lead", "location").rows() if len(wrong) else []
    return as_csv(SUSPECT_COLUMNS, ((r.location, r.label, r.suggested) for r in worst), out)


def _scored(predictor: Predictor, store: EncodingStore, chunks: Batches) -> Batches:
    for chunk in chunks:
        margins = predictor.classifier.margins(store.read(chunk, predictor.channels))
        yield _judged(chunk, margins, predictor.classes)


def _judged(rows: pa.Table, margins: Floats, classes: Sequence[str]) -> pa.Table:
    names = pa.array(classes)
    lead, rival = leads(margins, pc.index_in(rows["label"], names).to_numpy())
    return with_columns(rows, suggested=names.take(rival), lead=lead)
