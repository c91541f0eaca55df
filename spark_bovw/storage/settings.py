"""Translating Spark's Hadoop properties into the environment variables that the stores read."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping

from spark_bovw.common.uris import URL_OPTIONS
from spark_bovw.storage.s3_endpoints import is_central, region_of

DEFAULT_FS = "SPARK_BOVW_DEFAULT_FS"
RETRY_SECONDS = "SPARK_BOVW_RETRY_SECONDS"

_S3_KEYS = {
    "access.key": "AWS_ACCESS_KEY_ID",
    "secret.key": "AWS_SECRET_ACCESS_KEY",
    "session.token": "AWS_SESSION_TOKEN",
}
_USES_TLS = "connection.ssl.enabled"
_S3_OPTIONS = "|".join(map(re.escape, [*_S3_KEYS, "endpoint", "endpoint.region", _USES_TLS]))
_FOR_S3 = re.compile(rf"fs\.s3a\.(?:bucket\.(.+?)\.)?({_S3_OPTIONS})")
_FOUND_BY_THE_SDK = ("", "sdk", "ec2")  # values of `endpoint.region` that name no region
_VARIABLES = {
    "fs.gs.auth.service.account.json.keyfile": "GOOGLE_APPLICATION_CREDENTIALS",
    "google.cloud.auth.service.account.json.keyfile": "GOOGLE_APPLICATION_CREDENTIALS",
    "fs.azure.account.key": "AZURE_STORAGE_KEY",
    "fs.azure.sas.fixed.token": "AZURE_STORAGE_SAS_TOKEN",
    "fs.defaultFS": DEFAULT_FS,
}
_FOR_AN_ACCOUNT = re.compile(r"(?P<option>fs\.azure\..+)\.(?P<account>\w+)\.(?:dfs|blob)\.core\..+")
# The variables passed on to executors. Those that name a file are not, as executors may lack it.
_HANDED_ON = re.compile(
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|ENDPOINT_URL(_S3|_STS)?|(DEFAULT_)?REGION)"
    rf"|AWS_EC2_METADATA_DISABLED|{RETRY_SECONDS}|{URL_OPTIONS}"
    r"|AZURE_(STORAGE_\w+|CLIENT_ID|CLIENT_SECRET|TENANT_ID)|STORAGE_EMULATOR_HOST|HADOOP_USER_NAME"
)

_OTHERS = "|".join(map(re.escape, _VARIABLES))
PROPERTIES = rf"^(spark\.hadoop\.)?({_FOR_S3.pattern}|{_OTHERS})"
"""A pattern for the names of all that `variables` reads."""


def variables(properties: Mapping[str, str]) -> dict[str, str]:
    """Return the storage variables for every process. Properties override this process's own."""
    found = {name: value for name, value in os.environ.items() if _HANDED_ON.fullmatch(name)}
    # A property that still has the prefix was set on a running SparkSession, so it is newer.
    prefix = "spark.hadoop."
    ordered = sorted(properties, key=lambda name: name.startswith(prefix))
    properties = {name.removeprefix(prefix): properties[name] for name in ordered}
    for name, value in properties.items():
        match = _FOR_AN_ACCOUNT.fullmatch(name)
        variable = _VARIABLES.get(match["option"] if match else name)
        if variable == DEFAULT_FS and not value.startswith(("hdfs:", "viewfs:")):
            continue
        if variable and match:
            variable += f"_{match['account'].upper()}"
        if variable and value:
            found[variable] = value
    return found | _s3_variables(properties)


def for_bucket(variable: str, bucket: str) -> str:
    """The name of the variable that holds one bucket's own value. A shell must accept it."""
    return f"{variable}_FOR_{bucket.encode().hex().upper()}"


def _s3_variables(properties: Mapping[str, str]) -> dict[str, str]:
    """As in Hadoop, `fs.s3a.bucket.NAME.OPTION` overrides `fs.s3a.OPTION` for that bucket."""
    by_bucket: dict[str | None, dict[str, str]] = defaultdict(dict)
    for name, value in properties.items():
        if match := _FOR_S3.fullmatch(name):
            bucket, option = match.groups()
            by_bucket[bucket][option] = value.strip()
    general = by_bucket.pop(None, {})
    # Spark 3.5 sets this endpoint by itself, so it must not displace the user's variables.
    if is_central(general.get("endpoint", "")):
        del general["endpoint"]
    found = _from_s3_options(general)
    for bucket, own in by_bucket.items():
        assert bucket
        for variable, value in _from_s3_options(general | own).items():
            found[for_bucket(variable, bucket)] = value
    return found


def _from_s3_options(options: Mapping[str, str]) -> dict[str, str]:
    found = {variable: options[name] for name, variable in _S3_KEYS.items() if options.get(name)}
    endpoint = options.get("endpoint", "")
    region = options.get("endpoint.region", "")
    if endpoint:
        scheme = "http" if options.get(_USES_TLS, "").lower() == "false" else "https"
        found["AWS_ENDPOINT_URL_S3"] = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
    if region.lower() in _FOUND_BY_THE_SDK:
        region = region_of(endpoint) or ""
    if region:
        found["AWS_REGION"] = region
    return found
