"""The gate before publishing: a candidate against a floor, and against the current model."""

from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.console import log
from spark_bovw.common.storage import Location
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.store.models import load_model, published_history
from spark_bovw.workflows.evaluate import evaluate_model


def require_good_enough(
    candidate: Location,
    published: Location,
    holdout: Location,
    floor: float,
    max_drop: float,
    settings: Settings,
    cluster: Cluster,
) -> None:
    """Both models are scored now, on the same holdout, by mean class accuracy."""

    def score(name: str, model: Location) -> float:
        metrics = evaluate_model(load_model(model), holdout, None, settings, cluster)
        log.info("%s: %.4f on %d images", name, metrics["mean_class_accuracy"], metrics["n_test"])
        return float(metrics["mean_class_accuracy"])

    new = score("candidate", candidate)
    if new < floor:
        raise InputError(f"not published: the candidate's {new:.4f} is under the floor of {floor}")
    if published_history(published) and new < (current := score("current", published)) - max_drop:
        raise InputError(
            f"not published: the candidate's {new:.4f} is more than {max_drop} under the "
            f"current model's {current:.4f}"
        )
