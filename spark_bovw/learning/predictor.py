"""A trained model of any kind: from described images to labels and decisions.

The kinds are `SvmPredictor` and `TagPredictor`, in `classifiers/`, and `FlawPredictor`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import xxhash

from spark_bovw.common.randomness import content_id
from spark_bovw.common.types import Array, Floats, Json, Mask
from spark_bovw.learning.classifiers.calibration import probabilities
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.decisions.bounds import Bound, bounds_of
from spark_bovw.learning.decisions.drift import Baseline
from spark_bovw.learning.decisions.rule import OTHER, DecisionOptions, Rule
from spark_bovw.learning.encoding import Codebooks, ImageFeatures
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.training_set import TrainingSet, UsualImages


class Judgement(NamedTuple):
    margins: Floats
    novelty: Floats | None
    decisions: Array | None


@dataclass(frozen=True, kw_only=True)
class Predictor(ABC):
    is_tagger: ClassVar[bool] = False
    """Whether it gives an image any number of labels, and not exactly one."""
    holds_patches: ClassVar[bool] = False
    """Whether its words are patches of single training images, and not means over many."""

    codebooks: Codebooks
    classifier: Classifier
    classes: tuple[str, ...]
    rule: Rule | None = None
    """A model of format 1 has none."""
    training_set: TrainingSet | None = None
    """It changes no answer, and so is no part of `model_id`. Earlier releases stored none."""
    usual_images: UsualImages | None = None
    """The same holds for this."""

    @abstractmethod
    def judge(self, encodings: Encodings) -> Judgement:
        """Return each image's margins, novelty and decision."""

    @abstractmethod
    def under(self, options: DecisionOptions) -> Self:
        """Return the same model with another rule."""

    @abstractmethod
    def own_arrays(self) -> dict[str, Array]:
        """The arrays that only this kind of model stores."""

    @property
    def usual_label(self) -> str:
        """The label that nearly all of an archive may get, with no cause for alarm."""
        return OTHER

    @property
    def stranger_share(self) -> float | None:
        """The share of its archive that fits no class, if that was found to be large."""
        return None

    @property
    @abstractmethod
    def baseline(self) -> Baseline | None:
        """What a batch is compared with. It needs held-out images, which format 1 did not keep."""

    @property
    def shortfalls(self) -> list[str]:
        """Where the training images cannot support its rule."""
        return list(self.rule.shortfalls) if self.rule else []

    def bounds(self) -> dict[str, Bound]:
        """What its rule promises, by the names that a message gives the bounds."""
        return bounds_of(self.rule.options, self.classes) if self.rule else {}

    @property
    def channels(self) -> list[str]:
        return self.classifier.channels

    def margins(self, images: Iterable[ImageFeatures]) -> Floats:
        return self.classifier.margins(self.codebooks.encode(images))

    def probabilities(self, margins: Floats) -> Floats:
        return probabilities(margins, self.classifier.sharpness)

    def tags(self, margins: Floats) -> list[list[str]]:
        """Return each image's labels, the surest first."""
        return [[self.classes[best]] for best in margins.argmax(axis=1)]

    @property
    def knows_training_images(self) -> bool:
        return self.training_set is not None or bool(self.classifier.support)

    def has_seen(self, hashes: Sequence[str], encodings: Encodings) -> Mask:
        """Which of these images it trained on.

        A model with no `training_set` knows its support vectors, which are most of them.
        """
        if self.training_set:
            return self.training_set.holds(hashes)
        if not self.classifier.support:
            return np.zeros(len(hashes), bool)
        keys = _keys({name: encodings[name] for name in self.classifier.support})
        return np.array([key in self._support_keys for key in keys], bool)

    @cached_property
    def _support_keys(self) -> set[int]:
        return set(_keys(self.classifier.support))

    def trained_on(self, training_set: TrainingSet, usual: UsualImages | None = None) -> Self:
        return replace(self, training_set=training_set, usual_images=usual).known_as(self.model_id)

    @property
    def usual_side(self) -> int | None:
        """The size of its training images. Without a record, that to which it reduces images."""
        if self.usual_images:
            return self.usual_images.side
        image = self.codebooks.recipe.image
        return None if image.tile else image.longest_side

    @cached_property
    def model_id(self) -> str:
        """A digest of the content: equal models have equal ids."""
        return content_id(self.to_json(), replace(self, training_set=None).arrays())

    def known_as(self, model_id: str) -> Self:
        """Return a copy whose id is already known. A changed copy of that gets a new id."""
        predictor = replace(self)
        vars(predictor)["model_id"] = model_id
        return predictor

    def to_json(self) -> Json:
        """The model's part of `model.json`. `stored_predictor.py` reads it."""
        values: Json = {
            "classes": list(self.classes),
            "weights": dict(self.classifier.weights),
            "c": self.classifier.c,
            "sharpness": self.classifier.sharpness,
            "recipe": self.codebooks.recipe.plain(),
        }
        if self.rule:
            values["rule"] = vars(self.rule) | {"options": self.rule.options.plain()}
        return values

    def arrays(self) -> dict[str, Array]:
        """All of its arrays, by their stored names. A name with a dot is a channel's."""
        return (
            self.codebooks.arrays()
            | self.classifier.arrays()
            | self.own_arrays()
            | named_arrays("trainingset", self.training_set)
        )


def named_arrays(prefix: str, part: object | None) -> dict[str, Array]:
    """Give the stored name to each field of a dataclass of arrays."""
    if part is None:
        return {}
    arrays = vars(part).items()
    return {f"{prefix}_{name}": array for name, array in arrays if array is not None}


def _keys(encodings: Encodings) -> list[int]:
    """A number for each image, which is the same only for images with equal encodings."""
    images = zip(*encodings.values(), strict=True)
    return [xxhash.xxh64_intdigest(np.concatenate(rows).tobytes()) for rows in images]
