"""scikit-learn estimators. `fit` runs the same stages as the command line, on the embedded engine.

`X` is a sequence or one column of images, in any form that `Model.predict` takes. `config` is a
preset or a TOML file, and `overrides` maps dotted keys to values, as `--config` and `--set` do.

With `unreadable="skip"`, an image that cannot be read gives a warning and no error. `fit` leaves it
out. Elsewhere its row holds zeros, or equal probabilities and so the first class.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from itertools import compress, islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from spark_bovw.api.model import Model
from spark_bovw.archive.names import composed
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.sources import ImageSource, as_file, as_list, opened
from spark_bovw.archive.spelling import plain_label
from spark_bovw.common.types import Array, Floats, Mask, Result
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.engine.embedded import EmbeddedEngine
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.index.describer import encoded_batches
from spark_bovw.index.weights import with_stored_weights
from spark_bovw.learning.encoding import as_vectors, describe, stack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.train.staging import Staging

__all__ = ["BovwClassifier", "BovwTransformer"]


class _Configured(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        config: str | os.PathLike[str] = "default",
        overrides: Mapping[str, Any] | None = None,
        unreadable: str = "error",
    ) -> None:
        self.config = config
        self.overrides = overrides
        self.unreadable = unreadable

    def _settings(self) -> Settings:
        return with_stored_weights(load_settings(os.fspath(self.config), self.overrides))

    def _usable(
        self, X: Iterable[ImageSource], recipe: Recipe, limits: IngestOptions
    ) -> tuple[list[ImageSource], Mask]:
        """Return the images to use, and a mask of their rows in `X`."""
        if self.unreadable not in ("error", "skip"):
            raise InputError(f"unreadable must be 'error' or 'skip', not {self.unreadable!r}")
        images = as_list(X)
        errors = _faults(recipe, images, limits) if self.unreadable == "skip" else {}
        if errors:
            shown = "; ".join(map(str, islice(errors.values(), 5)))
            warnings.warn(f"skipped {len(errors):,} of {len(images):,}: {shown}", stacklevel=3)
        rows = ~np.isin(np.arange(len(images)), list(errors))
        return list(compress(images, rows)), rows


class BovwTransformer(TransformerMixin, _Configured):  # type: ignore[misc]
    """Learns the dictionaries, without labels, and gives each image as a vector of unit length."""

    def fit(self, X: Iterable[ImageSource], y: object = None) -> Self:
        settings = self._settings()
        images, _ = self._usable(X, settings.recipe, settings.ingest)
        if not images:
            raise InputError("there are no images to learn from")
        self._codebooks = _fitted(Staging.fit_codebooks, settings, images)
        self._limits = settings.ingest
        return self

    def fit_transform(self, X: Iterable[ImageSource], y: object = None) -> Floats:
        images = X if isinstance(X, Sized) else as_list(X)  # A generator can be read only once.
        return self.fit(images).transform(images)

    def transform(self, X: Iterable[ImageSource]) -> Floats:
        """(images, values): all channels side by side, with histograms square-rooted."""
        check_is_fitted(self)
        recipe = self._codebooks.recipe
        images, rows = self._usable(X, recipe, self._limits)
        encodings = stack(encoded_batches(self._codebooks, images, self._limits))
        return _in_rows(as_vectors(recipe, encodings), rows, 0)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name each feature by its channel and its position in that channel, as CHANNEL_NUMBER."""
        check_is_fitted(self)
        lengths = self._codebooks.recipe.lengths.items()
        names = [f"{channel}_{number}" for channel, count in lengths for number in range(count)]
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_codebooks")


class BovwClassifier(ClassifierMixin, _Configured):  # type: ignore[misc]
    """Learns the dictionaries, the channels' weights and the SVM from labelled images.

    After `fit`, `classes_` holds the labels, and `model_` a `Model` that `save` makes ready for
    `spark-bovw predict`.
    """

    def fit(self, X: Iterable[ImageSource], y: ArrayLike) -> Self:
        settings = self._settings()
        images = as_list(X)
        targets = column_or_1d(y)
        check_consistent_length(images, targets)
        check_classification_targets(targets)
        images, rows = self._usable(images, settings.recipe, settings.ingest)
        classes, labels = np.unique(targets[rows], return_inverse=True)
        if len(classes) < 2:
            raise InputError("there is only one class, and training needs two")
        names = np.array([*map(_class_name, classes)], object)
        if "" in names or len({*names}) < len(names):
            raise InputError("a label is empty, or two differ only in characters that look alike")
        predictor = _fitted(Staging.fit_predictor, settings, images, names[labels])
        self.classes_: Array = classes
        self.model_ = Model(None, predictor, settings.ingest)
        return self

    def predict(self, X: Iterable[ImageSource]) -> Array:
        best = self._scores(Model.margins, X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Iterable[ImageSource]) -> Floats:
        return self._scores(Model.probabilities, X, skipped_sum=1)

    def decision_function(self, X: Iterable[ImageSource]) -> Floats:
        """(images, classes); with two classes, (images,), positive for the second."""
        margins = self._scores(Model.margins, X)
        return (margins[:, 1] - margins[:, 0]) / 2 if len(self.classes_) == 2 else margins

    def _scores(
        self,
        method: Callable[[Model, list[ImageSource]], Floats],
        X: Iterable[ImageSource],
        skipped_sum: float = 0,
    ) -> Floats:
        check_is_fitted(self)
        images, rows = self._usable(X, self.model_._predictor.codebooks.recipe, self.model_._limits)
        own = {_class_name(name): number for number, name in enumerate(self.model_.classes)}
        order = [own[_class_name(each)] for each in self.classes_]  # A model sorts labels as text.
        scores = method(self.model_, images)[:, order]
        return _in_rows(scores, rows, skipped_sum / len(self.classes_))


def _class_name(label: object) -> str:
    return composed(plain_label(str(label)))


def _fitted(
    fit: Callable[[Staging, Settings, Engine], Result],
    settings: Settings,
    images: Sequence[ImageSource],
    *labels: Iterable[str],
) -> Result:
    def data(number: int) -> bytes:
        with opened(images[number], number, settings.ingest) as image:
            return as_file(image, settings.image.levels)

    strict = settings.ingest.model_copy(
        update={"max_rejected_fraction": 0, "label_separator": None, "limit": None}
    )
    with Staging.below(None) as staging:
        staging.write(zip(map(data, range(len(images))), *labels, strict=True))
        try:
            return fit(staging, settings.model_copy(update={"ingest": strict}), EmbeddedEngine())
        except InputError:
            # Name an unreadable image as the caller knows it.
            if faults := _faults(settings.recipe, images, strict):
                raise faults[min(faults)] from None
            raise


def _faults(
    recipe: Recipe, images: Sequence[ImageSource], limits: IngestOptions
) -> dict[int, Exception]:
    """Map the position of each unreadable image to its error."""
    found: dict[int, Exception] = {}
    for number, source in enumerate(images):
        try:
            with opened(source, number, limits) as image:
                describe(recipe, image, limits.max_pixels, only=())
        except (UnreadableImageError, PermissionError) as error:
            found[number] = error
    return found


def _in_rows(values: Floats, rows: Mask, elsewhere: float) -> Floats:
    if rows.all():
        return values
    whole = np.full((len(rows), values.shape[1]), elsewhere, values.dtype)
    whole[rows] = values
    return whole
