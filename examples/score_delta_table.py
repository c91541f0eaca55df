"""Label the images in one Delta table, and append the predictions to another.

    spark-submit examples/score_delta_table.py MODEL IMAGES PREDICTIONS

IMAGES has the columns `path` and `content`, as Spark's binaryFile source gives them. The session
needs Delta Lake. Each run labels only the rows that were added since the last one.
"""

import sys

from pyspark.sql import SparkSession

from spark_bovw import Model

model, images, predictions = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
Model.load(model).register(spark, "classify")

spark.readStream.format("delta").load(images).createOrReplaceTempView("images")
labelled = spark.sql("SELECT path, found.* FROM (SELECT path, classify(content) found FROM images)")
writer = labelled.writeStream.format("delta").trigger(availableNow=True)
stream = writer.start(predictions, checkpointLocation=f"{predictions}/_checkpoint")
stream.awaitTermination()
