"""The saved model in plain Python, with no Spark and no JVM."""

import os
from collections.abc import Iterable

import numpy as np

from spark_bovw.archive.options import USUAL_LIMITS, IngestOptions
from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.types import Floats
from spark_bovw.index.describer import encoded_batches
from spark_bovw.learning.encoding import as_vectors
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model, save_model
from spark_bovw.train.scoring import ranking


class Model:
    """A trained classifier. Get one from `Model.load`.

    Images are paths or URIs, encoded bytes, Pillow images, or grey, RGB or RGBA arrays. One that
    cannot be read raises `UnreadableImageError`.
    """

    def __init__(self, _predictor: Predictor, _limits: IngestOptions = USUAL_LIMITS) -> None:
        self._predictor, self._limits = _predictor, _limits

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Open a model's folder, a run's folder or a published location, by path or URI."""
        return cls(load_model(Location.parse(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        save_model(self._predictor, Location.parse(path))

    @property
    def model_id(self) -> str:
        return self._predictor.model_id

    @property
    def classes(self) -> list[str]:
        return list(self._predictor.classes)

    @property
    def weights(self) -> dict[str, float]:
        """Each channel's learned weight."""
        return dict(self._predictor.classifier.weights)

    def predict(self, images: Iterable[ImageSource]) -> list[str]:
        """Each image's label."""
        return [self._predictor.classes[best] for best in self.margins(images).argmax(axis=1)]

    def margins(self, images: Iterable[ImageSource]) -> Floats:
        """(images, classes): the SVM's margins, in the order of `classes`. Higher is surer."""
        batches = encoded_batches(self._predictor.codebooks, images, self._limits)
        return np.vstack([self._predictor.classifier.margins(batch) for batch in batches])

    def tags(self, images: Iterable[ImageSource]) -> list[list[str]]:
        """Each image's labels, most confident first. A model that is not a tagger gives one."""
        return self._predictor.tags(self.margins(images))

    def decide(self, images: Iterable[ImageSource]) -> list[tuple[str, str | None, float | None]]:
        """Each image's `(label, decision, novelty)`. A model of format 1 gives only the label."""
        found: list[tuple[str, str | None, float | None]] = []
        for batch in encoded_batches(self._predictor.codebooks, images, self._limits):
            rows = ranking(self._predictor, batch, 1).select(["label", "decision", "novelty"])
            found += zip(*rows.to_pydict().values(), strict=True)
        return found

    def encode(self, images: Iterable[ImageSource]) -> Floats:
        """(images, values): all channels side by side at unit length, histograms square-rooted."""
        codebooks = self._predictor.codebooks
        codebooks.recipe.refuse_flaws("encode")
        batches = encoded_batches(codebooks, images, self._limits)
        return np.vstack([as_vectors(codebooks.recipe, batch) for batch in batches])

    def probabilities(self, images: Iterable[ImageSource]) -> Floats:
        """(images, classes): calibrated probabilities, in the order of `classes`."""
        return self._predictor.probabilities(self.margins(images))
