from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import SparkSession

from spark_bovw import InputError, Model
from spark_bovw.config.loading import load_settings
from spark_bovw.ml import BovwClassifier, BovwEncoder, BovwModel
from spark_bovw.ml.dataframes import fitted
from tests.support.commands import TINY
from tests.support.images import collection, label_of
from tests.support.scenes import mosaic, write_scene

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture(autouse=True)
def work_dir(engine_name, tmp_path_factory, monkeypatch):
    if engine_name == "connect":  # There it is needed.
        usual = str(tmp_path_factory.mktemp("work"))
        for kind in (BovwClassifier, BovwEncoder):
            monkeypatch.setattr(
                kind, "getWorkDir", lambda own: own.getOrDefault("workDir") or usual
            )


def frame(seed, extra=()):
    listed = [(data, label_of(path)) for path, data in collection(8, seed=seed).items()]
    return SparkSession.active().createDataFrame([*listed, *extra], "content binary, name string")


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
    indexer = StringIndexer(inputCol="name", outputCol="label")
    Pipeline(stages=[indexer, *learners()]).save(f"{tmp_path}/a")
    Pipeline.load(f"{tmp_path}/a").fit(training).save(f"{tmp_path}/b c")
    predictions = PipelineModel.load(f"{tmp_path}/b c").transform(frame(1))
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(predictions) == 1


@pytest.mark.every_engine
def test_every_row_of_a_local_table_is_fitted_on(tmp_path):
    def staged(staging, *_):
        return pq.read_table(staging.folder.path)["label"].to_pylist()

    rows = SparkSession.active().sql("VALUES (X'01', 'a'), (X'02', 'b'), (X'03', 'c')")
    assert sorted(fitted(staged, rows, load_settings(str(TINY)), str(tmp_path))) == ["a", "b", "c"]


@pytest.mark.every_engine
def test_text_labels_unreadable_rows_and_the_saved_model(tmp_path):
    mixed = frame(0, [(b"junk", "down"), (None, "down")])
    scene = write_scene(tmp_path / "scene.tif", mosaic([["down"] * 5] * 5))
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
    (refused,) = model.transform(frame(0, [(scene.read_bytes(), "scene")])).tail(1)
    assert (refused.prediction, refused.reason) == (None, "needs_tiles")
    assert Model.load(tmp_path / "model").predict([good[0].content]) == [good[0].name]
    with pytest.raises(InputError, match="holds string, not images' bytes"):
        model.transform(mixed, {model.inputCol: "name"})
    model.setRawPredictionCol("").setProbabilityCol("").setReasonCol("").setPredictionCol("seen")
    assert model.transform(mixed).first()[1:] == (good[0].name,) * 2
    with pytest.raises(Exception, match="UnreadableImageError: unsupported"):
        model.setHandleInvalid("error").transform(mixed.coalesce(1)).collect()


def test_features_are_a_plain_array_on_request():
    images = frame(0)
    model = BovwEncoder().setConfig(str(TINY)).setOutputType("array").fit(images)
    arrays = model.transform(images)
    assert dict(arrays.dtypes)["features"] == "array<float>"
    vectors = model.setOutputType("vector").transform(images)
    assert np.array_equal(arrays.first().features, vectors.first().features.toArray())
    with pytest.raises(TypeError, match="none of vector, array"):
        model.setOutputType("list")


def test_other_columns_pass_unchanged_and_a_stream_is_transformed(spark, model, tmp_path, request):
    fitted = BovwModel(numericLabels=False)
    request.addfinalizer(partial(spark.conf.unset, "spark.sql.session.timeZone"))
    fitted._predictor = Model.load(model)._predictor
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    folder = str(tmp_path / "images")
    frame(0).write.parquet(folder)
    others = {
        "clock": "timestamp_ntz '2024-03-10 02:30:00'",  # That hour is skipped in New York.
        "instant": "timestamp '2024-11-03 06:30:00Z'",  # That one comes twice.
        "a.b": "interval '1-2' year to month",
    }
    given = spark.read.parquet(folder).selectExpr("*", *(f"{v} `{k}`" for k, v in others.items()))
    texts = [f"string(`{name}`)" for name in others] + ["bigint(instant)"]
    found = fitted.transform(given)
    assert found.schema[:5] == given.schema
    assert found.selectExpr(*texts).first() == given.selectExpr(*texts).first()
    stream = spark.readStream.schema("content binary, name string").parquet(folder)
    writer = fitted.transform(stream).writeStream.format("memory").queryName("scored")
    writer = writer.option("checkpointLocation", f"{tmp_path}/state").trigger(availableNow=True)
    writer.start().awaitTermination()
    assert spark.table("scored").where("prediction = name").count() == 24


def test_a_saved_estimator_holds_no_credentials(tmp_path):
    source = "descriptors.dino.source='s3://key:hidden@bucket/a.onnx'"
    estimator = BovwClassifier(
        workDir="abfss://c@a.dfs.core.windows.net/w?sig=hidden", overrides=[source]
    )
    estimator.save(str(tmp_path / "saved"))
    loaded = BovwClassifier.load(str(tmp_path / "saved"))
    assert loaded.getWorkDir() == "abfss://c@a.dfs.core.windows.net/w"
    assert loaded.getOverrides() == ["descriptors.dino.source='s3://bucket/a.onnx'"]
    assert estimator.getOverrides() == [source]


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
