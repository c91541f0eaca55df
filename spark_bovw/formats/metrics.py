"""`metrics.json` as earlier releases wrote it."""

import numpy as np

from spark_bovw.common.records import to_json
from spark_bovw.common.types import Json
from spark_bovw.learning.figures import Accuracies

_LATER_COUNTS = ("flat", "masks", "videos", "raw_twins", "more_frames", "described")


def upgraded_metrics(stored: Json) -> Json:
    """Add what a run's `metrics.json` has today."""
    values = {"engine": None, "strangers": None, "label_changes": None, "earlier": None} | stored
    values |= {key: stored.get(key) or 0 for key in _LATER_COUNTS}
    if stored["format"] == 1:
        values = _intervals(stored) | values
    if decisions := stored.get("decisions"):
        values["decisions"] = {"accepted_as": {}} | decisions
    return values


def _intervals(stored: Json) -> Json:
    repeats = len(stored["repeats"])
    if not repeats:
        return {"accuracy_interval": None, "mean_class_accuracy_interval": None}
    return to_json(Accuracies.of(np.array(stored["confusion_matrix"]), repeats))
