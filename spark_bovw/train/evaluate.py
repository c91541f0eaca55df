"""evaluate: score each repeat's test images; and for those that it never saw, an earlier model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from spark_bovw.common.types import Integers, Json
from spark_bovw.engine.files import by_chunk, read_table, write_table
from spark_bovw.engine.table import Table
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import Index
from spark_bovw.learning.metrics import accuracies, confusion_of, decision_figures, summarise
from spark_bovw.learning.partitions import Sums
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.tags import summarise_tags
from spark_bovw.storage.location import Location
from spark_bovw.train.inventory import SCHEMA, Inventory
from spark_bovw.train.models import load_model
from spark_bovw.train.runs import Earlier
from spark_bovw.train.scoring import TESTED, from_encodings
from spark_bovw.train.splits import in_repeat
from spark_bovw.train.tags import sums_of

_SCORED = pa.unify_schemas([TESTED, POINTER])
_SPLITS = pa.schema(map(SCHEMA.field, ("hash", "split")))


def run(
    images: Inventory,
    rows: Table,
    index: Index,
    models: Sequence[Location],
    earlier: Earlier | None,
    table: Location,
) -> Json:
    """The figures for `metrics.json`. `rows` is the cached inventory."""
    tally, against = Tally(images.classes, images.untrained, images.has_tags), None
    for repeat in images.repeats if images.test_count() else ():
        with rows.engine.scope():
            predictor = load_model(models[repeat])
            tests = rows.where(in_repeat("tests", repeat)).with_columns(
                true_label="label", true_labels="labels"
            )
            tested = _scored(tests, images, predictor, index.store)
            tally.add(tested)
            if repeat == 0:
                write_table(tested, images.test_count(), table, TESTED)
            if repeat == 0 and earlier and not images.has_tags:
                against = _against(tested, images, index, earlier, predictor.model_id)
    return tally.figures() | {"earlier": against}


@dataclass
class Tally:
    """The outcomes of each repeat's test images."""

    classes: Sequence[str]
    untrained: Sequence[str]
    are_tags: bool
    outcomes: list[list[Any]] = field(default_factory=list)
    sums: list[Sums] = field(default_factory=list)

    def add(self, tested: Table) -> None:
        if self.are_tags:
            self.sums.append(sums_of(tested, self.classes))
        else:
            self.outcomes.append(
                tested.group_by("true_label", "label", "decision", count="count(*)").rows()
            )

    def figures(self) -> Json:
        if self.are_tags:
            return summarise_tags(self.classes, self.sums)
        classes = [*self.classes, *self.untrained]
        decided = decision_figures(chain.from_iterable(self.outcomes))
        confusions = [confusion(each, classes) for each in self.outcomes]
        return summarise(classes, confusions) | {"decisions": decided}


def confusion(counts: Sequence[Sequence[str | int]], classes: Sequence[str]) -> Integers:
    """From rows that start with a true label and a predicted one, and end with their count."""
    numbers: dict[object, int] = {name: number for number, name in enumerate(classes)}
    truth, predicted = (np.array([numbers[row[n]] for row in counts]) for n in (0, 1))
    return confusion_of(truth, predicted, len(classes), np.array([row[-1] for row in counts]))


def _scored(
    tests: Table,
    images: Inventory,
    predictor: Predictor,
    store: EncodingStore,
) -> Table:
    task = partial(from_encodings, predictor, 1, store)
    tests = tests.select("image_id", "location", "true_label", "true_labels", *POINTER.names)
    return by_chunk(task, tests, images.counts["chunks"], _SCORED, per_core=2).cache()


def _against(
    tested: Table,
    images: Inventory,
    index: Index,
    earlier: Earlier,
    model_id: str,
) -> Json | None:
    """None where the models are one, the index lacks its channels, or no image is fair."""
    rival = load_model(earlier.model)
    store = index.store_for(rival.codebooks, rival.channels)
    if store is None or rival.is_tagger or rival.model_id == model_id:
        return None
    trained = read_table(tested.engine, earlier.inventory, _SPLITS).where("split = 'train'")
    fair = tested.join(trained, "hash", how="anti").cache()
    then = _scored(fair, images, rival, store).select("image_id", was="label")
    found = (
        fair.join(then, "image_id").group_by("true_label", "was", "label", count="count(*)").rows()
    )
    if not found:
        return None
    classes = sorted({name for row in found for name in row[:3]})

    def figures(column: int) -> Json:
        summary = accuracies([confusion([(row[0], row[column], row[3]) for row in found], classes)])
        return {
            key: value for key, value in summary.items() if value is not None and key != "repeats"
        }

    return {
        "model_id": rival.model_id,
        "n_test": sum(row[3] for row in found),
        "before": figures(1),
        "after": figures(2),
        "mended": sum(n for truth, was, now, n in found if was != truth == now),
        "broken": sum(n for truth, was, now, n in found if was == truth != now),
    }
