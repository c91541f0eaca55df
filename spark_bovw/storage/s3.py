"""Amazon S3, and servers that speak as it does."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from spark_bovw.common.uris import Address
from spark_bovw.errors import ArchivedError, InputError
from spark_bovw.storage.arrow import Bucket, as_stat, from_uri
from spark_bovw.storage.base import ODD_NAMES, Opened, ReplacedError, Stat, Store, read_and_close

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


class S3(Bucket):
    time_step = 1  # pyarrow's listing leaves out the ETags, but only S3 can set an object's time.

    def scan(self, path: str) -> Iterator[Stat]:
        listed = self._listed(path)
        # pyarrow gives the prefix `a//` as the folder `a` itself.
        if any(info.path[len(self._root + path) + 1 :] in ODD_NAMES for info in listed):
            return self._scan_all_keys(path)
        return map(as_stat, listed)

    def open(self, path: str) -> Opened:
        return _CheckedObject(partial(super().open, path))

    def read(self, path: str, at_most: int | None) -> bytes:
        """An image is spared the check: if one is replaced, the next job reads it again."""
        if at_most is None:
            return super().read(path, None)
        return read_and_close(_Object(super().open(path)), at_most)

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


class _Object:
    def __init__(self, file: Any) -> None:
        self._file, self.size = file, file.size

    def read_at(self, count: int, offset: int, /) -> bytes:
        start = max(0, min(offset, self.size() - _LEAST_READ))
        buffer = bytearray(min(max(count, _LEAST_READ), self.size() - start))
        self._file.seek(start)
        found = self._file.readinto(buffer) if buffer else 0
        return bytes(memoryview(buffer)[offset - start : found][:count])

    def close(self) -> None:
        self._file.close()


class _CheckedObject(_Object):
    """pyarrow takes each range from whichever version is there, so one more request compares."""

    def __init__(self, open_file: Callable[[], Any]) -> None:
        super().__init__(open_file())
        self._open_file, self._version = open_file, self._file.metadata().get("ETag")

    def close(self) -> None:
        super().close()
        with suppress(FileNotFoundError), self._open_file() as latest:
            if latest.metadata().get("ETag") != self._version:
                raise ReplacedError


def connect(address: Address) -> Store:
    remedy = "check the bucket's name; for a server other than Amazon's, set AWS_ENDPOINT_URL"
    return S3(*from_uri(address._replace(scheme="s3"), remedy))
