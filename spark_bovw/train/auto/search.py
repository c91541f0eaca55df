"""The order of the trials: first the symmetry, with the cheapest preset, and then the presets.

Each recipe is also tried without layout, which costs no more describing. A candidate must clearly
beat the best so far, so that a tie goes to the earlier and cheaper one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from spark_bovw.common.console import log
from spark_bovw.config.auto import AutoOptions
from spark_bovw.config.settings import Settings
from spark_bovw.learning.trials import Outcome, cross_validate
from spark_bovw.train.auto.choice import Candidate, Choice, Tried
from spark_bovw.train.auto.sample import TrialSample
from spark_bovw.vision.forms import Symmetry

_FEWEST_IMAGES = 50
_FEWEST_EACH = 4  # on average
_NO_WEIGHT = 0.05  # as a share of an equal weight


class _Trial(NamedTuple):
    candidate: Candidate
    settings: Settings
    outcome: Outcome


@dataclass
class RecipeSearch:
    sample: TrialSample
    settings_of: Callable[[str, Symmetry], Settings]
    """Gives a preset's settings under a symmetry."""
    tried: list[Tried] = field(default_factory=list)

    def choose(self, options: AutoOptions) -> Choice:
        cheapest = options.start
        plainest = options.symmetries[0]
        size = len(self.sample.rows)
        held_out = self.sample.labels[self.sample.folds >= 0]
        classes = len(set(held_out))
        if classes < 2 or len(held_out) < max(_FEWEST_IMAGES, _FEWEST_EACH * classes):
            stated = _assignments(self.settings_of(cheapest, plainest), has_layout=True, dropped=[])
            return Choice(preset=cheapest, symmetry=plainest, settings=stated, sample_size=size)

        best = _best([self._try(cheapest, symmetry) for symmetry in options.symmetries])
        symmetry = best.candidate.symmetry
        best = _best([best, *(self._try(preset, symmetry) for preset in options.others)])
        weights = best.outcome.weights
        dropped = [name for name in weights if weights[name] < _NO_WEIGHT / len(weights)]
        return Choice(
            **vars(best.candidate),
            dropped_channels=dropped,
            settings=_assignments(
                best.settings, has_layout=best.candidate.has_layout, dropped=dropped
            ),
            sample_size=size,
            tried=self.tried,
        )

    def _try(self, preset: str, symmetry: Symmetry) -> _Trial:
        """Return the better of a recipe's trials, with and without layout."""
        sample = self.sample
        settings = self.settings_of(preset, symmetry)
        found = sample.matrices(settings)
        variants = {True: found.whole}
        if any(channel.has_layout for channel in settings.channels.values()):
            variants[False] = found.without_layout
        trials = []
        for has_layout, matrices in variants.items():
            candidate = Candidate(preset=preset, symmetry=symmetry, has_layout=has_layout)
            outcome = cross_validate(matrices, sample.labels, sample.folds, settings.seed)
            log.info("choose: %.1f%% with %s", 100 * outcome.accuracy, candidate)
            accuracy = round(outcome.accuracy, 4)
            self.tried.append(
                Tried(**vars(candidate), accuracy=accuracy, milliseconds=found.milliseconds)
            )
            trials.append(_Trial(candidate, settings, outcome))
        return _best(trials)


def _best(trials: list[_Trial]) -> _Trial:
    best = trials[0]
    for trial in trials[1:]:
        if trial.outcome.beats(best.outcome):
            best = trial
    return best


def _assignments(settings: Settings, *, has_layout: bool, dropped: list[str]) -> list[str]:
    assignments = []
    if settings.image.symmetry != "none":
        assignments.append(f"image.symmetry={settings.image.symmetry}")
    for name, channel in settings.channels.items():
        if name in dropped:
            assignments.append(f"channels.{name}=false")
        elif channel.has_layout and not has_layout:
            assignments.append(f'channels.{name}.pyramid=["1x1"]')
    return assignments
