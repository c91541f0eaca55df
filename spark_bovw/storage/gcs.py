"""Google Cloud Storage."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from typing import IO, Any
from urllib.parse import parse_qsl, urlencode

from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError
from spark_bovw.storage.arrow import Bucket, from_uri
from spark_bovw.storage.base import Downloaded, Opened, Stat, Store

_CREDENTIALS = "a service account, on the machine or in GOOGLE_APPLICATION_CREDENTIALS"
_WRONG_CREDENTIALS = re.compile(r"UNAUTHENTICATED|OAuth2 access token|credentials file")
_RETRY_SECONDS = 60  # Its own limit is a quarter of an hour.


class Gcs(Bucket):
    def stat(self, path: str) -> Stat | None:
        """To ask about the bucket itself takes more than a role for its objects."""
        return super().stat(path) if path else Stat("", True)

    def scan(self, path: str) -> Iterator[Stat]:
        """pyarrow's shallow listing leaves out each folder that has no marker object."""
        return self._scan_all_keys(path)

    def open(self, path: str) -> Opened:
        file: Any = super().open(path)
        # pyarrow gives a closed file where its first read has failed. The download says why.
        if file.closed or file.metadata().get("Content-Encoding") == b"gzip":
            return Downloaded(partial(self._download, path))
        opened: Opened = file
        return opened

    def read(self, path: str, at_most: int | None) -> bytes:
        """A seekable file takes two requests, and stops all other threads during the second."""
        with self._system.open_input_stream(self._root + path, compression=None) as file:
            data: bytes = file.read(at_most)
        return data

    def explain(self, error: Exception, path: str) -> Exception:
        if _WRONG_CREDENTIALS.search(str(error)):
            return InputError(f"the credentials are missing or wrong. Give {_CREDENTIALS}")
        if "PERMISSION_DENIED" in str(error):
            return PermissionError(
                f"access is denied. Give the driver and the executors {_CREDENTIALS}, with the "
                "role Storage Object User"
            )
        if "mismatched hashes" in str(error):
            return OSError(
                "what arrived does not match its checksum. If the object is stored with "
                "Content-Encoding: gzip, upload it uncompressed; otherwise try again"
            )
        return error

    def _download(self, path: str, target: IO[bytes]) -> None:
        with self._system.open_input_stream(self._root + path, compression=None) as file:
            shutil.copyfileobj(file, target)


def connect(address: Address) -> Store:
    options: dict[str, object] = {"retry_limit_seconds": _RETRY_SECONDS}
    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        scheme, _, host = emulator.rpartition("://")
        options |= {"scheme": scheme or "http", "endpoint_override": host}
        address = address._replace(user="anonymous@")
    query = urlencode(options | dict(parse_qsl(address.query[1:])))
    return Gcs(*from_uri(address._replace(query=f"?{query}"), "check the URI's options"))
