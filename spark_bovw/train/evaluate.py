"""evaluate: score each repeat's test images; and for those that it never saw, an earlier model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Integers, Json
from spark_bovw.engine import Stages, Table, read_table, write_table
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.learning.metrics import accuracies, confusion_of, decision_figures, summarise
from spark_bovw.learning.partitions import Sums
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.tags import summarise_tags
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.train import compare
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernel_sample import Training
from spark_bovw.train.models import load_model
from spark_bovw.train.runs import METRICS, TEST_PREDICTIONS, Earlier, model_folder
from spark_bovw.train.scoring import TESTED, from_encodings
from spark_bovw.train.tags import sums_of

_UNTIDY = ("images", "reasons", "flat", "unlabelled", "duplicates", "label_changes")
_SCORED = schema_of(TESTED, POINTER)
_SPLITS = schema_of("image_id", "hash", "split")


def run(training: Training, stages: Stages, earlier: Earlier | None, folder: Location) -> Json:
    """Write `metrics.json` and the test predictions."""
    images, manifests, against = training.images, stages.manifests, None
    tally = Tally(images.classes, images.untrained, images.has_tags)
    for repeat in images.repeats if images.test_count() else ():
        with stages.engine.scope():
            predictor = load_model(model_folder(stages.folder("train"), repeat))
            tests = images.rows_in("tests", repeat)
            tests = tests.with_columns(true_label="label", true_labels="labels")
            tally.add(tested := _scored(tests, images, predictor, training.stored.store))
            if repeat == 0:
                write_table(tested, images.test_count(), folder / TEST_PREDICTIONS, TESTED)
            if repeat == 0 and earlier and not images.has_tags:
                against = _against(tested, training, earlier, predictor.model_id)
    saved, weights = manifests["train"]["repeats"][0], manifests["weights"]["repeats"][0]["weights"]
    is_as_encoded_before = earlier and earlier.run.manifests["encode"] == manifests["encode"]
    metrics = {"format": FORMAT, "engine": stages.engine.name, "model_id": saved["model_id"]}
    metrics |= {"n_train": images.training_count(), "n_test": images.test_count()}
    metrics |= {"weights": weights, "solver": manifests["train"]["solver"], "c": saved["c"]}
    metrics["strangers"] = manifests["train"].get("strangers")
    metrics["described"] = 0 if is_as_encoded_before else manifests["encode"]["described"]
    metrics |= {key: images.counts.get(key) for key in _UNTIDY}
    (folder / METRICS).write_json(metrics | tally.figures() | {"earlier": against})
    return {"comparison": compare.run(training, weights, saved["c"], earlier, folder)}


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
            counts = tested.group_by("true_label", "label", "decision", count="count(*)")
            self.outcomes.append(counts.rows())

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


def _scored(tests: Table, images: Inventory, predictor: Predictor, store: EncodingStore) -> Table:
    task = partial(from_encodings, predictor, 1, store)
    tests = tests.select("image_id", "location", "true_label", "true_labels", *POINTER.names)
    return images.by_chunk(task, tests, _SCORED).cache()


def _against(tested: Table, training: Training, earlier: Earlier, model_id: str) -> Json | None:
    """None where the models are one, the index lacks its channels, or no image is fair."""
    rival = load_model(earlier.model)
    store = training.stored.store_for(rival.codebooks, rival.channels)
    if store is None or rival.is_tagger or rival.model_id == model_id:
        return None
    inventory = read_table(tested.engine, earlier.inventory, _SPLITS).cache()
    fair = tested.join(inventory.where("split = 'train'"), "hash", how="anti").cache()
    unscored, known = fair, []
    for stage in (each for each in earlier.stages("evaluate") if (each / TEST_PREDICTIONS).stat()):
        then = read_table(tested.engine, stage / TEST_PREDICTIONS, schema_of("image_id", "label"))
        then = then.join(inventory, "image_id").group_by("hash", was="min(label)").cache()
        unscored, known = fair.join(then, "hash", how="anti"), [fair.join(then, "hash")]
    scored = _scored(unscored, training.images, rival, store).select("image_id", was="label")
    then = scored.union(*known)
    outcomes = fair.join(then, "image_id").group_by("true_label", "was", "label", n="count(*)")
    found = outcomes.rows()
    if not found:
        return None
    classes = sorted({name for row in found for name in row[:3]})

    def figures(column: int) -> Json:
        summary = accuracies([confusion([(row[0], row[column], row[3]) for row in found], classes)])
        return {k: value for k, value in summary.items() if value is not None and k != "repeats"}

    return {
        "model_id": rival.model_id,
        "n_test": sum(row[3] for row in found),
        "before": figures(1),
        "after": figures(2),
        "mended": sum(n for truth, was, now, n in found if was != truth == now),
        "broken": sum(n for truth, was, now, n in found if was == truth != now),
    }
