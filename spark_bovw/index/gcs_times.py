"""Recognising an unchanged GCS object in a stored row that has another time than the listing.

A listing gives an object's creation time. A stored row may have the time at which its metadata last
changed. If the object was created no later than that, it is the one that the row was made from.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pyarrow as pa

from spark_bovw.archive.addresses import Origin
from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, schema_of
from spark_bovw.engine import Table
from spark_bovw.storage.location import Location

_TIME = "try_cast(regexp_extract({}, '^[0-9]+:([0-9]+)', 1) AS bigint)"
_AFTER_TIME = "regexp_replace({}, '^[0-9]+:[0-9]+', '')"
_RENAMED = schema_of("source", "new_source", "new_version", "new_tag")

IS_SAME_OBJECT = (
    "substr(location, 1, 5) IN ('gs://', 'gcs:/') AND location = known_location "
    "AND size = known_size AND tag != '' AND coalesce(known_tag, tag) = tag "
    f"AND {_TIME.format('version')} <= {_TIME.format('known_version')} "
    f"AND {_AFTER_TIME.format('version')} = {_AFTER_TIME.format('known_version')}"
)
"""The condition on an entry and its known row."""


def of_same_containers(rows: Table, base: Location, options: IngestOptions) -> Table:
    """The rows of such containers, under the origin that the listing gives, so none is opened."""
    files = rows.group_by("source", "version", "tag", image_id="min(image_id)")
    renamed = files.apply(partial(_renamed, base, options), _RENAMED)
    return rows.join(renamed, "source").with_columns(
        source="new_source", version="new_version", tag="new_tag"
    )


def _renamed(base: Location, options: IngestOptions, batches: Batches) -> Iterator[pa.Table]:
    for batch in batches:
        found = []
        for row in batch.to_pylist():
            known = Origin(row["version"], row["source"], row["tag"])
            if now := _listed_as(known, row["image_id"], base, options):
                found.append([known.source, now.source, now.version, now.tag])
        rows = [dict(zip(_RENAMED.names, each, strict=True)) for each in found]
        yield pa.Table.from_pylist(rows, _RENAMED)


def _listed_as(
    known: Origin, image_id: str, base: Location, options: IngestOptions
) -> Origin | None:
    path, member = readings_of(image_id)[0]
    file = base / path
    size, time = known.version.split(":")[:2]
    origin = partial(Origin.of, str(file), path, selection="", options=options)
    if member is None or origin(f"{size}:{time}").source != known.source:
        return None
    with suppress(PermissionError):
        found = file.stat()
        is_same = found and found.size == int(size) and known.tag in (None, found.tag)
        if found and is_same and (found.modified or 0) < int(time):
            return origin(f"{size}:{found.modified}")._replace(tag=found.tag)
    return None
