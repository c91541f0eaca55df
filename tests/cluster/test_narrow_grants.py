"""Whole jobs under grants that cover only what lies below their folders."""

import json
import re

import boto3
import pytest

from spark_bovw.storage.location import Location
from tests.support import stores
from tests.support.commands import TINY, cli, rows, train
from tests.support.credentials import environment
from tests.support.proxy import proxy
from tests.support.servers import free_port

pytestmark = pytest.mark.slow

FOLDERS = ("photos", "jobs/run", "jobs/index", "jobs/scored")


def check_the_jobs(store, files):
    images, run, index, scored = (Location.parse(f"{store.url}/{name}") for name in FOLDERS)
    train(images, run)
    for _ in range(2):
        cli("index", images=images, out=index, config=TINY)
        cli("predict", model=run, images=images, out=scored)
    assert rows(index / "images").keys() == rows(scored / "predictions").keys() == files.keys()


def test_an_s3_policy_for_what_lies_below_the_folders(files, tmp_path):
    below = [f"{name}/*" for name in FOLDERS]
    objects = {"Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]}
    objects["Resource"] = [f"arn:aws:s3:::bucket/{each}" for each in below]
    listing = {"Action": "s3:ListBucket", "Resource": "arn:aws:s3:::bucket"}
    listing["Condition"] = {"StringLike": {"s3:prefix": below}}
    policy = [each | {"Effect": "Allow"} for each in (objects, listing)]
    with stores.minio(tmp_path) as store, environment(store.environment):
        for path, data in files.items():
            store.put(f"photos/{path}", data)
        url = store.environment["AWS_ENDPOINT_URL"]
        keys = boto3.client("sts", "us-east-1", endpoint_url=url, **stores._KEYS).assume_role(
            RoleArn="arn:minio:iam:::role/any",
            RoleSessionName="tests",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": policy}),
        )["Credentials"]
        narrow = {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }
        with environment(narrow):
            check_the_jobs(store, files)
            outside = cli("inspect", images=f"{store.url}/private", expect=2)
    assert "AccessDenied" in outside.stderr


@pytest.mark.parametrize(
    ("serve", "variable"),
    [(stores.gcs, "STORAGE_EMULATOR_HOST"), (stores.azure, "AZURE_STORAGE_SERVICE_ENDPOINT")],
)
def test_a_grant_by_prefix_on_gcs_and_azure(serve, variable, files, tmp_path):
    granted = re.compile(rf"(/o/|/account/photos/|prefix=|name=)({'|'.join(FOLDERS)})/")

    def refusal(_method, path):
        if granted.search(path):
            return None
        return 403, {"x-ms-error-code": "AuthorizationPermissionMismatch"}, b""

    with serve(tmp_path) as store:
        for path, data in files.items():
            store.put(f"photos/{path}", data)
        url = store.environment[variable]
        port = free_port()
        behind = re.search(r":(\d+)", url)[1]
        with (
            proxy(port, int(behind), refusal),
            environment(store.environment | {variable: url.replace(behind, str(port))}),
        ):
            check_the_jobs(store, files)
