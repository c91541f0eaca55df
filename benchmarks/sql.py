"""`Model.register` against `spark_bovw.ml`'s `transform`, in one local Spark session."""

from pyspark.sql import SparkSession

from benchmarks.support.commands import train
from benchmarks.support.data import SCENES, WORK
from benchmarks.support.tables import publish
from benchmarks.support.timing import interleave, with_range
from spark_bovw import Model
from spark_bovw.engine.spark.session import start_context
from spark_bovw.ml import BovwModel
from spark_bovw.storage.location import Location

_IMAGES = 2000
_ROUNDS = 4


def main() -> None:
    run = WORK / "drift-run"
    train(SCENES, "default", run)
    start_context("local[*]")
    spark = SparkSession.builder.getOrCreate()
    rows = [(image,) for image in SCENES.sample(_IMAGES)]
    images = spark.createDataFrame(rows, "content binary").cache()
    Model.load(run).register(spark, "classify")
    stage = BovwModel(numericLabels=False)
    stage._load(Location.parse(run))
    in_sql = images.selectExpr("classify(content).label")
    transformed = stage.transform(images).select("prediction")
    assert list(map(tuple, in_sql.collect())) == list(map(tuple, transformed.collect()))
    ours, theirs = interleave(in_sql.collect, transformed.collect, rounds=_ROUNDS, warm_up=False)
    header = ["Images a second in SQL", "That rate over `transform`'s"]
    cells = with_range(_IMAGES / ours, 0), with_range(theirs / ours, 2)
    publish("benchmarks.md", "sql", header, [cells])


if __name__ == "__main__":
    main()
