"""`Model.register`, on each kind of Spark session."""

import pytest

from spark_bovw import Model
from tests.support.images import collection

pytestmark = pytest.mark.every_engine

FILES = collection(2, seed=9)
QUERY = "SELECT path, found.* FROM (SELECT path, classify(content) found FROM images)"


@pytest.fixture
def images(spark, model):
    Model.load(model).register(spark, "classify")
    rows = [*FILES.items(), ("junk", b"junk"), ("null", None)]
    return spark.createDataFrame(rows, "path string, content binary")


def check(found, model):
    rows = {row.path: row for row in found}
    loaded = Model.load(model)
    own = [rows[path] for path in FILES]
    assert [(row.label, row.decision) for row in own] == [
        (label, decision) for label, decision, _ in loaded.decide(FILES.values())
    ]
    expected = loaded.probabilities(FILES.values()).max(axis=1)
    assert [row.probability for row in own] == pytest.approx(expected, abs=1e-5)
    assert (rows["junk"].label, rows["junk"].reason) == (None, "unsupported")
    assert (rows["null"].label, rows["null"].reason) == (None, "missing")


def test_a_query_gives_the_models_own_answers(spark, images, model):
    images.createOrReplaceTempView("images")
    check(spark.sql(QUERY).collect(), model)
    counts = "SELECT classify(content).label, count(*) FROM images GROUP BY 1"
    assert dict(spark.sql(counts).collect()) == {"across": 2, "down": 2, "slant": 2, None: 2}


def test_a_stream_gives_them_too(spark, images, model, tmp_path):
    images.write.parquet(f"{tmp_path}/in")
    spark.readStream.schema(images.schema).parquet(f"{tmp_path}/in").createOrReplaceTempView(
        "images"
    )
    writer = spark.sql(QUERY).writeStream.format("parquet").trigger(availableNow=True)
    writer.start(f"{tmp_path}/out", checkpointLocation=f"{tmp_path}/checkpoint").awaitTermination()
    check(spark.read.parquet(f"{tmp_path}/out").collect(), model)
