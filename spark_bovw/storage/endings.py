"""Telling from its last bytes that a file was cut or zeroed, as by a power cut or a failed copy."""

import io
from contextlib import suppress
from posixpath import splitext

from spark_bovw.storage.location import Location

_LAST_BYTES = 22  # the length of the record that ends a zip file
_MARKS = {".parquet": b"PAR1", ".npz": b"PK\x05\x06", ".json": b"}"}


def is_cut(file: Location) -> bool:
    """Whether a local file of ours lacks the mark near its end that its format has.

    A store is not asked. That would take a request for each file, and its objects are never cut.
    """
    mark = _MARKS.get(splitext(file.name)[1])
    if file.scheme or mark is None:
        return False
    with suppress(FileNotFoundError), file.open() as stream:
        stream.seek(-_LAST_BYTES, io.SEEK_END)
        return mark not in stream.read()
    return False
