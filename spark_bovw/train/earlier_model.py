"""Comparing a run's model with the earlier run's, on the test images that neither trained on."""

from collections.abc import Sequence
from typing import NamedTuple

from spark_bovw.common.arrow import schema_of
from spark_bovw.engine import Table, read_table
from spark_bovw.learning.figures import Accuracies, Outcome, confusion_among
from spark_bovw.train.metrics import AgainstEarlier
from spark_bovw.train.models import load_model
from spark_bovw.train.runs import TEST_PREDICTIONS, Earlier
from spark_bovw.train.testing import score_tests
from spark_bovw.train.trainer import Training

_SPLITS = schema_of("image_id", "hash", "split")
_LABELS = schema_of("image_id", "label")


class _BothLabels(NamedTuple):
    """How many test images of one class got `was` from the earlier model, and `label` now."""

    true_label: str
    was: str
    label: str
    images: int


def against_earlier(
    tested: Table, training: Training, earlier: Earlier, model_id: str
) -> AgainstEarlier | None:
    """Return None if there are no such images.

    Also if the earlier model is the same one, is a tagger, or needs channels that the index lacks.
    """
    rival = load_model(earlier.model)
    store = training.index.store_for(rival.codebooks, rival.channels)
    if store is None or rival.is_tagger or rival.model_id == model_id:
        return None
    inventory = read_table(tested.engine, earlier.inventory, _SPLITS).cache()
    fair = tested.join(inventory.where("split = 'train'"), "hash", how="anti").cache()

    stored = _stored_labels(earlier, inventory)
    unscored = fair if stored is None else fair.join(stored, "hash", how="anti")
    then = score_tests(unscored, training.images, rival, store).select("image_id", was="label")
    if stored is not None:
        then = then.union(fair.join(stored, "hash"))

    both = fair.join(then, "image_id").group_by("true_label", "was", "label", images="count(*)")
    counts = [_BothLabels(**row._asdict()) for row in both.rows()]
    return _compared(rival.model_id, counts) if counts else None


def _stored_labels(earlier: Earlier, inventory: Table) -> Table | None:
    """The `hash` of each of the earlier run's test images, and the label that it `was` given."""
    file = earlier.run.stage_folder("evaluate") / TEST_PREDICTIONS
    if not file.stat():
        return None
    labels = read_table(inventory.engine, file, _LABELS)
    return labels.join(inventory, "image_id").group_by("hash", was="min(label)").cache()


def _compared(earlier_id: str, counts: Sequence[_BothLabels]) -> AgainstEarlier:
    classes = sorted({name for each in counts for name in (each.true_label, each.was, each.label)})
    before = [Outcome(each.true_label, each.was, None, each.images) for each in counts]
    after = [Outcome(each.true_label, each.label, None, each.images) for each in counts]
    changed = [each for each in counts if each.was != each.label]
    return AgainstEarlier(
        model_id=earlier_id,
        n_test=sum(each.images for each in counts),
        before=Accuracies.of(confusion_among(before, classes)),
        after=Accuracies.of(confusion_among(after, classes)),
        mended=sum(each.images for each in changed if each.label == each.true_label),
        broken=sum(each.images for each in changed if each.was == each.true_label),
    )
