"""What training will cost, and a refusal of what cannot fit."""

from spark_bovw.common import machine
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.index.estimate import FLOAT_RATE, Cost, gigabytes
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.classifiers.feature_matrix import LANES
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernels import SAMPLE_IMAGES

_KERNEL_RATE = 3e10  # multiply-adds a second
_USUAL_ROUNDS = 50
_FILLED = 0.5  # about the share of a photo's bins that are not empty
_LARGEST_MODEL = 2e9  # Every worker holds a copy.


def training_cost(settings: Settings, images: Inventory) -> Cost:
    """Estimate the cost, log the solver, and refuse one that the driver's memory cannot hold."""
    training = images.training_count()
    tests = images.test_count()
    repeats = len(images.repeats)
    options = settings.classifier
    solver = settings.solver_for(training)
    classes = len(images.classes)
    log.info("solver: %s, for %s training images", solver, f"{training:,}")
    compared = training if solver == "exact" else min(training, SAMPLE_IMAGES)
    images_compared = min(repeats * compared, training + tests)
    length = sum(settings.lengths.values())
    if solver == "exact":
        _check_memory(settings, training)
        pairs = images_compared**2 / 2
        seconds = (pairs + repeats * training * tests) * length / _KERNEL_RATE
        model = exact_svm.model_bytes(settings, options, training, classes)
    else:
        if options.scheme == "one_vs_one":
            log.warning("the scalable solver is one-vs-rest, so classifier.scheme does not apply")
        pairs = min(images_compared**2 / 2, 2 * repeats * settings.weights.needed)
        rounds = min(options.max_rounds, _USUAL_ROUNDS)
        per_pass = feature_count(settings) * _FILLED * 2 * max(classes, LANES) / FLOAT_RATE
        seconds = repeats * (training * rounds + tests) * per_pass
        model = 4 * classes * feature_count(settings)
    if model > _LARGEST_MODEL:
        raise InputError(
            f"a model of {classes:,} classes would take {gigabytes(model)}, and the limit is "
            f"{gigabytes(_LARGEST_MODEL)}; use shorter encodings, such as the default preset's"
        )
    encoding_bytes = 2 * images_compared * length
    kernel_bytes = 4 * len(settings.channels) * pairs
    return Cost(seconds, encoding_bytes + kernel_bytes + (repeats + 1) * model)


def _check_memory(settings: Settings, count: int) -> None:
    needed = exact_svm.memory_needed(count)
    if needed > machine.memory():
        remedy = settings.obstacle_to_scaling or "set classifier.solver=scalable"
        raise InputError(
            f"the exact solver needs {gigabytes(needed)} of memory for {count:,} training images, "
            f"and the driver has {gigabytes(machine.memory())}; {remedy}"
        )
