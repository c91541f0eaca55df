"""`pyspark.ml` estimators and models, over a DataFrame with a binary column of encoded images.

`fit` runs the same stages as the command line. A result whose column has an empty name is left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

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
from pyspark.sql.types import ArrayType, DoubleType, FloatType, NumericType, StringType, StructField

from spark_bovw.archive.parts.refusal import SceneLimit
from spark_bovw.common.types import Floats
from spark_bovw.common.uris import redacted, without_secrets
from spark_bovw.config.loading import load_settings, parse_assignments
from spark_bovw.config.settings import Settings
from spark_bovw.engine.spark.frames import engine_of
from spark_bovw.index.weights import with_stored_weights
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, as_vectors
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.ml import dataframes
from spark_bovw.storage.location import Location
from spark_bovw.train import models
from spark_bovw.train.staging import Staging

__all__ = ["BovwClassifier", "BovwEncoder", "BovwEncoderModel", "BovwModel"]


_Stage = TypeVar("_Stage", bound="_Images")


def _param(name: str, purpose: str, converter: Any = TypeConverters.toString) -> Param[Any]:
    return Param(Params._dummy(), name, purpose, converter)


def _setter(name: str) -> Callable[[_Stage, Any], _Stage]:
    return lambda stage, value: stage.setParams(**{name: value})


def _getter(name: str) -> Callable[[Params], Any]:
    return lambda stage: stage.getOrDefault(name)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def checked(value: Any) -> str:
        if value not in choices:
            raise TypeError(f"{value!r} is none of {', '.join(choices)}")
        return str(value)

    return checked


class _Images(HasInputCol):
    reasonCol = _param("reasonCol", "the column for why an image could not be read")
    handleInvalid = _param(
        "handleInvalid",
        "for an unreadable image in transform: keep its row with null results, skip it, or error",
        _one_of("keep", "skip", "error"),
    )
    setInputCol = _setter("inputCol")
    setReasonCol = _setter("reasonCol")
    getReasonCol = _getter("reasonCol")
    setHandleInvalid = _setter("handleInvalid")
    getHandleInvalid = _getter("handleInvalid")

    def __init__(self, **params: Any) -> None:
        """Any of the params, by name; `explainParams` lists them."""
        super().__init__()
        self._setDefault(inputCol="content", reasonCol="reason", handleInvalid="keep")
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        return self._set(**params)


class _Learner(_Images, DefaultParamsReadable[Any], DefaultParamsWritable):
    config = _param("config", "a preset or a TOML file")
    overrides = _param("overrides", "KEY=VALUE settings", TypeConverters.toListString)
    workDir = _param("workDir", "a shared folder for work in progress; needed on a cluster")
    setConfig = _setter("config")
    getConfig = _getter("config")
    setOverrides = _setter("overrides")
    getOverrides = _getter("overrides")
    setWorkDir = _setter("workDir")
    getWorkDir = _getter("workDir")

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(config="default", overrides=[], workDir="")

    def write(self) -> DefaultParamsWriter:
        """Return a writer for a copy of the estimator with any credentials removed."""
        saved = self.copy()
        for param in (self.config, self.workDir):
            if self.isSet(param):
                saved.set(param, without_secrets(self.getOrDefault(param)))
        if self.isSet(self.overrides):
            saved.setOverrides([*map(_without_credentials, self.getOverrides())])
        return DefaultParamsWriter(saved)

    def _settings(self, dataset: DataFrame) -> Settings:
        dataframes.require_column(dataset, self.getInputCol(), binary=True)
        # This applies the session's credentials, which loading the settings may need.
        engine_of(dataset.sparkSession)
        return with_stored_weights(
            load_settings(self.getConfig(), parse_assignments(self.getOverrides()))
        )


class _Fitted(_Images, DefaultParamsReadable[Any], DefaultParamsWritable):
    def _save(self, folder: Location) -> None:
        raise NotImplementedError

    def _load(self, folder: Location) -> None:
        raise NotImplementedError

    def _with_columns(
        self,
        dataset: DataFrame,
        recipe: Recipe,
        scenes: SceneLimit,
        columns: dataframes.Columns,
        *fields: StructField,
    ) -> DataFrame:
        results = dataframes.Results(recipe, scenes, columns, fields, self.getHandleInvalid())
        return results.beside(dataset, self.getInputCol(), self.getReasonCol())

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
    setLabelCol = _setter("labelCol")
    setPredictionCol = _setter("predictionCol")
    setRawPredictionCol = _setter("rawPredictionCol")
    setProbabilityCol = _setter("probabilityCol")


class _Encoding(HasOutputCol):
    outputType = _param("outputType", "vector, or array of floats", _one_of("vector", "array"))
    setOutputCol = _setter("outputCol")
    setOutputType = _setter("outputType")
    getOutputType = _getter("outputType")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(outputCol="features", outputType="vector")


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
        kind = float if self.getOrDefault(self.numericLabels) else str
        return [kind(label) for label in self._predictor.classes]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        kind = DoubleType() if self.getOrDefault(self.numericLabels) else StringType()
        fields = [
            StructField(self.getRawPredictionCol(), VectorUDT()),
            StructField(self.getProbabilityCol(), VectorUDT()),
            StructField(self.getPredictionCol(), kind),
        ]
        columns = partial(_predictions, self._predictor, self._labels())
        recipe = self._predictor.codebooks.recipe
        scenes = SceneLimit(self._predictor.usual_side)
        return self._with_columns(dataset, recipe, scenes, columns, *fields)

    def _save(self, folder: Location) -> None:
        models.save_model(self._predictor, folder)

    def _load(self, folder: Location) -> None:
        self._predictor = models.load_model(folder)


class BovwClassifier(_Learner, _Classifying, Estimator[BovwModel]):
    """The whole method, trained on every row. Labels are numbers or text."""

    def _fit(self, dataset: DataFrame) -> BovwModel:
        settings = self._settings(dataset)
        dataframes.require_column(dataset, self.getLabelCol())
        numeric = isinstance(dataset.schema[self.getLabelCol()].dataType, NumericType)
        rows = dataset.select(self.getInputCol(), dataset[self.getLabelCol()].cast("string"))
        model = BovwModel(numericLabels=numeric)
        model._predictor = dataframes.fitted(
            Staging.fit_predictor, rows, settings, self.getWorkDir()
        )
        self._copyValues(model)
        return model


class BovwEncoderModel(_Fitted, _Encoding, Model):
    """Adds each image's encodings as one vector of unit length, for any MLlib learner."""

    _codebooks: Codebooks

    def _transform(self, dataset: DataFrame) -> DataFrame:
        recipe = self._codebooks.recipe
        is_array = self.getOutputType() == "array"
        size = {"ml_attr": {"num_attrs": sum(recipe.lengths.values())}}
        kind = ArrayType(FloatType(), containsNull=False) if is_array else VectorUDT()
        columns = partial(_vectors, self._codebooks, np.ndarray.tolist if is_array else DenseVector)
        field = StructField(self.getOutputCol(), kind, metadata=size)
        return self._with_columns(dataset, recipe, SceneLimit(), columns, field)

    def _save(self, folder: Location) -> None:
        models.save_codebooks(self._codebooks, folder)

    def _load(self, folder: Location) -> None:
        self._codebooks = models.load_codebooks(folder)


class BovwEncoder(_Learner, _Encoding, Estimator[BovwEncoderModel]):
    """Learns the dictionaries from a sample of the rows. It needs no labels."""

    def _fit(self, dataset: DataFrame) -> BovwEncoderModel:
        settings = self._settings(dataset)
        model = BovwEncoderModel()
        share = min(1.0, 2 * settings.extract.images / max(dataset.count(), 1))
        rows = dataset.sample(share, settings.seed).select(self.getInputCol())
        model._codebooks = dataframes.fitted(
            Staging.fit_codebooks, rows, settings, self.getWorkDir()
        )
        self._copyValues(model)
        return model


def _without_credentials(assignment: str) -> str:
    key, equals, value = assignment.partition("=")
    return key + equals + redacted(without_secrets(value))  # The value may be one bare URI.


def _predictions(predictor: Predictor, labels: list[Any], image: ImageFeatures) -> tuple[Any, ...]:
    order = np.argsort(labels)
    margins = predictor.margins([image])
    shares = predictor.probabilities(margins)
    return DenseVector(margins[0, order]), DenseVector(shares[0, order]), labels[margins.argmax()]


def _vectors(
    codebooks: Codebooks, form: Callable[[Floats], object], image: ImageFeatures
) -> tuple[Any, ...]:
    (vector,) = as_vectors(codebooks.recipe, codebooks.encode([image]))
    return (form(vector),)
