"""A decision rule's settings, and the thresholds that satisfy it on held-out images.

Misses are bounded by class-conditional conformal prediction: an image is reviewed if another class
is as close to the first as that class's own images have often been.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from spark_bovw.common.options import Options
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.errors import InputError

ACCEPT = "accept"
REVIEW = "review"
UNKNOWN = "unknown"
OTHER = "other"  # the label of an image that is in none of the wanted classes
USUAL_NOVELTY = 0.99
NEVER = -1.0  # a threshold on a gap between margins that sends no image to review
_ALWAYS = 1e30  # one that sends every image
_SHOWN = 5  # classes in a message

Share = Annotated[float, Field(gt=0, lt=1)]


class DecisionOptions(Options):
    """Which predictions are [accepted](decisions.md). With no rule, all but `unknown` ones are."""

    max_miss: Share | dict[str, Share] | None = None
    """The largest share of a class that may be accepted under a wrong label, or one by class."""
    normal: str | None = Field(None, coerce_numbers_to_str=True)
    """The class of good parts. If set, a miss is only an image wrongly accepted as this class."""
    max_error: Share | None = None
    """The share of the accepted images that may be wrong."""
    false_alarms: Share | None = None
    """For a [flaw model](flaws.md): the share of good images that it may flag. Unset: 0.05."""
    max_novelty: float = Field(USUAL_NOVELTY, gt=0, le=1)
    """An image of higher novelty is `unknown`. 1 turns that off. An index can lower the default."""

    @model_validator(mode="after")
    def _does_not_miss_the_normal(self) -> "DecisionOptions":
        if isinstance(self.max_miss, dict) and self.normal in self.max_miss:
            raise ValueError(
                "max_miss limits the defects that pass as normal, so take the normal class out "
                "of it"
            )
        return self

    @property
    def is_stated(self) -> bool:
        return bool(self.max_miss or self.max_error)

    def check(self, classes: Sequence[str], *, are_tags: bool) -> None:
        if are_tags and self.is_stated:
            raise InputError("decision.max_miss and max_error are for one label an image, not tags")
        named = {*self.misses(classes), self.normal or classes[0]}
        if unknown := named.difference(classes):
            raise InputError(
                f"decision names {min(unknown)!r}, which is none of {list(classes[:20])}"
            )

    def require_examples(self, classes: Sequence[str], counts: Integers, which: str) -> None:
        """Raise an error if a class has too few images to support its `max_miss`."""
        short = {
            name: (share, counts[classes.index(name)])
            for name, share in self.misses(classes).items()
            if counts[classes.index(name)] < images_needed(share)
        }
        if not short:
            return
        listed = [
            f"{100 * share:g}% misses of {name!r} needs {images_needed(share):,}, and there are "
            f"{count:,}"
            for name, (share, count) in short.items()
        ]
        if len(listed) > _SHOWN:
            listed = [*listed[:_SHOWN], f"and {len(listed) - _SHOWN} more"]
        remedy = "Label more images"
        if fewest := min(count for _, count in short.values()):
            remedy += f", raise max_miss to {math.ceil(1000 / (fewest + 1)) / 1000}"
        remedy += ", or name only the larger classes in max_miss"
        if which == "held-out":
            remedy += (
                ". The scalable solver holds out only a sample: classifier.solver=exact uses all"
            )
        raise InputError(
            f"decision.max_miss cannot be kept with so few {which} images: {'; '.join(listed)}. "
            f"{remedy}"
        )

    def misses(self, classes: Sequence[str]) -> dict[str, float]:
        if isinstance(self.max_miss, float):
            return {name: self.max_miss for name in classes if name != self.normal}
        return self.max_miss or {}


@dataclass(frozen=True)
class HeldOutResults:
    """The training images' held-out results. A model keeps them, so other rules can be fitted."""

    truth: Integers
    first: Integers
    lead: Floats
    """How far the top class's margin is ahead of the second's."""
    lag: Floats
    """How far the true class's margin is behind the top one's."""
    probability: Floats | None = None
    """Of the top class. Format 3 lacks it."""

    @classmethod
    def of(
        cls, margins: Floats, labels: Integers, shares: Floats | None = None
    ) -> "HeldOutResults":
        """`shares` are the probabilities that the margins give."""
        lag = margins.max(axis=1) - margins[np.arange(len(labels)), labels]
        probability = None if shares is None else shares.max(axis=1).astype(np.float32)
        return cls(labels, margins.argmax(axis=1), lead_of(margins), lag, probability)

    def counts(self, classes: int) -> Integers:
        return np.bincount(self.truth, minlength=classes)


@dataclass(frozen=True)
class Rule:
    options: DecisionOptions
    lags: Sequence[float]
    """For each class: an image is reviewed if that class is at most this far behind the first."""
    least_lead: float
    shortfalls: Sequence[str]
    """Warnings for the user, where the training images cannot support the rule as stated."""
    max_novelty: float | None = None
    """Overrides `options.max_novelty`: for a flaw model, or if many images fit no class."""

    @classmethod
    def fit(
        cls, options: DecisionOptions, held_out: HeldOutResults, classes: Sequence[str]
    ) -> "Rule":
        lags = [NEVER] * len(classes)
        least_lead = NEVER
        shortfalls = []
        options.require_examples(classes, held_out.counts(len(classes)), "held-out")
        is_miss = held_out.first != held_out.truth
        if options.normal is not None:
            is_miss &= held_out.first == classes.index(options.normal)
        for name, share in options.misses(classes).items():
            label = classes.index(name)
            own = np.sort(np.where(is_miss, held_out.lag, NEVER)[held_out.truth == label])
            lags[label] = float(own[math.ceil(round((len(own) + 1) * (1 - share), 9)) - 1])
        if options.max_error:
            share = options.max_error
            least_lead = _least_lead(held_out, share)
            if least_lead == _ALWAYS:
                shortfalls.append(
                    f"no threshold keeps errors at {share:.1%} on the {len(held_out.lag):,} "
                    f"held-out images, so all go to review; at least {images_needed(share):,} must "
                    "be surely right"
                )
        return cls(options, lags, least_lead, shortfalls)

    def made_safe(self, held_out: HeldOutResults, classes: Sequence[str]) -> "Rule":
        """Tighten a stored rule whose `max_miss` needs more images of a class than it had.

        Any image that might be a miss of such a class is then reviewed.
        """
        lags = list(self.lags)
        counts = held_out.counts(len(classes))
        for name, share in self.options.misses(classes).items():
            label = classes.index(name)
            if counts[label] < images_needed(share):
                lags[label] = _ALWAYS
        return replace(self, lags=lags)

    def decide(self, margins: Floats, novelty: Floats | None, classes: Sequence[str]) -> Array:
        first = margins.argmax(axis=1)
        is_close = margins.max(axis=1, keepdims=True) - margins <= np.array(self.lags)
        is_close[np.arange(len(first)), first] = False
        may_miss = is_close.any(axis=1)
        if self.options.normal is not None:
            may_miss &= first == classes.index(self.options.normal)
        limit = self.max_novelty or self.options.max_novelty
        is_strange = np.zeros(len(first), bool) if novelty is None else novelty > limit
        is_doubtful = may_miss | (lead_of(margins) < self.least_lead)
        return np.select([is_strange, is_doubtful], [UNKNOWN, REVIEW], ACCEPT)


def lead_of(margins: Floats) -> Floats:
    second, first = np.partition(margins, -2, axis=1)[:, -2:].T
    leads: Floats = first - second
    return leads


def _least_lead(held_out: HeldOutResults, share: float) -> float:
    """Return the lowest lead at which the error rate, with one error added, is within `share`."""
    order = np.argsort(-held_out.lead, kind="stable")
    errors = np.cumsum((held_out.first != held_out.truth)[order])
    leads = held_out.lead[order]
    is_last_of_equals = np.diff(leads, append=-1) < 0
    kept = np.flatnonzero((errors + 1 <= share * (np.arange(len(order)) + 2)) & is_last_of_equals)
    if not len(kept):
        return _ALWAYS
    return NEVER if kept[-1] == len(order) - 1 else float(leads[kept[-1]])


def images_needed(share: float) -> int:
    """How many images it takes to bound a share of errors at `share`."""
    return math.ceil(round(1 / share, 9)) - 1
