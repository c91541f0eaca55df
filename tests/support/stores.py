"""A server for each store. Files are put there by another client than the product's."""

import base64
import json
import logging
import os
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import boto3
import requests
from azure.storage.blob import ContainerClient, ContentSettings
from hdfs_native import Client
from moto.server import create_backend_app
from werkzeug.serving import make_server

from tests.support.hadoop import USER, mini_cluster
from tests.support.images import write_folder
from tests.support.proxy import proxy
from tests.support.servers import BUILD, free_port, serving

FORBIDDEN = "forbidden"
"""No file with this in its name may be read."""

_ALONE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "no_proxy": "127.0.0.1",
}
_KEYS = {"aws_access_key_id": "administrator", "aws_secret_access_key": "not-a-secret"}


@dataclass
class Served:
    url: str
    environment: dict[str, str]
    put: Callable[[str, bytes], object]
    wrong: dict[str, str] | None = None
    """Changes to the environment, after which the store knows us not."""
    archive: Callable[[str], object] | None = None
    takes_any_key: bool = False
    forbids: bool = True
    put_compressed: Callable[[str, bytes], object] | None = None
    """Stores gzip data with that `Content-Encoding`."""


@contextmanager
def local(folder):
    def put(key, data):
        write_folder(folder, {key: data})
        (folder / key).chmod(0 if FORBIDDEN in key else 0o644)

    yield Served(str(folder), {}, put, forbids=os.geteuid() != 0)


@contextmanager
def minio(folder):
    """The product gets temporary keys, whose policy denies it some objects."""
    url = f"http://127.0.0.1:{free_port()}"
    environment = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    environment |= dict(
        zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), _KEYS.values(), strict=True)
    )
    command = [BUILD / "servers/bin/minio", "server", "data", "--address", url.partition("//")[2]]
    with serving(command, folder / "log", "API:", environment):
        client = _bucket(url)
        rules = [("Allow", "s3:*", "*"), ("Deny", "s3:GetObject", f"bucket/*{FORBIDDEN}*")]
        policy = [
            {"Effect": effect, "Action": action, "Resource": f"arn:aws:s3:::{resource}"}
            for effect, action, resource in rules
        ]
        keys = boto3.client("sts", "us-east-1", endpoint_url=url, **_KEYS).assume_role(
            RoleArn="arn:minio:iam:::role/any",
            RoleSessionName="tests",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": policy}),
        )["Credentials"]
        environment = _s3_environment(url, keys["AccessKeyId"], keys["SecretAccessKey"])
        yield Served(
            "s3a://bucket",
            environment | {"AWS_SESSION_TOKEN": keys["SessionToken"]},
            lambda key, data: client.put_object(Bucket="bucket", Key=key, Body=data),
            wrong={"AWS_SECRET_ACCESS_KEY": "another"},
        )


@contextmanager
def moto(_, faults=None):
    """It takes any key, and has Glacier. `faults` counts down a path's failing GETs."""
    storage = create_backend_app("s3")
    lock = threading.Lock()

    def application(request, respond):
        path = request["PATH_INFO"]
        status = None
        if "HTTP_AUTHORIZATION" not in request:
            status = "403 Forbidden"
        elif request["REQUEST_METHOD"] == "GET" and faults and faults.get(path):
            faults[path] = faults[path] - 1
            status = "500 Internal Server Error"
        if status is None:
            with lock:  # Its threads would share an object's buffer, and serve parts of it.
                return storage(request, respond)
        respond(status, [("Content-Length", "0")])
        return []

    def archive(key):
        where = {"Bucket": "bucket", "Key": key}
        client.copy_object(CopySource=where, StorageClass="GLACIER", **where)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        url = f"http://127.0.0.1:{server.port}"
        client = _bucket(url)
        yield Served(
            "s3://bucket",
            _s3_environment(url, *_KEYS.values()),
            lambda key, data: client.put_object(Bucket="bucket", Key=key, Body=data),
            wrong={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
            archive=archive,
            put_compressed=lambda key, data: client.put_object(
                Bucket="bucket", Key=key, Body=data, ContentEncoding="gzip"
            ),
            takes_any_key=True,
            forbids=False,
        )
    finally:
        server.shutdown()


@contextmanager
def gcs(folder):
    """The emulator asks for no credentials, so proxies answer as the JSON API's documents say."""
    port = free_port()
    front = free_port()
    locked = free_port()
    url = f"http://127.0.0.1:{front}"

    def error(status, message):
        body = json.dumps({"error": {"code": status, "message": message}}).encode()
        return status, {"content-type": "application/json"}, body

    def forbid(method, path):
        if method == "GET" and FORBIDDEN in path.partition("?")[0]:
            return error(403, "Caller does not have storage.objects.get access.")
        return None

    def put(key, data, **more):
        upload = f"http://127.0.0.1:{port}/upload/storage/v1/b/bucket/o"
        params = {"uploadType": "media", "name": key, **more}
        requests.post(upload, data, params=params).raise_for_status()

    command = [BUILD / "gcs/fake-gcs-server", "-scheme", "http", "-backend", "memory"]
    command += ["-host", "127.0.0.1", "-port", str(port), "-external-url", url]
    with (
        serving(command, folder / "log", "server started"),
        proxy(front, port, forbid),
        proxy(locked, port, lambda *_: error(401, "Invalid Credentials")),
    ):
        requests.post(f"{url}/storage/v1/b", json={"name": "bucket"}).raise_for_status()
        wrong = {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{locked}"}
        yield Served(
            "gs://bucket",
            {"STORAGE_EMULATOR_HOST": url},
            put,
            wrong,
            takes_any_key=True,
            put_compressed=partial(put, contentEncoding="gzip"),
        )


@contextmanager
def azure(folder):
    """Azurite knows keys but no roles, so a proxy answers as a role's refusal is documented."""
    port = free_port()
    front = free_port()
    key, other = (base64.b64encode(each * 32).decode() for each in (b"a", b"b"))

    def forbid(method, path):
        if method in ("GET", "HEAD") and FORBIDDEN in path.partition("?")[0]:
            return 403, {"x-ms-error-code": "AuthorizationPermissionMismatch"}, b""
        return None

    command = [BUILD / "azurite/node_modules/.bin/azurite-blob", "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"account:{key}"}
    with (
        serving(command, folder / "log", "successfully listens", environment),
        proxy(front, port, forbid),
    ):
        credential = {"account_name": "account", "account_key": key}
        client = ContainerClient(f"http://127.0.0.1:{port}/account", "photos", credential)
        client.create_container()
        yield Served(
            "abfss://photos@account.dfs.core.windows.net",
            {
                "AZURE_STORAGE_SERVICE_ENDPOINT": f"http://127.0.0.1:{front}/account",
                "AZURE_STORAGE_KEY": key,
            },
            lambda name, data: client.upload_blob(name, data, overwrite=True),
            wrong={"AZURE_STORAGE_KEY": other},
            archive=lambda name: client.get_blob_client(name).set_standard_blob_tier("Archive"),
            put_compressed=partial(
                client.upload_blob, content_settings=ContentSettings(content_encoding="gzip")
            ),
        )


@contextmanager
def hdfs(folder):
    with mini_cluster(folder) as hadoop:
        client = Client(hadoop.url)

        def put(key, data):
            client.mkdirs(f"/{key}".rpartition("/")[0], 0o777, create_parent=True)
            with client.create(f"/{key}") as file:
                file.write(data)
            if FORBIDDEN in key:
                client.set_permission(f"/{key}", 0)

        yield Served(hadoop.url, {"HADOOP_USER_NAME": USER}, put)


def _bucket(url):
    client = boto3.client("s3", "us-east-1", endpoint_url=url, **_KEYS)
    client.create_bucket(Bucket="bucket")
    return client


def _s3_environment(url, key, secret):
    keys = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": ""}
    return _ALONE | keys | {"AWS_ENDPOINT_URL": url}
