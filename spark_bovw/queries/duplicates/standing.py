"""What each file stands for by its place in the archive: its label, and its companions.

An index knows nothing of these, and they can change while it does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.engine import Engine, Table, equals
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import SEGMENT_ROWS
from spark_bovw.labels.sources import PREDICTED, TABLE
from spark_bovw.ledger import rows_of
from spark_bovw.queries.duplicates.companions import LISTED, listed_beside, with_companions
from spark_bovw.queries.index_labels import labels_of_index
from spark_bovw.storage.location import Location

STANDING = schema_of("label", is_stated=bool, has_companion=bool)
"""See `learning.search.spares.File`."""

_FILES = schema_of(SEGMENT_ROWS, "status", added=int, signature=bytes)
_PATH = "'/' || replace(image_id, '!', '/')"
_NAMES_ITS_PLACE = f"""(instr({_PATH}, '/' || label || '/') > 0
    OR (member IS NOT NULL AND instr({_PATH}, '/' || label || '.') > 0))"""


@dataclass(frozen=True)
class Side:
    """The index that is checked, or the one that it is checked against."""

    index: Snapshot
    given: Location
    """The folder that the user named, which may be a run's."""
    is_reference: bool = False
    label_tables: Sequence[Location] = ()
    options: IngestOptions | None = None
    """Those that the command sets."""

    def images(self, engine: Engine) -> Table:
        rows = rows_of(engine, self.index.ledger, _FILES).where(IS_ACCEPTED)
        rows = rows.drop("segment", "status")
        return rows.with_columns(is_reference=str(self.is_reference), added="coalesce(added, 0)")

    def with_standing(self, files: Table, images: Table) -> Table:
        """Add the columns of `STANDING` to some of the `images`. Both tables are cached."""
        indexed = rows_of(files.engine, self.index.ledger, LISTED).select(*LISTED.names)
        listed = indexed.union(listed_beside(files, self.index.ledger.accepted))
        accompanied = with_companions(listed, images).with_columns(has_companion="true")
        rows = files.join(self._labels(images), "location", how="left")
        return rows.join(accompanied, "location", how="left").with_columns(
            is_stated="coalesce(is_stated, false)", has_companion="coalesce(has_companion, false)"
        )

    def _labels(self, images: Table) -> Table:
        """The `location`, `label` and `is_stated` of the labelled images."""
        try:
            labels = labels_of_index(
                images.engine, self.given, self.index, self.label_tables, self.options
            )
            known = labels.of_images(images)
        except InputError as error:
            if self.label_tables:
                raise
            log.warning("the archive's labels cannot be read, so no file in it is spare: %s", error)
            return images.select("location", label="location", is_stated="true").distinct()
        known = known.where(f"label IS NOT NULL AND NOT {equals('label_source', PREDICTED)}")
        is_stated = f"{equals('label_source', TABLE)} OR NOT {_NAMES_ITS_PLACE}"
        if labels.archive.is_manifest or labels.options.layout:
            is_stated = "true"
        rows = known.join(images.select("location", "image_id", "member"), "location")
        return rows.group_by("location", "label", is_stated=f"max({is_stated})")


def digested(batches: Batches) -> Batches:
    """Add `standing`, a digest of `STANDING`, which is stored to show later if that has changed."""
    for rows in batches:
        standings = rows.select(STANDING.names).to_pylist()
        yield with_columns(rows, standing=[digest(each) for each in standings])
