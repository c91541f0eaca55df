"""The training images whose labels are likeliest to be wrong.

Test images are left out. Correcting only those that a model disputes would flatter its accuracy.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Floats
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.metrics import leads
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train.runs import SUSPECT_COLUMNS, SUSPECTS
from spark_bovw.train.trainer import Training

MOST_SUSPECTS = 10_000
_JUDGED = schema_of("location", "label", "suggested", lead=float)


class Suspect(NamedTuple):
    location: str
    label: str
    suggested: str


def write_suspects(suspects: Iterable[Suspect], folder: Location, out: Location) -> str:
    """Write the CSV file, with paths for its later place in `out`. Return its hash."""
    data = as_csv(SUSPECT_COLUMNS, suspects, out)
    (folder / SUSPECTS).write(data)
    return content_hash(data)


def find_suspects(training: Training, predictor: Predictor, held_out: HeldOut) -> list[Suspect]:
    """The images whose class an SVM put furthest behind another."""
    images = training.images
    judged = _judged(training.sample.table.take(held_out.rows), held_out.margins, images.classes)
    wrong = judged.filter(pc.field("lead") < 0).select(["image_id", "suggested", "lead"])
    if not len(wrong):
        return []
    rows = images.rows_in("trains").select("image_id", "location", "label", *POINTER.names)
    if training.settings.solver_for(images.training_count()) == "exact":
        found = rows.join(rows.engine.table(wrong), "image_id")
        count = MOST_SUSPECTS
    else:  # The scalable solver holds few images out, so their error rate sets the count.
        found = images.by_chunk(partial(_scored, predictor, training.index.store), rows, _JUDGED)
        count = min(round(len(wrong) / len(judged) * images.training_count()), MOST_SUSPECTS)
    worst = found.top(count, "lead", "location").rows()
    return [Suspect(row.location, row.label, row.suggested) for row in worst]


def _scored(predictor: Predictor, store: EncodingStore, chunks: Batches) -> Batches:
    for chunk in chunks:
        margins = predictor.classifier.margins(store.read(chunk, predictor.channels))
        yield _judged(chunk, margins, predictor.classes)


def _judged(rows: pa.Table, margins: Floats, classes: Sequence[str]) -> pa.Table:
    names = pa.array(classes)
    lead, rival = leads(margins, pc.index_in(rows["label"], names).to_numpy())
    return with_columns(rows, suggested=names.take(rival), lead=lead)
