import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator

from spark_bovw import InputError, Model
from spark_bovw.cluster.executors import Cluster
from spark_bovw.ml import BovwClassifier, BovwEncoder, BovwModel
from tests.support.commands import TINY
from tests.support.images import collection, label_of


def frame(seed, extra=()):
    listed = [(data, label_of(path)) for path, data in collection(8, seed=seed).items()]
    return Cluster().session.createDataFrame([*listed, *extra], "content binary, name string")


@pytest.mark.parametrize(
    "learners",
    [
        lambda: [BovwClassifier(config=str(TINY), overrides=["classifier.c=5"])],
        lambda: [BovwEncoder(config=str(TINY)), LogisticRegression(maxIter=3)],
    ],
    ids=["classifier", "encoder"],
)
def test_a_pipeline_is_saved_fitted_saved_again_and_evaluated(learners, tmp_path):
    training = frame(0)
    Pipeline(stages=[StringIndexer(inputCol="name", outputCol="label"), *learners()]).save(
        f"{tmp_path}/a"
    )
    Pipeline.load(f"{tmp_path}/a").fit(training).save(f"{tmp_path}/b c")
    predictions = PipelineModel.load(f"{tmp_path}/b c").transform(frame(1))
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(predictions) == 1


def test_text_labels_unreadable_rows_and_the_saved_model(tmp_path):
    mixed = frame(0, [(b"junk", "down"), (None, "down")])
    estimator = BovwClassifier(config=str(TINY), labelCol="name", workDir=f"{tmp_path}/work")
    estimator.fit(mixed).save(f"{tmp_path}/model")
    assert not list((tmp_path / "work").iterdir())
    model = BovwModel.load(f"{tmp_path}/model")
    *good, junk, null = model.transform(mixed).collect()
    assert [(row.prediction, row.reason) for row in (junk, null)] == [
        (None, "unsupported"),
        (None, "missing"),
    ]
    assert [row.prediction for row in good] == [row.name for row in good]
    assert [model.classes[row.probability.argmax()] for row in good] == [row.name for row in good]
    assert Model.load(tmp_path / "model").predict([good[0].content]) == [good[0].name]
    with pytest.raises(InputError, match="holds string, not images' bytes"):
        model.transform(mixed, {model.inputCol: "name"})
    model.setRawPredictionCol("").setProbabilityCol("").setReasonCol("").setPredictionCol("seen")
    assert model.transform(mixed).first()[1:] == (good[0].name,) * 2
    with pytest.raises(Exception, match="UnreadableImageError: unsupported"):
        model.setHandleInvalid("error").transform(mixed.coalesce(1)).collect()


def test_features_are_a_plain_array_on_request():
    model = BovwEncoder().setConfig(str(TINY)).setOutputType("array").fit(images := frame(0))
    arrays = model.transform(images)
    assert dict(arrays.dtypes)["features"] == "array<float>"
    vectors = model.setOutputType("vector").transform(images)
    assert np.array_equal(arrays.first().features, vectors.first().features.toArray())
    with pytest.raises(TypeError, match="none of vector, array"):
        model.setOutputType("list")


@pytest.mark.slow
def test_cross_validation_chooses_past_an_unreadable_image():
    mixed = frame(0, [(b"junk", "down")])
    mixed = StringIndexer(inputCol="name", outputCol="label").fit(mixed).transform(mixed)
    estimator = BovwClassifier().setConfig(str(TINY)).setHandleInvalid("skip")
    blind = ["channels.fine.words=1", "channels.coarse.words=1"]
    search = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=[{estimator.overrides: each} for each in (blind, [])],
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=2,
        parallelism=2,
        seed=1,
    ).fit(mixed)
    assert search.avgMetrics[0] < search.avgMetrics[1] == 1
    assert search.bestModel.transform(mixed).count() == mixed.count() - 1
