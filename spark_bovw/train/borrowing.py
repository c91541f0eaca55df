"""What a run reuses from the `--index` index, at a cost that grows only with its labelled images.

That index is called the *lender*. The run's images are looked up in it by location. If all labels
come from `--labels` and the index covers the same archive, the archive is not listed again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import IGNORED, OK, from_table
from spark_bovw.archive.layouts import sidecars
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.layouts.sample_paths import TABLE_NAMES
from spark_bovw.archive.listing import PORTION, Archive
from spark_bovw.common.arrow import Batches, padded, schema_of, with_columns
from spark_bovw.engine import Table
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.folder import INDEXED, IndexFolder, Snapshot
from spark_bovw.index.state import IndexState
from spark_bovw.labels.known import Labels
from spark_bovw.ledger import Ledger, matching
from spark_bovw.storage.location import Location

_REACHED = schema_of("location", "version", "tag", "status", size=int, offset=int)
# An index reads neither label files nor the other columns of Parquet shards.
_MAY_HOLD_LABELS = " OR ".join(
    [
        *(f"lower(image_id) LIKE '%{ending}'" for ending in sidecars.ENDINGS),
        "(lower(file) LIKE '%.parquet' AND member IS NOT NULL)",
    ]
)


@dataclass(frozen=True)
class LenderRows:
    """The rows that the lender has for a run's images, so that those need not be opened."""

    ledgers: Sequence[Ledger[IndexState]]
    """The lender's ledger, and those of the indexes that it borrows from."""
    whole: str | None
    """The path of the index of the lender's whole archive; None if that is the run's own."""

    @classmethod
    def of(cls, lender: Snapshot, own: IndexFolder) -> "LenderRows | None":
        ledgers = [each for each in (lender.ledger, *lender.lent) if each.folder != own / "ledger"]
        if not any(each.segments for each in ledgers):
            return None
        whole = lender.state.stands_for
        if not whole and lender.folder != own:
            whole = str(lender.folder.root)
        return cls(ledgers, whole)

    @property
    def accepted(self) -> int:
        """The number of accepted images in the whole archive."""
        ledger = self._ledger_of_all()
        return ledger.accepted if ledger else 0

    def rows_for(self, entries: Table) -> Table:
        """Return the lender's rows for these entries, under this run's image ids."""
        rows = matching(entries.select("location"), INDEXED, *self.ledgers)
        ids = entries.select("image_id", "location")
        return rows.drop("image_id", "segment").join(ids, "location")

    def known_members(self, named: Table) -> Table:
        """For a `Listing`: the entries of each container whose named members are all known."""
        known = matching(named.select("location"), _REACHED, *self.ledgers).where(IS_ACCEPTED)
        known = known.select("location", "version", "size", "offset", known_tag="tag").distinct()
        rows = named.drop("size", "offset").join(known, "location", "version", how="left")
        rows = rows.with_columns(is_known="size IS NOT NULL AND coalesce(known_tag, tag) = tag")
        rows = rows.first_of_each(["image_id"], "is_known DESC").with_columns(
            siblings="count(*) OVER (PARTITION BY source)",
            is_whole="min(is_known) OVER (PARTITION BY source)",
            declared="true",
            should_be_image="true",
        )
        return rows.where("is_whole").select(*FOUND.names).cache()

    def unlabelled_layout(self, labels: Labels) -> Layout | None:
        """Return the archive's layout, if the index shows that the archive gives no labels.

        Only then can the index replace a listing. Otherwise return None.
        """
        ledger = self._ledger_of_all()
        archive = labels.archive
        options = labels.options
        if not (ledger and ledger.images == str(archive.location)):
            return None
        if archive.is_manifest or options.layout or options.label_pattern:
            return None
        kinds = labels.engine.produce(_one_of_each_kind, ledger.files(), FOUND).cache()
        if kinds.where(f"status != '{IGNORED}' AND ({_MAY_HOLD_LABELS})").count():
            return None
        if ledger.state.listed_archive != ledger.images and not _has_each_folder(kinds, archive):
            return None
        layout = labels.layout_shown_by(kinds)
        return None if layout.labels else layout

    def _ledger_of_all(self) -> Ledger[IndexState] | None:
        for ledger in self.ledgers:
            if str(ledger.folder.parent.parent) == self.whole:
                return ledger
        return None


def _has_each_folder(kinds: Table, archive: Archive) -> bool:
    """Whether an index built from partial listings knows every name at the archive's root."""
    children = islice(archive.walk.children(""), PORTION) if archive.walk else ()
    names = [child.name for child in children]
    known = kinds.select(name="regexp_extract(file, '^([^/]*)', 1)").distinct().top(PORTION, "name")
    return len(names) < PORTION and {*names} <= {row.name for row in known.rows()}


def _one_of_each_kind(segment: Location) -> Batches:
    """Yield the first file of each folder and extension, and every label table."""
    ids = segment.read_table(["image_id"])["image_id"]
    kinds = pc.replace_substring_regex(
        ids, r"[^/!]*(\.[^./!]*)$|[^./!]*$", r"\1", max_replacements=1
    )
    is_table = reduce(pc.or_, (pc.ends_with(ids, name) for name in TABLE_NAMES))
    rows = np.union1d(pc.index_in(kinds.unique(), kinds), np.flatnonzero(is_table))
    found = padded(segment.read_table(FOUND.names).take(rows), FOUND)
    # Undo the index's checks of the files: a fresh listing would only have ignored debris.
    is_debris = pc.equal(found["reason"], "debris").fill_null(False)
    found = with_columns(found, status=pc.if_else(is_debris, IGNORED, OK))
    yield with_columns(found, should_be_image=[e.should_be_image for e in from_table(found)])
