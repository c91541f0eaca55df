"""What keeps an update from losing good rows, to a wrong `--images` or to a read that fails."""

from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.only import is_below
from spark_bovw.archive.parts.places import split_part
from spark_bovw.archive.reader import ACCESS_FAILURES
from spark_bovw.common.arrow import Batches, schema_of, values_of
from spark_bovw.common.console import log, printable
from spark_bovw.engine import Table, count_of, literal
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED, IS_LIKELY_IMAGE, IS_NOT_IGNORED
from spark_bovw.ledger import Ledger

_HAS_FAILED = f"coalesce(reason, '') IN ({', '.join(map(literal, ACCESS_FAILURES))})"
_SIZE_OF_FILE = "regexp_extract(version, '^([0-9]*)', 1)"
_UNKNOWN_SIZE = 1  # A listing gives this where the store would not say.
_WITH_FILES = schema_of("image_id", "failed_id")


class Move(NamedTuple):
    """An update whose `--images` is not the last one's: the archive has moved, or it is another."""

    ledger: Ledger
    stale: Table
    images: str
    is_folder: bool

    @classmethod
    def of(
        cls, ledger: Ledger, stale: Table | None, images: str, *, is_folder: bool
    ) -> "Move | None":
        if stale is None or ledger.images in (None, images):
            return None
        return cls(ledger, stale, images, is_folder)

    def check_listing(self, entries: Table) -> None:
        """Refuse what the sizes already show to be another archive, before any image is read."""
        unknown = count_of(f"size = {_UNKNOWN_SIZE}")
        counts = entries.totals(images=count_of(IS_LIKELY_IMAGE), unknown=unknown)
        if counts.unknown or not counts.images:
            return
        known = self.stale.where(f"{IS_ACCEPTED} AND size > {_UNKNOWN_SIZE}")
        self._check(known.join(entries, "size", how="anti"))

    def check_rows(self, rows: Table) -> None:
        """Refuse unless the images are there. Names prove nothing, as cameras repeat them."""
        if self.is_folder and not rows.where(IS_NOT_IGNORED).count():
            return  # The job refuses a folder with no images, and says so.
        earlier = self.stale.where(IS_ACCEPTED)
        hashed = earlier.where("hash IS NOT NULL").join(rows, "hash", how="anti")
        others = earlier.where("hash IS NULL").join(rows, "image_id", how="anti")
        self._check(hashed.union(others))

    def _check(self, lost: Table) -> None:
        count = lost.count()
        earlier = str(self.ledger.images)
        is_part = is_below(self.images, [earlier]) and self.is_folder
        if not count or not (is_part or 2 * count > self.ledger.accepted):
            return
        remedy = "Correct the path, or choose another --out"
        if is_part:
            remedy = "To update one part, name the whole archive, and give that part as --only"
        raise InputError(
            f"the output has {self.ledger.accepted:,} images of {earlier}, and {self.images} lacks "
            f"at least {count:,} of them, so nothing was changed. {remedy}. If their rows should "
            "go, add --drop-missing"
        )


class Unread(NamedTuple):
    """Earlier rows that stay, because their files could not be read this time."""

    rows: Table
    """They keep their `version`, so the next update looks at those files again."""
    failed: Table
    """The rejected rows that they replace."""
    files: int

    def restored(self, rows: Table, **flags: str) -> Table:
        """Put them back among `rows`. `flags` are their values for columns that they lack."""
        others = rows.join(self.failed, "image_id", how="anti")
        return others.union(self.rows.with_columns(**flags)).cache()


def unread_among(rows: Table, stale: Table | None, limit: float, images: int) -> Unread | None:
    """Find the good rows that a failed read would replace, unless the file has surely changed.

    It raises if more than the share `limit` of the output's `images` fail, as wrong keys would.
    """
    failed = rows.where(_HAS_FAILED).select(
        "reason", "detail", failed_id="image_id", new_location="location", new_size=_SIZE_OF_FILE
    )
    if stale is None or not failed.count():
        return None
    files = stale.select("image_id").apply(_with_files, _WITH_FILES).join(failed, "failed_id")
    earlier = stale.drop("reason", "detail").join(files, "image_id")
    may_be_same = (
        f"(new_size = {_SIZE_OF_FILE} OR '{_UNKNOWN_SIZE}' IN (new_size, {_SIZE_OF_FILE}))"
    )
    once_read = earlier.where(f"{IS_ACCEPTED} AND {may_be_same}")
    once_read = once_read.select("failed_id", "reason", "detail").distinct().cache()
    count = once_read.count()
    if not count:
        return None
    first = once_read.top(1, "failed_id").rows()[0]
    example = f"such as {printable(first.failed_id)} ({first.reason}: {first.detail})"
    if count > limit * images:
        raise InputError(
            f"{count:,} files that were read before cannot be read now, {example}. That is more "
            f"than ingest.max_rejected_fraction = {limit} allows, so nothing was changed"
        )
    log.warning("files that could not be read keep their earlier rows: %d, %s", count, example)
    new_locations = files.join(once_read, "failed_id", how="semi").select(
        "image_id", location="new_location || substr(image_id, length(failed_id) + 1)"
    )
    kept = stale.drop("location").join(new_locations, "image_id").cache()
    return Unread(kept, once_read.select(image_id="failed_id"), count)


def _with_files(batches: Batches) -> Batches:
    """Pair each image with the ids under which it may fail: its source's, or its container's."""
    for rows in batches:
        pairs = [
            {"image_id": image_id, "failed_id": file if member is None else f"{file}!"}
            for image_id in values_of([rows], "image_id")
            for file, member in readings_of(split_part(image_id)[0])
            if member != ""
        ]
        parts = (each for each in values_of([rows], "image_id") if split_part(each)[1])
        pairs += [{"image_id": each, "failed_id": each} for each in parts]
        yield pa.Table.from_pylist(pairs, _WITH_FILES)
