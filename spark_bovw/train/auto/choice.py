"""What was tried and what was chosen, as `metrics.json` has it under `chosen`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from spark_bovw.vision.forms import Symmetry


@dataclass(frozen=True, kw_only=True)
class Candidate:
    preset: str
    symmetry: Symmetry
    has_layout: bool = True
    """If not, each pyramid has only its first level."""

    def __str__(self) -> str:
        parts = [self.preset]
        if self.symmetry != "none":
            parts.append(f"symmetry {self.symmetry}")
        if not self.has_layout:
            parts.append("ignoring position")
        return ", ".join(parts)


@dataclass(frozen=True, kw_only=True)
class Tried(Candidate):
    accuracy: float
    """The mean class accuracy on the sample, by cross-validation."""
    milliseconds: float
    """To describe one image on one core. It is only shown, and decides nothing."""


@dataclass(frozen=True, kw_only=True)
class Choice(Candidate):
    dropped_channels: Sequence[str] = ()
    settings: Sequence[str] = ()
    """The values of `--set` that give this recipe, with `preset` as `--config`."""
    sample_size: int
    tried: Sequence[Tried] = ()
    """Empty if there were too few images to tell."""

    @property
    def options(self) -> str:
        """The options of `run` that repeat the choice."""
        words = ["--config", self.preset]
        for assignment in self.settings:
            words += ["--set", assignment]
        return shlex.join(words)

    @property
    def summary(self) -> str:
        if not self.tried:
            return f"{self}, since {self.sample_size:,} training images are too few to compare on"
        return f"{self}, the best of {len(self.tried)} on {self.sample_size:,} training images"
