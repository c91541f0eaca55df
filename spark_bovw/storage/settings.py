"""Translating Spark's Hadoop properties into the environment variables that the stores read."""

import os
import re
from collections.abc import Mapping

DEFAULT_FS, RETRY_SECONDS = "SPARK_BOVW_DEFAULT_FS", "SPARK_BOVW_RETRY_SECONDS"

_VARIABLES = {
    "fs.s3a.access.key": "AWS_ACCESS_KEY_ID",
    "fs.s3a.secret.key": "AWS_SECRET_ACCESS_KEY",
    "fs.s3a.session.token": "AWS_SESSION_TOKEN",
    "fs.s3a.endpoint": "AWS_ENDPOINT_URL_S3",
    "fs.s3a.endpoint.region": "AWS_REGION",
    "fs.gs.auth.service.account.json.keyfile": "GOOGLE_APPLICATION_CREDENTIALS",
    "google.cloud.auth.service.account.json.keyfile": "GOOGLE_APPLICATION_CREDENTIALS",
    "fs.azure.account.key": "AZURE_STORAGE_KEY",
    "fs.azure.sas.fixed.token": "AZURE_STORAGE_SAS_TOKEN",
    "fs.defaultFS": DEFAULT_FS,
}
_USES_TLS = "fs.s3a.connection.ssl.enabled"
_FOR_AN_ACCOUNT = re.compile(r"(fs\.azure\..+)\.(\w+)\.(?:dfs|blob)\.core\..+")
# The variables passed on to executors. Those that name a file are not, as executors may lack it.
_HANDED_ON = re.compile(
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|ENDPOINT_URL(_S3|_STS)?|(DEFAULT_)?REGION)"
    rf"|AWS_EC2_METADATA_DISABLED|{RETRY_SECONDS}"
    r"|AZURE_(STORAGE_\w+|CLIENT_ID|CLIENT_SECRET|TENANT_ID)|STORAGE_EMULATOR_HOST|HADOOP_USER_NAME"
)

PROPERTIES = rf"^(spark\.hadoop\.)?({'|'.join(map(re.escape, [*_VARIABLES, _USES_TLS]))})"
"""A pattern for the names of all that `variables` reads."""


def variables(properties: Mapping[str, str]) -> dict[str, str]:
    """Return the storage variables for every process. Properties override this process's own."""
    found = {name: value for name, value in os.environ.items() if _HANDED_ON.fullmatch(name)}
    # A property that still has the prefix was set on a running SparkSession, so it is newer.
    prefix = "spark.hadoop."
    ordered = sorted(properties, key=lambda name: name.startswith(prefix))
    properties = {name.removeprefix(prefix): properties[name] for name in ordered}
    for name, value in properties.items():
        account = _FOR_AN_ACCOUNT.fullmatch(name)
        variable = _VARIABLES.get(account[1] if account else name)
        if variable == "AWS_ENDPOINT_URL_S3" and value and "://" not in value:
            value = f"{'http' if properties.get(_USES_TLS) == 'false' else 'https'}://{value}"
        if variable == DEFAULT_FS and not value.startswith(("hdfs:", "viewfs:")):
            continue
        if variable and value:
            found[f"{variable}_{account[2].upper()}" if account else variable] = value
    return found
