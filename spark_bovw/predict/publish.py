"""The checks before publishing, which compare a candidate with floors and the current model."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.mistakes import suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.learning.predictor import Predictor
from spark_bovw.predict.evaluate import evaluate_model
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model, published_history


class Gate(NamedTuple):
    floor: float
    max_drop: float
    class_floors: Mapping[str | None, float]
    """The lowest recall allowed for each class. The key None gives the default for all classes."""


def parse_floors(floors: Iterable[str]) -> dict[str | None, float]:
    found: dict[str | None, float] = {}
    for floor in floors:
        name, equals, share = floor.rpartition("=")
        if not re.fullmatch(r"0?\.\d+|0\.?|1(\.0*)?", share.strip()):
            raise InputError(
                f"--class-floor takes CLASS=SHARE or SHARE, from 0 to 1, not {floor!r}"
            )
        found[name if equals else None] = float(share)
    return found


def require_good_enough(
    candidate: Location,
    published: Location,
    holdout: Location,
    gate: Gate,
    settings: Settings,
    engine: Engine,
) -> None:
    """Score the candidate and the published model on the holdout, and raise if the gate fails."""

    def score(name: str, model: Predictor) -> tuple[float, Json]:
        metrics = evaluate_model(model, holdout, None, settings, engine)
        mean = float(
            metrics["mean_average_precision" if model.is_tagger else "mean_class_accuracy"]
        )
        log.info("%s: %.4f on %d images", name, mean, metrics["n_test"])
        return mean, metrics["per_class"]

    model = load_model(candidate)
    for name in sorted({name for name in gate.class_floors if name is not None} - {*model.classes}):
        raise InputError(f"the candidate has no class {name!r}{suggestion(name, model.classes)}")
    new, per_class = score("candidate", model)
    if new < gate.floor:
        raise InputError(
            f"not published: the candidate's {new:.4f} is under the floor of {gate.floor}"
        )
    if faults := list(_under_floors(per_class, gate.class_floors)):
        raise InputError(f"not published: {'; '.join(faults[:10])}")
    if published_history(published):
        current = score("current", load_model(published))[0]
        if new < current - gate.max_drop:
            raise InputError(
                f"not published: the candidate's {new:.4f} is more than {gate.max_drop} under the "
                f"current model's {current:.4f}"
            )


def _under_floors(per_class: Json, floors: Mapping[str | None, float]) -> Iterator[str]:
    for name, figures in per_class.items():
        floor, recall = floors.get(name, floors.get(None, 0)), figures["recall"]
        if floor and recall is None:
            yield f"{name!r} has a floor, but no image in the holdout"
        elif floor and recall < floor:
            yield f"the recall of {name!r}, {recall:.4f}, is under its floor of {floor}"
