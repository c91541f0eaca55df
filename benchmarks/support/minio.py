"""MinIO on loopback, with one bucket."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.support.data import ROOT

HOST = "127.0.0.1"
_KEY = "benchmarks"
BUCKET = "images"


@contextmanager
def minio(folder: Path) -> Iterator[int]:
    """Gives the server's port. The variables for S3 point at it from now on."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    os.environ |= {
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _KEY,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    (folder / BUCKET).mkdir(parents=True)
    settings = dict.fromkeys(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), _KEY)
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder / ".home")}
    command = [f"{ROOT}/build/servers/bin/minio", "server", "--quiet", f"--address={HOST}:{port}"]
    with subprocess.Popen([*command, str(folder)], env=settings) as server:
        try:
            time.sleep(3)
            yield port
        finally:
            server.kill()
