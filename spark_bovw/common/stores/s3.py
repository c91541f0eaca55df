"""Amazon S3, and servers that speak as it does."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spark_bovw.common.stores.arrow import as_stat, from_uri
from spark_bovw.common.stores.base import ODD_NAMES, Opened, Stat, Store
from spark_bovw.common.stores.buckets import Bucket
from spark_bovw.common.uris import Address
from spark_bovw.errors import ArchivedError, InputError

_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, or an instance role"
_WRONG_CREDENTIALS = re.compile(
    r"INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|ExpiredToken|InvalidToken|INVALID_CLIENT_TOKEN"
)
_WRONG_REGION = re.compile(r"HTTP status 301|PermanentRedirect|AuthorizationHeaderMalformed")
_DENIED = re.compile(r"ACCESS_DENIED|HTTP status 403")
# The client reads a refusal back from the buffer that was meant for the object, and loses it unless
# that is long enough and clean. So no read is shorter than this, unless the object is.
_LEAST_READ = 4096
_LOST_REFUSAL = "Failed to flush response stream"
_READS = 20


class S3(Bucket):
    def scan(self, path: str) -> Iterator[Stat]:
        listed = self._listed(path)
        # pyarrow gives the prefix `a//` as the folder `a` itself.
        if any(info.path[len(self._root + path) + 1 :] in ODD_NAMES for info in listed):
            return self._scan_all_keys(path)
        return map(as_stat, listed)

    def open(self, path: str) -> Opened:
        return _Object(super().open(path))

    def read(self, path: str, at_most: int | None) -> bytes:
        """A file's size and its bytes come in two requests, and it may be replaced between them."""
        if at_most is not None:  # an image
            return super().read(path, at_most)
        for _ in range(_READS):
            version = self._version(path)
            with suppress(FileNotFoundError):
                data = super().read(path, None)
                if self._version(path) == version:
                    return data
        raise OSError("it keeps being replaced as it is read")

    def explain(self, error: Exception, path: str) -> Exception:
        text = str(error)
        if re.search(r"(ACCESS_DENIED|HTTP status 40[03]\)?) during Head", text):
            try:  # An answer to HEAD has no body, to say whose fault it is. A listing's has.
                self._listed(f"{path}/-")
            except OSError as other:
                text += str(other)
        if "NO_SUCH_BUCKET" in text:
            return InputError(f"there is no bucket named {self._root}")
        if cause := _WRONG_CREDENTIALS.search(text):
            return InputError(f"the credentials are wrong ({cause[0]}). Give {_CREDENTIALS}")
        if _WRONG_REGION.search(text):
            return InputError("the bucket is in another region; add ?region=NAME to its URI")
        if re.search(
            r"INVALID_OBJECT_STATE|not valid for the object's (storage class|access tier)", text
        ):
            return ArchivedError("it is in Glacier; restore it")
        if _DENIED.search(text) or _LOST_REFUSAL in text:
            return PermissionError(
                f"access is denied. Give the driver and the executors {_CREDENTIALS}"
            )
        return error

    def _version(self, path: str) -> object:
        with self._system.open_input_file(self._root + path) as file:
            return file.metadata()


class _Object:
    def __init__(self, file: Any) -> None:
        self._file, self.size, self.close = file, file.size, file.close

    def read_at(self, count: int, offset: int, /) -> bytes:
        start = max(0, min(offset, self.size() - _LEAST_READ))
        buffer = bytearray(min(max(count, _LEAST_READ), self.size() - start))
        self._file.seek(start)
        found = self._file.readinto(buffer) if buffer else 0
        return bytes(memoryview(buffer)[offset - start : found][:count])


def connect(address: Address) -> Store:
    remedy = "check the bucket's name; for a server other than Amazon's, set AWS_ENDPOINT_URL"
    return S3(*from_uri(address._replace(scheme="s3"), remedy))
