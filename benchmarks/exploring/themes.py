"""How well topics follow Scene-15's classes, and what a classifier makes of their shares."""

import numpy as np
from sklearn.decomposition import NMF
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.exploring.indexes import PAGE, PRESETS, classes_of, scenes, training_rows
from benchmarks.support.tables import Row, publish
from spark_bovw.common.types import Floats
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.topics.models import Parts
from spark_bovw.queries.topics.shares import STARTS, Documents

_FEW = 15
_MANY = 60


def _shares(method: str, fitted_on: Floats, rows: Floats, count: int) -> Floats:
    return STARTS[method](fitted_on, count, 0).shares(rows)[0]


def _against_scikit_learn(counts: Floats) -> str:
    ours = Parts.start(counts, _FEW, 0)
    theirs = NMF(_FEW, max_iter=1000, random_state=0)
    error = np.linalg.norm(counts - ours.amounts(counts) @ ours.parts)
    return f"{error / theirs.fit(counts).reconstruction_err_ - 1:+.2%}"


def _row(preset: str, method: str) -> Row:
    index, sample = scenes(preset)
    rows = Documents.of(index, method)(sample)
    labels = classes_of(sample.images)
    first = _shares(method, rows, rows, _FEW).argmax(axis=1)
    train = training_rows(labels, 0)
    features = np.sqrt(_shares(method, rows[train], rows, _MANY))
    classifier = LogisticRegression(C=30, max_iter=1000).fit(features[train], labels[train])
    truth, found = (np.delete(each, train) for each in (labels, classifier.predict(features)))
    return (
        f"`{preset}`, `{method}`",
        f"{normalized_mutual_info_score(labels, first):.2f}",
        f"{100 * mean_class_accuracy(truth, found):.1f}",
        _against_scikit_learn(rows) if method == "nmf" else "",
    )


def topics() -> None:
    rows = [_row(preset, method) for preset in PRESETS for method in STARTS]
    header = ["", f"NMI, {_FEW} topics", f"Accuracy, {_MANY} topics", "Error over scikit-learn's"]
    publish(PAGE, "topics", header, rows, timed=False)
