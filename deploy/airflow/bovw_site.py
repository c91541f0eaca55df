"""Your site: edit these. They are the defaults of both DAGs, which scheduled runs use."""

import os

TRAINING_IMAGES = "s3://my-bucket/labelled"
HOLDOUT_IMAGES = "s3://my-bucket/holdout"  # fixed, and never trained on
NEW_IMAGES = "s3://my-bucket/incoming"

RUNS = "s3://my-bucket/bovw/runs"
PUBLISHED = "s3://my-bucket/bovw/published"
PREDICTIONS = "s3://my-bucket/bovw/predictions"

TRAINING_SCHEDULE = None
SCORING_SCHEDULE = "@daily"

CONNECTION = "spark_default"  # It names the master.
JOBS = os.environ.get("SPARK_BOVW_JOBS", "/opt/spark-bovw/jobs")

# More arguments for SparkSubmitOperator. For a standalone or YARN cluster, for example:
#   {"archives": "/opt/spark-bovw/environment.tar.gz#environment",
#    "properties_file": "/opt/spark-bovw/conf/spark/standalone.properties"}
SUBMIT: dict[str, object] = {}
