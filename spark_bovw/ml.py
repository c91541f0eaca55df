"""`pyspark.ml` estimators and models, over a DataFrame with a binary column of encoded images.

`fit` runs the same stages as the command line. In `transform`, an unreadable image gets null
results, and its reason in `reasonCol`.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.ml.linalg import DenseVector, VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import (
    HasInputCol,
    HasLabelCol,
    HasOutputCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
)
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, NumericType, StringType, StructField

from spark_bovw.common.storage import Location
from spark_bovw.config.loading import load_settings, parse_assignments
from spark_bovw.config.settings import Settings
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, as_vectors
from spark_bovw.learning.predictor import Predictor
from spark_bovw.networks.preparation import with_weights
from spark_bovw.store import models
from spark_bovw.workflows import dataframes

__all__ = ["BovwClassifier", "BovwEncoder", "BovwEncoderModel", "BovwModel"]


def _param(name: str, purpose: str, converter: Any = TypeConverters.toString) -> Param[Any]:
    return Param(Params._dummy(), name, purpose, converter)


class _Images(HasInputCol):
    reasonCol = _param("reasonCol", "the column for why an image could not be read")

    def __init__(self, **params: Any) -> None:
        """Any of the params, by name; `explainParams` lists them."""
        super().__init__()
        self._setDefault(inputCol="content", reasonCol="reason")
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        return self._set(**params)


class _Learner(_Images, DefaultParamsReadable[Any], DefaultParamsWritable):
    config = _param("config", "a preset or a TOML file")
    overrides = _param("overrides", "KEY=VALUE settings", TypeConverters.toListString)
    workDir = _param("workDir", "a shared folder for work in progress; needed on a cluster")

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(config="default", overrides=[], workDir="")

    def _settings(self) -> Settings:
        overrides = parse_assignments(self.getOrDefault(self.overrides))
        overrides["split.test_fraction"] = 0
        return with_weights(load_settings(self.getOrDefault(self.config), overrides))


class _Fitted(_Images, DefaultParamsReadable[Any], DefaultParamsWritable):
    def _save(self, folder: Location) -> None:
        raise NotImplementedError

    def _load(self, folder: Location) -> None:
        raise NotImplementedError

    def write(self) -> "_Writer":
        return _Writer(self)

    @classmethod
    def read(cls) -> "_Reader":
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        assert isinstance(self.instance, _Fitted)
        self.instance._save(dataframes.qualified(self.sparkSession, path) / "model")


class _Reader(DefaultParamsReader[_Fitted]):
    def load(self, path: str) -> _Fitted:
        instance = super().load(path)
        instance._load(dataframes.qualified(self.sparkSession, path) / "model")
        return instance


class _Classifying(HasLabelCol, HasPredictionCol, HasRawPredictionCol, HasProbabilityCol):
    pass


class BovwModel(_Fitted, _Classifying, Model):
    """Adds the predicted label, and vectors of margins and probabilities in the order of `classes`.

    Its saved folder also opens with `spark_bovw.Model.load` and `spark-bovw predict`.
    """

    numericLabels = _param("numericLabels", "whether labels are numbers", TypeConverters.toBoolean)
    _predictor: Predictor

    @property
    def classes(self) -> list[Any]:
        """The labels in rising order: floats if the label column held numbers, and else text."""
        return sorted(self._labels())

    def _labels(self) -> list[Any]:
        return list(
            map(float if self.getOrDefault(self.numericLabels) else str, self._predictor.classes)
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        kind = DoubleType() if self.getOrDefault(self.numericLabels) else StringType()
        fields = [
            StructField(self.getRawPredictionCol(), VectorUDT()),
            StructField(self.getProbabilityCol(), VectorUDT()),
            StructField(self.getPredictionCol(), kind),
        ]
        columns, recipe = (
            partial(_predictions, self._predictor, self._labels()),
            self._predictor.codebooks.recipe,
        )
        reason = self.getOrDefault(self.reasonCol)
        return dataframes.with_columns(dataset, self.getInputCol(), recipe, columns, fields, reason)

    def _save(self, folder: Location) -> None:
        models.save_model(self._predictor, folder)

    def _load(self, folder: Location) -> None:
        self._predictor = models.load_model(folder)


class BovwClassifier(_Learner, _Classifying, Estimator[BovwModel]):
    """The whole method, trained on every row. Labels are numbers or text."""

    def _fit(self, dataset: DataFrame) -> BovwModel:
        dataframes.require_column(dataset, self.getInputCol(), binary=True)
        dataframes.require_column(dataset, self.getLabelCol())
        numeric = isinstance(dataset.schema[self.getLabelCol()].dataType, NumericType)
        rows = dataset.select(self.getInputCol(), dataset[self.getLabelCol()].cast("string"))
        model = BovwModel(numericLabels=numeric)
        work = self.getOrDefault(self.workDir)
        model._predictor = dataframes.fit_predictor(rows, self._settings(), work)
        self._copyValues(model)
        return model


class BovwEncoderModel(_Fitted, HasOutputCol, Model):
    """Adds each image's encodings as one vector of unit length, for any MLlib learner."""

    _codebooks: Codebooks

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns, recipe = partial(_vectors, self._codebooks), self._codebooks.recipe
        size = {"ml_attr": {"num_attrs": sum(recipe.lengths.values())}}
        fields = [StructField(self.getOutputCol(), VectorUDT(), metadata=size)]
        reason = self.getOrDefault(self.reasonCol)
        return dataframes.with_columns(dataset, self.getInputCol(), recipe, columns, fields, reason)

    def _save(self, folder: Location) -> None:
        models.save_codebooks(self._codebooks, folder)

    def _load(self, folder: Location) -> None:
        self._codebooks = models.load_codebooks(folder)


class BovwEncoder(_Learner, HasOutputCol, Estimator[BovwEncoderModel]):
    """Learns the dictionaries from a sample of the rows. It needs no labels."""

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(outputCol="features")

    def _fit(self, dataset: DataFrame) -> BovwEncoderModel:
        dataframes.require_column(dataset, self.getInputCol(), binary=True)
        settings, model = self._settings(), BovwEncoderModel()
        share = min(1.0, 2 * settings.extract.images / max(dataset.count(), 1))
        rows = dataset.sample(share, settings.seed).select(self.getInputCol())
        model._codebooks = dataframes.fit_codebooks(rows, settings, self.getOrDefault(self.workDir))
        self._copyValues(model)
        return model


def _predictions(
    predictor: Predictor, labels: list[Any], images: Iterable[ImageFeatures]
) -> Iterator[tuple[Any, ...]]:
    order = np.argsort(labels)
    margins = predictor.margins(images)
    for row, shares in zip(margins, predictor.probabilities(margins), strict=True):
        yield DenseVector(row[order]), DenseVector(shares[order]), labels[row.argmax()]


def _vectors(codebooks: Codebooks, images: Iterable[ImageFeatures]) -> Iterator[tuple[Any, ...]]:
    return ((DenseVector(row),) for row in as_vectors(codebooks.recipe, codebooks.encode(images)))
