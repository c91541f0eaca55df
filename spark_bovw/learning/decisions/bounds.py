"""The bounds that a model's rule promises, and which of them another model's rule gives up."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spark_bovw.learning.decisions.rule import USUAL_NOVELTY, DecisionOptions


class Bound(NamedTuple):
    share: float
    """The lower it is, the fewer wrong labels are accepted."""
    is_stated: bool = True
    only_as: str | None = None
    """For a bound on misses: the normal class, if only images that pass as that one count."""
    may_be_lowered: bool = True
    """A share of false alarms may not, as the model then misses more flaws."""


class LostBound(NamedTuple):
    name: str
    before: float
    now: float | None
    """None if the other model does not state this bound at all."""

    def __str__(self) -> str:
        return f"{self.name} is {self.before:g} there, and {self.now or 'not set'} here"


def bounds_of(options: DecisionOptions, classes: Sequence[str]) -> dict[str, Bound]:
    """A rule's bounds, by the names that a message gives them."""
    bounds = {
        f"decision.max_miss for {name!r}": Bound(share, only_as=options.normal)
        for name, share in options.misses(classes).items()
    }
    if options.max_error:
        bounds["decision.max_error"] = Bound(options.max_error)
    is_usual = options.max_novelty == USUAL_NOVELTY
    bounds["decision.max_novelty"] = Bound(options.max_novelty, is_stated=not is_usual)
    return bounds


def lost_bounds(before: Mapping[str, Bound], now: Mapping[str, Bound]) -> list[LostBound]:
    """The stated bounds of `before` that `now` drops or weakens."""
    lost = []
    for name, old in before.items():
        if not old.is_stated:
            continue
        new = now.get(name)
        if new is None or new.only_as not in (None, old.only_as):
            lost.append(LostBound(name, old.share, None))
        elif new.share > old.share or (new.share < old.share and not old.may_be_lowered):
            lost.append(LostBound(name, old.share, new.share if new.is_stated else None))
    return lost
