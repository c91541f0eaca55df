"""Your site: edit these. They are the defaults of the DAGs, which scheduled runs use."""

import json
import os

TRAINING_IMAGES = "s3://my-bucket/labelled"
HOLDOUT_IMAGES = "s3://my-bucket/holdout"  # fixed, and never trained on
NEW_IMAGES = "s3://my-bucket/incoming"
# The folder in NEW_IMAGES that each day's images go to, as a pattern for strftime in UTC, such as
# "%Y/%m/%d". A scheduled run then lists only the latest days. With None, it lists all.
DAILY_FOLDER: str | None = os.environ.get("SPARK_BOVW_DAILY_FOLDER")

RUNS = "s3://my-bucket/bovw/runs"
PUBLISHED = "s3://my-bucket/bovw/published"
PREDICTIONS = "s3://my-bucket/bovw/predictions"
INDEX = "s3://my-bucket/bovw/index"  # of NEW_IMAGES
DUPLICATES = "s3://my-bucket/bovw/duplicates"

TRAINING_SCHEDULE = None
SCORING_SCHEDULE = "@daily"
INDEXING_SCHEDULE = "0 2 * * *"

CONNECTION = "spark_default"  # It names the master.
JOBS = os.environ.get("SPARK_BOVW_JOBS", "/opt/spark-bovw/jobs")

# More arguments for SparkSubmitOperator. For YARN in cluster mode, for example:
#   {"deploy_mode": "cluster",
#    "archives": "/opt/spark-bovw/environment.tar.gz#environment",
#    "properties_file": "/opt/spark-bovw/conf/spark/yarn-cluster.properties"}
SUBMIT: dict[str, object] = json.loads(os.environ.get("SPARK_BOVW_SUBMIT", "{}"))
