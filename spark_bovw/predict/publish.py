"""The checks before publishing, which compare a candidate with floors and the current model."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from spark_bovw.archive.listing import Archive
from spark_bovw.common.console import log
from spark_bovw.config.mistakes import suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.learning.decisions.bounds import lost_bounds
from spark_bovw.learning.figures import Figures, PerClass
from spark_bovw.learning.predictor import Predictor
from spark_bovw.predict.evaluate import ScoredArchive, require_unseen, score
from spark_bovw.storage.location import Location
from spark_bovw.train.lineage import PassedGate


@dataclass(frozen=True)
class Gate:
    floor: float
    """The lowest mean class accuracy allowed; for a tagger, mean average precision."""
    max_drop: float
    """How far that may fall below the current model's."""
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


def require_rule_kept(candidate: Predictor, current: Predictor) -> None:
    """Raise if the candidate accepts images under a weaker rule than the current model's.

    A bound may be raised, though not dropped, by `decide` on the current model itself.
    """
    lost = lost_bounds(current.bounds(), candidate.bounds())
    if not lost:
        return
    is_dropped = any(bound.now is None for bound in lost)
    if not is_dropped and _differ_only_in_rule(candidate, current):
        return
    raise InputError(
        "not published: the candidate has a weaker decision rule than the current model: "
        f"{'; '.join(map(str, lost[:5]))}. Give it the rule with spark-bovw decide, or add "
        "--weaker-rule to publish it as it is"
    )


def _differ_only_in_rule(candidate: Predictor, current: Predictor) -> bool:
    assert candidate.rule
    options = candidate.rule.options
    is_alike = type(candidate) is type(current) and candidate.classes == current.classes
    return is_alike and current.under(options).model_id == candidate.model_id


def require_good_enough(
    candidate: Predictor,
    current: Predictor | None,
    holdout: Location,
    gate: Gate,
    settings: Settings,
    engine: Engine,
) -> PassedGate:
    """Score the candidate and the published model on the holdout, and raise if the gate fails."""
    unknown = sorted(gate.class_floors.keys() - {None, *candidate.classes}, key=str)
    if unknown:
        hint = suggestion(str(unknown[0]), candidate.classes)
        raise InputError(f"the candidate has no class {unknown[0]!r}{hint}")
    scoring = partial(score, archive=Archive.at(holdout), settings=settings, engine=engine)

    def check() -> PassedGate:
        with engine.stage("evaluate"):
            scored = scoring(candidate)
            require_unseen(scored)
            figures = _require_floors(scored, gate)
            earlier = _require_no_drop(scored, scoring(current), gate) if current else None
        return PassedGate(
            holdout=str(holdout),
            floor=gate.floor,
            max_drop=gate.max_drop,
            class_floor=gate.class_floors.get(None),
            class_floors={name: each for name, each in gate.class_floors.items() if name},
            images=figures.n_test,
            candidate=figures.merit,
            current=earlier,
        )

    return engine.run(check, None)


def _require_floors(candidate: ScoredArchive, gate: Gate) -> Figures:
    figures = candidate.figures(candidate.unseen)
    merit = figures.merit
    log.info("candidate: %.4f on %d images", merit, figures.n_test)
    if merit < gate.floor:
        raise InputError(
            f"not published: the candidate's {merit:.4f} is under the floor of {gate.floor}"
        )
    if faults := list(_under_floors(figures.per_class, gate.class_floors)):
        raise InputError(f"not published: {'; '.join(faults[:10])}")
    return figures


def _require_no_drop(candidate: ScoredArchive, current: ScoredArchive, gate: Gate) -> float | None:
    """Compare the two on the images that neither trained on, and return the current's figure."""
    for_candidate = candidate.unseen.join(current.unseen, "image_id", how="semi").cache()
    for_current = current.unseen.join(candidate.unseen, "image_id", how="semi").cache()
    count = for_current.count()
    if not count:
        cause = (
            f"one model or the other trained on every labelled image of {current.images}, so the "
            "candidate cannot be compared with the current model"
        )
        if not gate.floor:
            raise InputError(f"not published: {cause}. Give other images, or a --floor to meet")
        log.warning("%s, and only the floors were checked", cause)
        return None
    new = candidate.figures(for_candidate).merit
    old = current.figures(for_current).merit
    log.info("current: %.4f on %d images, on which the candidate has %.4f", old, count, new)
    if new < old - gate.max_drop:
        raise InputError(
            f"not published: the candidate's {new:.4f} is more than {gate.max_drop} under the "
            f"current model's {old:.4f}"
        )
    return old


def _under_floors(
    per_class: Mapping[str, PerClass], floors: Mapping[str | None, float]
) -> Iterator[str]:
    for name, figures in per_class.items():
        floor = floors.get(name, floors.get(None, 0))
        recall = figures.recall
        if not floor:
            continue
        if recall is None:
            yield f"{name!r} has a floor, but no image in the holdout"
        elif recall < floor:
            yield f"the recall of {name!r}, {recall:.4f}, is under its floor of {floor}"
