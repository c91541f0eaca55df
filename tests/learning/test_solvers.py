from functools import partial

import numpy as np
import pytest
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from spark_bovw.learning.classifiers import exact_svm, scalable_svm
from spark_bovw.learning.classifiers.calibration import fit_sharpness, probabilities
from spark_bovw.learning.classifiers.classifier import ClassifierOptions
from spark_bovw.learning.classifiers.feature_matrix import feature_matrix
from spark_bovw.learning.classifiers.hinge import TrainingBatch
from spark_bovw.learning.classifiers.targets import as_mask, class_count
from spark_bovw.learning.encoding import select
from spark_bovw.learning.figures import PerClass, class_figures
from spark_bovw.learning.kernels.intersection import Intersection
from spark_bovw.learning.kernels.products import Linear
from spark_bovw.learning.metrics import confusion_of
from spark_bovw.learning.packing import pack, unpack
from tests.support.partitions import LocalPartitions

KERNELS = {"a": Intersection(), "b": Linear()}
WEIGHTS = {"a": 0.7, "b": 0.3}


def problem(labels, noise=2.0, length=40):
    """Encodings for training, and as many again for testing."""
    random = np.random.default_rng(0)
    sides = ({}, {})
    for name, kernel in KERNELS.items():
        centres = random.random((labels.max() + 1, length)) ** 2
        for side in sides:
            values = centres[labels] + noise * random.random((len(labels), length))
            side[name] = pack(values / np.linalg.norm(values, kernel.norm, axis=1, keepdims=True))
    return sides


def fused(rows, columns):
    parts = (
        WEIGHTS[n] * k.block(k.prepare(rows[n]), k.prepare(columns[n])) for n, k in KERNELS.items()
    )
    return sum(parts).astype(float)


def exact(encodings, labels, **options):
    folds = np.arange(len(labels)) * 7 // 5 % 3
    options = ClassifierOptions(**options)
    solution = exact_svm.solve(fused(encodings, encodings), labels, folds, options, calibrate=True)
    batches = [select(encodings, rows) for rows in np.array_split(np.arange(len(labels)), 3)]
    return exact_svm.assemble(solution, KERNELS, WEIGHTS, batches)


def scalable(*arguments, **options):
    classifier, _ = scalable_with_progress(*arguments, **options)
    return classifier


def scalable_with_progress(encodings, labels, weights=WEIGHTS, **options):
    parts = np.array_split(np.arange(len(labels)), 3)
    space = scalable_svm.FeatureSpace.fit(KERNELS, weights, select(encodings, slice(200)))
    batches = [
        TrainingBatch(
            features={
                name: feature_matrix(each, encodings[name][rows])
                for name, each in space.maps.items()
            },
            targets=labels[rows],
            held_out=rows % 7 == 0,
            rows=np.where(rows % 7 == 0, rows, -1),
        )
        for rows in parts
    ]
    sizes = as_mask(labels, class_count(labels)).sum(axis=0)
    options = ClassifierOptions(**options)
    classifier, _, progress = scalable_svm.train(
        LocalPartitions(batches), space, sizes, options, len(labels)
    )
    return classifier, progress


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("scheme", ["one_vs_one", "one_vs_rest"])
def test_the_exact_classifier_predicts_what_scikit_learn_does(scheme, classes):
    labels = np.arange(150) % classes
    training, test = problem(labels, noise=3)
    theirs = SVC(C=10, kernel="precomputed", break_ties=False)
    theirs = OneVsRestClassifier(theirs) if scheme == "one_vs_rest" else theirs
    expected = theirs.fit(fused(training, training), labels).predict(fused(test, training))
    found = exact(training, labels, scheme=scheme).margins(test).argmax(axis=1)
    least_agreement = 0.96 if scheme == "one_vs_one" else 1  # Ties of votes differ.
    assert np.mean(found == expected) >= least_agreement
    assert 0.5 < np.mean(found == labels) < 1


def test_the_scalable_solver_finds_liblinears_optimum():
    labels = np.arange(300) % 3
    training, test = problem(labels)
    theirs = LinearSVC(C=10, intercept_scaling=10, tol=1e-6, dual=False).fit(
        unpack(training["b"]), labels
    )
    ours = scalable(training, labels, {"a": 0, "b": 1}, max_rounds=60)
    expected = theirs.decision_function(unpack(test["b"]))
    assert ours.margins(test) == pytest.approx(expected, abs=0.1, rel=0.05)


def test_the_scalable_solver_matches_the_exact_one_and_keeps_no_images():
    labels = np.arange(900) % 6
    training, test = problem(labels)
    big = scalable(training, labels)
    small = scalable(select(training, slice(300)), labels[:300])
    scalable_accuracy = np.mean(big.margins(test).argmax(axis=1) == labels)
    exact_accuracy = np.mean(exact(training, labels).margins(test).argmax(axis=1) == labels)
    assert scalable_accuracy > exact_accuracy - 0.01
    assert not big.support
    assert [p.shape for p in big.planes.values()] == [p.shape for p in small.planes.values()]


def test_the_scalable_solver_lowers_c_for_a_large_set_unless_it_is_stated():
    labels = np.arange(2000) % 3
    training, _ = problem(labels)
    assert scalable(training, labels).c == 5
    assert scalable(training, labels, c=10).c == 10
    assert scalable(select(training, slice(300)), labels[:300]).c == 10


def test_classes_trained_in_groups_match_those_trained_together(monkeypatch):
    labels = np.arange(200) % 5
    training, test = problem(labels)
    together = scalable(training, labels).margins(test)
    monkeypatch.setattr(scalable_svm, "GROUP_VALUES", 450)
    assert scalable(training, labels).margins(test) == pytest.approx(together, abs=0.1)


@pytest.mark.parametrize("solver", [exact, scalable])
def test_c_is_chosen_on_held_out_training_images(solver):
    labels = np.minimum(np.arange(400) % 8, 2)
    assert solver(problem(labels)[0], labels, c=[1e-4, 10]).c == 10


@pytest.mark.parametrize("solver", [exact, scalable])
def test_balanced_weights_find_the_rare_class(solver):
    labels = (np.arange(600) % 20 == 1).astype(int)
    training, test = problem(labels, noise=4)

    def rare_recall(class_weight):
        classifier = solver(training, labels, c=1, class_weight=class_weight)
        return classifier.margins(test)[labels == 1].argmax(axis=1).mean()

    assert rare_recall("balanced") > rare_recall("none") + 0.3


@pytest.mark.parametrize("solver", [exact, scalable])
def test_probabilities_are_calibrated_on_new_images(solver):
    labels = np.arange(1200) % 4
    training, test = problem(labels, noise=3.5)
    classifier = solver(training, labels)
    shares = probabilities(classifier.margins(test), classifier.sharpness)
    assert shares.max(axis=1).mean() == pytest.approx(
        np.mean(shares.argmax(axis=1) == labels), abs=0.06
    )


def test_calibration_recovers_a_known_sharpness():
    random = np.random.default_rng(0)
    margins = random.normal(size=(50_000, 4))
    labels = (2.5 * margins + random.gumbel(size=margins.shape)).argmax(axis=1)
    assert fit_sharpness(margins, labels) == pytest.approx(2.5, rel=0.08)


def test_both_kinds_of_accuracy_by_hand():
    truth = np.array([0, 0, 0, 1])
    summary = class_figures(
        ["a", "b"], [confusion_of(truth, each, 2) for each in (0 * truth, truth)]
    )
    assert summary.accuracy == 0.875
    assert summary.mean_class_accuracy == 0.75
    assert summary.mean_class_accuracy_std == pytest.approx(0.5 / 2**0.5)
    assert summary.confusion_matrix == [[6, 0], [1, 1]]
    assert summary.per_class["b"] == PerClass(precision=1, recall=0.5, f1=2 / 3, support=2)


@pytest.mark.parametrize("rounds", [4, 5])
def test_the_last_rounds_learn_from_the_held_out_images(rounds):
    labels = np.arange(210) % 3
    training, test = problem(labels)
    relabelled = np.where(np.arange(210) % 7 == 0, (labels + 1) % 3, labels)  # Only those held out.
    first, progress = scalable_with_progress(training, labels, max_rounds=rounds)
    second = scalable(training, relabelled, max_rounds=rounds)
    assert np.abs(first.margins(test) - second.margins(test)).max() > 0.01
    assert progress.rounds == rounds
    assert not progress.has_converged
    _, longer = scalable_with_progress(training, labels, max_rounds=300)
    assert longer.has_converged


@pytest.mark.parametrize("sizes", [[40, 40, 40], [300, 12, 6], [10] * 20])
def test_the_intervals_hold_the_true_accuracy_19_times_in_20(sizes):
    random = np.random.default_rng(0)
    sizes = np.array(sizes)
    recalls = np.linspace(0.9, 0.6, len(sizes))
    hits = {"accuracy": 0, "mean_class_accuracy": 0}
    truths = {"accuracy": recalls @ sizes / sizes.sum(), "mean_class_accuracy": recalls.mean()}
    for right in random.binomial(sizes, recalls, (2000, len(sizes))):
        found = class_figures(
            [str(n) for n in range(len(sizes))],
            [np.diag(right) + np.roll(np.diag(sizes - right), 1, axis=1)],
        )
        for name, truth in truths.items():
            low, high = getattr(found, f"{name}_interval")
            if low <= truth <= high:
                hits[name] += 1
    for count in hits.values():
        assert count / 2000 == pytest.approx(0.955, abs=0.025)


@pytest.mark.parametrize("solver", [exact, scalable, partial(exact, scheme="one_vs_one")])
def test_balanced_trades_the_large_class_for_small_ones_where_all_can_be_fitted(solver):
    labels = np.repeat([0, 1, 2], [700, 70, 70])
    training, test = problem(labels, noise=7, length=300)

    def recalls(weight):
        found = solver(training, labels, class_weight=weight, c=1000).margins(test).argmax(axis=1)
        return np.bincount(labels, found == labels) / np.bincount(labels)

    plain = recalls("none")
    balanced = recalls("balanced")
    assert balanced[0] < plain[0]
    assert balanced[1:].mean() > plain[1:].mean() + 0.15
    assert balanced.mean() > plain.mean() + 0.05


@pytest.mark.parametrize("solver", [exact, scalable])
def test_tags_are_learned_also_beside_one_that_no_image_has(solver):
    tags = np.random.default_rng(0).random((400, 4)) < [0.5, 0.3, 0.2, 0]
    training, test = problem(tags @ [1, 2, 4, 0], noise=1)
    assert np.mean((solver(training, tags).margins(test) > 0) == tags) > 0.97


@pytest.mark.parametrize("scheme", ["one_vs_rest", "one_vs_one"])
def test_held_out_margins_with_their_gains_foresee_those_of_new_images(scheme):
    labels = np.repeat(np.arange(20), 30)
    training, new = problem(labels, noise=3.0, length=100)
    folds = np.arange(len(labels)) % 3
    options = ClassifierOptions(scheme=scheme, c=100)
    solution = exact_svm.solve(fused(training, training), labels, folds, options, calibrate=True)
    wanted = solution.dual.margins(fused(new, training)).max(axis=1).mean()
    shortfall = wanted - solution.held_out.margins.max(axis=1).mean()
    assert shortfall > 0.02
    assert solution.held_out.gains.mean() == pytest.approx(shortfall, rel=0.4)
