"""What differs between an archive's listing and a ledger. All later steps see only that."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.only import are_below, is_below
from spark_bovw.common.arrow import Batches, schema_of, values_of
from spark_bovw.common.console import log, printable
from spark_bovw.common.uris import store_of
from spark_bovw.engine import Table, count_of
from spark_bovw.errors import InputError, NothingThereError
from spark_bovw.index.census import IS_NOT_IGNORED
from spark_bovw.index.gcs_times import of_same_containers
from spark_bovw.index.listing import Listing
from spark_bovw.index.verdicts import VERDICT
from spark_bovw.ledger import Ledger, matching, rows_of
from spark_bovw.storage.location import Location

_BRIEF = {"source", "tag", "siblings", *VERDICT.names, "width", "model_id", "top_labels"}
_BRIEF |= {"format", "statistics", "is_adjusted"}
_FOLDERS = schema_of("folder", "parent")
_LOCATIONS = schema_of("location")
_NAMED_FOLDERS = 10


class Difference(NamedTuple):
    entries: Table
    """The entries of the files that are new, have changed, or have an outdated result."""
    stale: Table | None
    """The ledger's rows for those files and for the ones that are gone, cached."""


def ready_for_update(ledger: Ledger, images: str, only: tuple[str, ...]) -> Ledger:
    """Refuse `only` paths of another archive. A full update drops any damaged segments."""
    if only and ledger.images not in (None, images):
        raise InputError(
            f"--only can update only the archive that the output was made from, {ledger.images}. "
            f"If that has moved to {images}, run the command once without --only"
        )
    return ledger if only else ledger.without_damaged_segments()


def difference(
    listing: Listing, ledger: Ledger, schema: pa.Schema, still_valid_sql: str
) -> Difference:
    """Compare a listing with a ledger. A container is opened only if it changed or needs work."""
    only = listing.archive.only
    ledger = ledger.near(only)
    if not ledger.segments:
        _require_only_paths(listing, None)
        return Difference(listing.entries(), None)
    # A file that a folder's listing ignored must be checked once a manifest names it.
    if listing.archive.is_manifest:
        still_valid_sql += f" AND {IS_NOT_IGNORED}"

    # `source` identifies one version of one file, and `siblings` is the number of its entries. It
    # is up to date if each of those has a row that is still valid.
    brief = pa.schema(field for field in schema if field.name in _BRIEF)
    known = rows_of(listing.engine, ledger, brief, only)
    is_up_to_date = f"{count_of(still_valid_sql)} = max(siblings)"
    sources = known.group_by("source", "tag", is_up_to_date=is_up_to_date).cache()
    up_to_date = sources.where("is_up_to_date")
    unchanged = up_to_date.join(listing.sources(), "source", "tag", how="semi")
    if listing.options.limit:  # It samples from all the entries, so no file may be skipped.
        unchanged = unchanged.where("false")

    outdated = sources.join(unchanged, "source", how="anti").select("source")
    stale = matching(outdated, schema, ledger).cache()
    _require_only_paths(listing, stale)
    members = _known_members(listing, up_to_date, stale)
    return Difference(listing.entries_but(unchanged, members), stale)


def _known_members(listing: Listing, up_to_date: Table, stale: Table) -> Table:
    """Entries from the stale rows of files that have not changed, so no container is reopened."""
    listed = listing.sources()
    tags = listed.select("source", new_tag="tag").join(up_to_date, "source")
    same = tags.where("coalesce(tag, new_tag) = new_tag").select("source", tag="new_tag")
    members = stale.drop("tag", "label").join(same.distinct(), "source")
    base = listing.archive.base
    if store_of(base.scheme) == "gs" and listing.has_containers:
        unlisted = stale.join(up_to_date, "source", how="semi").join(listed, "source", how="anti")
        members = members.union(of_same_containers(unlisted, base, listing.options))
    return members.with_columns(should_be_image=IS_NOT_IGNORED).conform(FOUND)


def warn_of_losses(
    lost: Table, listing: Listing | None, ledger: Ledger, images: str, note: str = ""
) -> None:
    """Name the folders that have lost all their files."""
    if ledger.images != images:
        log.warning(
            "the output holds rows of %s; those not in %s are dropped", ledger.images, images
        )
    if ledger.images != images or listing is None:
        return
    task = partial(_folders, listing.archive.base, listing.archive.only)
    folders = lost.select("image_id").apply(task, _FOLDERS).distinct()
    remaining = listing.paths().select("image_id").apply(task, _FOLDERS).distinct()
    gone = folders.join(remaining, "folder", how="anti").cache()
    outermost = gone.join(gone.select(parent="folder"), "parent", how="anti").select("folder")
    names = [printable(row.folder) for row in outermost.top(_NAMED_FOLDERS + 1, "folder").rows()]
    if not names:
        return
    listed = ", ".join(names[:_NAMED_FOLDERS])
    if len(names) > _NAMED_FOLDERS:
        listed += " and others"
    log.warning("these are gone or empty, and their images are dropped: %s%s", listed, note)


def has_rows_in(rows: Table | None, place: str) -> bool:
    return bool(rows and rows.select("location").apply(partial(_below, place), _LOCATIONS).count())


def _below(place: str, batches: Batches) -> Batches:
    return (rows.filter(are_below(rows["location"], [place]))[:1] for rows in batches)


def review_absent(absent: Sequence[str], only: Sequence[str]) -> None:
    """Report `--only` paths with nothing at them, so that a typo does not look like no change."""
    if absent and len(absent) == len(only):
        raise NothingThereError(f"there is nothing at {', '.join(absent)}; correct --only")
    if absent:
        log.warning("there is nothing at %s", ", ".join(absent))


def _require_only_paths(listing: Listing, stale: Table | None) -> None:
    base = listing.archive.base
    only = listing.archive.only
    review_absent([p for p in only if not ((base / p).stat() or has_rows_in(stale, p))], only)


def _folders(base: Location, only: Sequence[str], batches: Batches) -> Batches:
    """The folders and the container that each image is in, as far as those were listed."""
    inner = {_innermost(image_id) for image_id in values_of(batches, "image_id")}
    pairs = {pair for folder in inner - {""} for pair in _with_parents(folder)}
    rows = [
        {"folder": folder, "parent": parent}
        for folder, parent in pairs
        if not only or is_below(str(base / folder), only)
    ]
    yield pa.Table.from_pylist(rows, _FOLDERS)


def _innermost(image_id: str) -> str:
    file, member = readings_of(image_id)[0]
    return file.rpartition("/")[0] if member is None else file


def _with_parents(folder: str) -> Iterator[tuple[str, str]]:
    paths = accumulate(folder.split("/"), lambda path, name: f"{path}/{name}")
    return ((path, path.rpartition("/")[0]) for path in paths if path)
