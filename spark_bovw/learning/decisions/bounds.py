"""The bounds that a model's rule promises, and which of them another model's rule gives up."""

from collections.abc import Mapping
from typing import NamedTuple

from spark_bovw.learning.decisions.rule import USUAL_FALSE_ALARMS, USUAL_NOVELTY
from spark_bovw.learning.predictor import Predictor


class Bound(NamedTuple):
    share: float
    """The lower it is, the fewer wrong labels are accepted."""
    is_stated: bool = True
    only_as: str | None = None
    """For a bound on misses: the normal class, if only images that pass as that one count."""
    may_be_lowered: bool = True
    """A share of false alarms may not, as the model then misses more flaws."""


class Lost(NamedTuple):
    name: str
    before: float
    now: float | None
    """None if the other model does not state this bound at all."""

    def __str__(self) -> str:
        return f"{self.name} is {self.before:g} there, and {self.now or 'not set'} here"


def bounds_of(model: Predictor) -> dict[str, Bound]:
    """The model's bounds, by the names that a message gives them."""
    if model.rule is None:
        return {}
    options = model.rule.options
    bounds = {
        f"decision.max_miss for {name!r}": Bound(share, only_as=options.normal)
        for name, share in options.misses(model.classes).items()
    }
    if options.max_error:
        bounds["decision.max_error"] = Bound(options.max_error)
    if model.finds_flaws:
        share, is_stated = options.false_alarms or USUAL_FALSE_ALARMS, bool(options.false_alarms)
        bounds["decision.false_alarms"] = Bound(share, is_stated, may_be_lowered=False)
    is_usual = options.max_novelty == USUAL_NOVELTY
    bounds["decision.max_novelty"] = Bound(options.max_novelty, is_stated=not is_usual)
    return bounds


def lost_bounds(before: Mapping[str, Bound], now: Mapping[str, Bound]) -> list[Lost]:
    """The stated bounds of `before` that `now` drops or weakens."""
    lost = []
    for name, old in before.items():
        if not old.is_stated:
            continue
        new = now.get(name)
        if new is None or new.only_as not in (None, old.only_as):
            lost.append(Lost(name, old.share, None))
        elif new.share > old.share or (new.share < old.share and not old.may_be_lowered):
            lost.append(Lost(name, old.share, new.share if new.is_stated else None))
    return lost
