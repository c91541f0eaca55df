"""Refusing to store a new URL that may hold a secret. One that is stored already stays usable."""

from collections.abc import Iterable
from itertools import islice

import pyarrow as pa

from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, schema_of, values_of
from spark_bovw.common.uris import is_url, why_not_stored, without_secrets
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.ledger import Ledger

MAY_HAVE_OPTIONS = "regexp_extract(lower(file), '^(https?://.*[?;#])', 1) != ''"

_FILES = schema_of("file")
_FIRST_ROWS = 64


def refuse_secrets(new_entries: Table) -> None:
    files = new_entries.where(MAY_HAVE_OPTIONS).select("file")
    _refuse(row.file for row in files.apply(_first_doubtful, _FILES).top(1, "file").rows())


def refuse_secrets_early(archive: Archive, ledger: Ledger, options: IngestOptions) -> None:
    """Check a table's first rows for a new output, since listing it asks for each of its URLs."""
    if archive.is_manifest and not ledger.segments:
        _refuse(row.file for row in islice(archive.rows(options), _FIRST_ROWS))


def _refuse(files: Iterable[str]) -> None:
    if url := next(filter(_is_doubtful, files), None):
        raise InputError(f"the URL of {without_secrets(url)} {why_not_stored(url)}")


def _is_doubtful(file: str) -> bool:
    return is_url(file) and without_secrets(file) != file


def _first_doubtful(batches: Batches) -> Batches:
    first = min(filter(_is_doubtful, values_of(batches, "file")), default=None)
    if first:
        yield pa.table([[first]], schema=_FILES)
