"""What `forget` tells a derived table: which images must go."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.console import log
from spark_bovw.common.types import Mask
from spark_bovw.engine import Engine
from spark_bovw.errors import DamagedFileError
from spark_bovw.storage.location import Location

_KEYS = schema_of("location", "hash")


@dataclass(frozen=True)
class ImageSet:
    """Some images. A row is about one of them if it has its `hash` or its `location`."""

    hashes: frozenset[str]
    locations: frozenset[str] = frozenset()

    def among(self, rows: pa.Table) -> Mask:
        rows = padded(rows, _KEYS)
        has_hash = pc.is_in(rows["hash"], self._hash_array)
        has_location = pc.is_in(rows["location"], self._location_array)
        mask: Mask = pc.or_(has_hash, has_location).to_numpy()
        return mask

    def without(self, rows: pa.Table) -> pa.Table:
        return rows.filter(~self.among(rows))

    def erase_from(self, file: Location) -> None:
        """Rewrite a Parquet file if it has a row about one of the images."""
        with suppress(FileNotFoundError, DamagedFileError):
            if self.among(file.read_table(_KEYS.names)).any():
                file.write_table(self.without(file.read_table()))

    @cached_property
    def _hash_array(self) -> pa.Array:
        return pa.array(self.hashes, pa.string())

    @cached_property
    def _location_array(self) -> pa.Array:
        return pa.array(self.locations, pa.string())


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """The erasing of some images from one output folder."""

    engine: Engine
    images: ImageSet
    options: IngestOptions
    names: frozenset[str]
    """The names of the files and folders there that spark-bovw wrote."""
    is_held: bool
    """Whether any table there has a row about the images."""


def remove_page(page: Location, command: str) -> None:
    """Delete a page that shows erased images. Only its own command can draw it again."""
    page.delete()
    log.info(
        "%s showed some of the images, and is removed; spark-bovw %s draws it again", page, command
    )
