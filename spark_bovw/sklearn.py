"""scikit-learn estimators for one machine, with no JVM.

`X` is a sequence of images in any form that `Model.predict` takes. `config` is a preset or a TOML
file, and `overrides` maps dotted keys to values, as `--config` and `--set` do.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from spark_bovw.archive.sources import ImageSource, as_list
from spark_bovw.common.types import Array, Floats
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.encoding import as_vectors
from spark_bovw.model import Model
from spark_bovw.networks.preparation import with_weights
from spark_bovw.workflows import in_memory

__all__ = ["BovwClassifier", "BovwTransformer"]


class _Configured(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self, config: str | os.PathLike[str] = "default", overrides: Mapping[str, Any] | None = None
    ) -> None:
        self.config, self.overrides = config, overrides

    def _settings(self) -> Settings:
        return with_weights(load_settings(os.fspath(self.config), self.overrides))


class BovwTransformer(TransformerMixin, _Configured):  # type: ignore[misc]
    """Learns the dictionaries, without labels, and gives each image as a vector of unit length."""

    def fit(self, X: Iterable[ImageSource], y: object = None) -> Self:
        settings = self._settings()
        self._codebooks = in_memory.fit_codebooks(settings, as_list(X))
        self._limits = settings.ingest
        return self

    def transform(self, X: Iterable[ImageSource]) -> Floats:
        """(images, values): all channels side by side, with histograms square-rooted."""
        check_is_fitted(self)
        return as_vectors(
            self._codebooks.recipe, in_memory.encode(self._codebooks, X, self._limits)
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_codebooks")


class BovwClassifier(ClassifierMixin, _Configured):  # type: ignore[misc]
    """The whole method, with the exact solver.

    After `fit`, `classes_` holds the labels, and `model_` a `Model` that `save` makes ready for
    `spark-bovw predict`.
    """

    def fit(self, X: Iterable[ImageSource], y: ArrayLike) -> Self:
        settings = self._settings()
        images, targets = as_list(X), column_or_1d(y)
        check_consistent_length(images, targets)
        check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise InputError("there is only one class, and training needs two")
        settings.decision.check(names := list(map(str, classes)), are_tags=False)
        in_memory.require_exact_solver(settings, len(images))
        hashes = in_memory.hashes_of(images, settings.ingest)
        codebooks = in_memory.fit_codebooks(settings, images, hashes)
        encodings = in_memory.encode(codebooks, images, settings.ingest)
        predictor = in_memory.fit_predictor(settings, codebooks, encodings, labels, names, hashes)
        self.classes_: Array = classes
        self.model_ = Model(predictor, settings.ingest)
        return self

    def predict(self, X: Iterable[ImageSource]) -> Array:
        check_is_fitted(self)
        return np.asarray(self.classes_[self.model_.margins(X).argmax(axis=1)])

    def predict_proba(self, X: Iterable[ImageSource]) -> Floats:
        check_is_fitted(self)
        return self.model_.probabilities(X)

    def decision_function(self, X: Iterable[ImageSource]) -> Floats:
        """(images, classes); with two classes, (images,), positive for the second."""
        check_is_fitted(self)
        margins = self.model_.margins(X)
        return (margins[:, 1] - margins[:, 0]) / 2 if len(self.classes_) == 2 else margins
