import io
import json

import boto3
import pytest

from tests.support.commands import TINY, metrics, rows
from tests.support.servers import driver_environment, properties, s3_server, submit

pytestmark = pytest.mark.slow

FAULTS = {}
ISOLATED = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "no_proxy": "127.0.0.1",
}


@pytest.fixture(scope="module")
def s3(files):
    with s3_server(FAULTS) as url:
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        client = boto3.client("s3", "us-east-1", endpoint_url=url, **keys)
        client.create_bucket(Bucket="bucket")
        for path, data in files.items():
            client.put_object(Bucket="bucket", Key=f"my images/{path}", Body=data)
        client.put_object(Bucket="bucket", Key="tiny.toml", Body=TINY.read_bytes())
        yield client


def on_s3(s3, job, folder, *, keys=True, **options):
    """The keys are given as Spark properties alone, as they are on most clusters."""
    conf = {"endpoint": s3.meta.endpoint_url} | (
        {"access.key": "dummy", "secret.key": "dummy"} if keys else {}
    )
    spark = [
        "--master",
        "local[2]",
        *properties({f"spark.hadoop.fs.s3a.{k}": v for k, v in conf.items()}),
    ]
    return submit(
        job, spark=spark, environment=driver_environment(**ISOLATED), cwd=folder, **options
    )


def fetch(s3, key):
    return io.BytesIO(s3.get_object(Bucket="bucket", Key=key)["Body"].read())


def test_a_whole_run_and_its_predictions_live_in_the_bucket(s3, finished, tmp_path):
    FAULTS["/bucket/my images/down/001.png"] = 2
    options = {"images": "s3://bucket/my images", "config": "s3://bucket/tiny.toml"}
    for job, out in (("ingest", "run"), ("run", "run"), ("predict", "scored")):
        model = {"model": "s3://bucket/run/model"} if job == "predict" else {}
        ended = on_s3(s3, job, tmp_path, out=f"s3a://bucket/{out}", **model, **options)
        assert ended.returncode == 0, ended.stdout[-3000:]
        assert ("ingest: skipped" in ended.stdout) == (job == "run")
    assert not any(FAULTS.values())
    assert json.load(fetch(s3, "run/metrics.json")) == metrics(finished)
    assert b"data:image/jpeg" in fetch(s3, "run/report.html").read()
    predictions = rows(fetch(s3, "scored/predictions/part-0.parquet"))
    assert [row["label"] for row in predictions.values()] == [
        name.split("/")[0] for name in predictions
    ]
    assert len(predictions) == 30
    assert not list(tmp_path.iterdir())


def test_a_lasting_error_fails_the_job_and_rejects_no_image(s3, model, tmp_path):
    FAULTS["/bucket/my images/down/002.png"] = 10**6
    ended = on_s3(
        s3, "predict", tmp_path, model=model, images="s3://bucket/my images", out=tmp_path
    )
    FAULTS.clear()
    assert ended.returncode == 1
    assert "error: s3://bucket/my images/down/002.png" in ended.stdout
    assert not (tmp_path / "predictions").exists()


def test_missing_credentials_say_what_to_add(s3, tmp_path):
    ended = on_s3(s3, "ingest", tmp_path, keys=False, images="s3://bucket/my images", out=tmp_path)
    assert ended.returncode == 2
    assert "AWS_ACCESS_KEY_ID" in ended.stdout
    assert "Traceback" not in ended.stdout
