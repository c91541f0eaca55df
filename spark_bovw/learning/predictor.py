"""Everything that was learned, put together: from described images to ranked labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spark_bovw.common.randomness import content_id
from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.classifiers.calibration import probabilities
from spark_bovw.learning.classifiers.classifier import Classifier, Dual
from spark_bovw.learning.classifiers.feature_map import FeatureMap
from spark_bovw.learning.encoding import Codebooks, ImageFeatures
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.recipe import Recipe


@dataclass(frozen=True)
class Predictor:
    codebooks: Codebooks
    classifier: Classifier
    classes: tuple[str, ...]

    @property
    def channels(self) -> list[str]:
        """Those that bear on the margins."""
        return [name for name, weight in self.classifier.weights.items() if weight]

    def margins(self, images: Iterable[ImageFeatures]) -> Floats:
        return self.classifier.margins(self.codebooks.encode(images))

    def probabilities(self, margins: Floats) -> Floats:
        return probabilities(margins, self.classifier.sharpness)

    @cached_property
    def model_id(self) -> str:
        """A digest of the content: equal models have equal ids."""
        return content_id(*self.to_plain())

    def to_plain(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The model as JSON values and named arrays."""
        classifier = self.classifier
        values = {
            "classes": list(self.classes),
            "weights": dict(classifier.weights),
            "c": classifier.c,
            "sharpness": classifier.sharpness,
            "recipe": self.codebooks.recipe.plain(),
        }
        arrays = self.codebooks.arrays() | vars(classifier.dual)
        arrays |= {f"{name}.support": rows for name, rows in classifier.support.items()}
        arrays |= {f"{name}.plane": plane for name, plane in classifier.planes.items()}
        for name, each in classifier.maps.items():
            if each.table is not None and each.root_scales is not None:
                arrays |= {f"{name}.table": each.table, f"{name}.root_scales": each.root_scales}
        return values, arrays

    @classmethod
    def from_plain(cls, values: dict[str, Any], arrays: dict[str, Array]) -> "Predictor":
        recipe = Recipe.model_validate(values["recipe"])
        kernels = recipe.kernels_by_channel

        def part(suffix: str) -> dict[str, Array]:
            return {name: arrays[key] for name in kernels if (key := f"{name}.{suffix}") in arrays}

        maps = {
            name: FeatureMap(kernel, part("root_scales").get(name), part("table").get(name))
            for name, kernel in kernels.items()
            if name in part("plane") and isinstance(kernel, AdditiveKernel)
        }
        dual = Dual(arrays["coefficients"], arrays["labels"], arrays["bias"])
        fitted = (values["weights"], dual, values["c"], values["sharpness"])
        classifier = Classifier(kernels, *fitted, part("support"), maps, part("plane"))
        predictor = cls(Codebooks.from_arrays(recipe, arrays), classifier, tuple(values["classes"]))
        # The stored id stands, even where a later version has more settings to write out.
        vars(predictor)["model_id"] = values["model_id"]
        return predictor
