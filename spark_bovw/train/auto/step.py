"""The step between `ingest` and `extract` that turns `auto` into a recipe.

It is no stage: the later stages depend on the recipe alone, so an equal choice repeats no work.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.records import from_json, to_json
from spark_bovw.config.candidates import candidate_settings
from spark_bovw.config.loading import parse_assignments
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Stages
from spark_bovw.engine.checkpoints import timed_stage
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.weights import with_stored_weights
from spark_bovw.train.auto.choice import Choice
from spark_bovw.train.auto.sample import TrialSample
from spark_bovw.train.auto.search import RecipeSearch
from spark_bovw.train.inventory import Inventory
from spark_bovw.vision.forms import Symmetry

_REMEMBERED = "choice.json"


@dataclass(frozen=True)
class Choosing:
    stages: Stages
    indexer: Indexer
    """Its settings are those that were asked for."""
    images: Inventory

    def choice(self) -> Choice:
        """Make the choice, unless it has been made for these training images and settings."""
        file = self.stages.root / _REMEMBERED
        deciding = self.indexer.settings.plain("audit", "decision", "predict", "spark")
        fingerprint = digest(self.stages.fingerprint, deciding)
        choice = None
        with suppress(FileNotFoundError, DamagedFileError):
            stored = file.read_json()
            if stored["fingerprint"] == fingerprint:
                choice = from_json(Choice, stored)
        if choice is None:
            with timed_stage(self.stages.engine, "choose"):
                choice = self._choose()
            file.write_json(to_json(choice) | {"fingerprint": fingerprint})
        log.info("recipe: %s", choice.summary)
        return choice

    def settings_for(self, choice: Choice) -> Settings:
        return self._settings(choice.preset, parse_assignments(choice.settings))

    def _choose(self) -> Choice:
        asked = self.indexer.settings
        assert asked.auto

        def settings_of(preset: str, symmetry: Symmetry) -> Settings:
            return self._settings(preset, {"image.symmetry": symmetry})

        # With several splits, one's training images are another's test images.
        training = self.images.rows_in("trains").where("tests = 0")
        sample = TrialSample.draw(training, self.indexer.base, asked.auto.images, asked.seed)
        return RecipeSearch(sample, settings_of).choose(asked.auto)

    def _settings(self, preset: str, changes: dict[str, Any]) -> Settings:
        settings = candidate_settings(self.indexer.settings, preset, changes)
        return with_stored_weights(settings, [self.indexer.earlier])
