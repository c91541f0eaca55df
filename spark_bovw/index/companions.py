"""Photos and their companions, paired by joins: a folder may be too long for one task to hold."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from spark_bovw.archive import companions
from spark_bovw.archive.addresses import READING_ORDER
from spark_bovw.archive.entries import CHUNK_IMAGES, IGNORED, RAW_TWIN, SCHEMA, Entry, from_table
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.names import is_named_like_picture
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, schema_of
from spark_bovw.engine import Table
from spark_bovw.errors import UnreadableImageError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location

_IS_JSON = "lower(image_id) LIKE '%.json'"
_SHOTS = schema_of("image_id", "shot", is_raw=bool)
_PHOTOS = schema_of("photo", "stem", "ending", rank=int)
_SIDECARS = schema_of("image_id", "stem", "stated_ending")
_TIMES = schema_of("image_id", "sidecar_time")
_LARGEST_SIDECAR = 1 << 20


def with_raw_twins_ignored(files: Table) -> Table:
    """A twin's `version` and `source` change too, so it is judged again if its JPEG goes."""
    shots = files.select(*SCHEMA.names).apply(_shots, _SHOTS).cache()
    twins = shots.where("is_raw").join(shots.where("NOT is_raw"), "shot", how="semi")
    marked = files.join(twins.select("image_id", "is_raw"), "image_id", how="left")
    return marked.select(
        *files.columns,
        status=f"if(is_raw, '{IGNORED}', status)",
        reason=f"if(is_raw, '{RAW_TWIN}', reason)",
        version="if(is_raw, version || ':twin', version)",
        source="if(is_raw, source || ':twin', source)",
    )


def with_sidecars_in_sources(files: Table) -> Table:
    """Make a photo's `source` change when its sidecar does. Its `version` stays as it is.

    An update then looks at the photo's row again, without opening the photo.
    """
    sidecars = files.where(_IS_JSON)
    pairs = _pairs(files, sidecars).join(sidecars.select("image_id", "source"), "image_id")
    marked = files.join(pairs.select(image_id="photo", beside="source"), "image_id", how="left")
    return marked.select(*files.columns, source="source || coalesce(':' || beside, '')")


def with_times_from_sidecars(
    rows: Table, files: Table, archive: Archive, options: IngestOptions
) -> Table:
    """Give a `taken` to the checked `rows` that have none in EXIF. Only their sidecars are read.

    `files` are the listed files. If those are only a part of the archive, a photo whose sidecar is
    not among them keeps its time.
    """
    if archive.is_manifest:
        return rows
    if not archive.only:
        rows = rows.with_columns(
            taken="if(is_time_from_sidecar, NULL, taken)",
            is_time_from_sidecar=rows.engine.null(pa.bool_()),
        )
    lacks_time = f"{IS_ACCEPTED} AND (taken IS NULL OR is_time_from_sidecar)"
    members = rows.where("member IS NOT NULL").select("image_id", *SCHEMA.names)
    sidecars = members.union(files).where(_IS_JSON)
    if not sidecars.count():
        return rows
    pairs = _pairs(rows.where(lacks_time), sidecars).cache()
    wanted = sidecars.join(pairs, "image_id", how="semi").cache()
    tasks = rows.engine.task_count(math.ceil(wanted.count() / CHUNK_IMAGES))
    times = wanted.in_ranges(tasks, *READING_ORDER).apply(
        partial(_times, archive.base, options), _TIMES
    )
    found = pairs.join(times, "image_id").select("sidecar_time", image_id="photo")
    dated = rows.join(found, "image_id", how="left").select(
        *rows.columns,
        taken="coalesce(sidecar_time, taken)",
        is_time_from_sidecar="if(sidecar_time IS NULL, is_time_from_sidecar, true)",
    )
    return dated.cache()


def _pairs(photos: Table, sidecars: Table) -> Table:
    """Each `photo` that has a sidecar, with that one's `image_id`."""
    names = photos.select(*SCHEMA.names).apply(_photo_names, _PHOTOS)
    named = sidecars.select(*SCHEMA.names).apply(_named_photos, _SIDECARS)
    matches = names.join(named, "stem").where("stated_ending IN ('', ending)")
    best = matches.first_of_each(["photo"], "rank", "stated_ending DESC", "image_id")
    return best.select("photo", "image_id")


def _shots(batches: Batches) -> Batches:
    for batch in batches:
        rows = []
        for entry in from_table(batch):
            if shot := companions.shot_of(entry):
                rows.append({"image_id": entry.image_id, "shot": shot.name, "is_raw": shot.is_raw})
        yield pa.Table.from_pylist(rows, _SHOTS)


def _photo_names(batches: Batches) -> Batches:
    for batch in batches:
        rows = [
            {"photo": entry.image_id, "rank": rank, **name._asdict()}
            for entry in from_table(batch)
            if is_named_like_picture(entry.image_id)
            for rank, name in enumerate(companions.names_of_photo(entry))
        ]
        yield pa.Table.from_pylist(rows, _PHOTOS)


def _named_photos(batches: Batches) -> Batches:
    for batch in batches:
        rows = []
        for entry in from_table(batch):
            name = companions.photo_named_by(entry)
            if name:
                rows.append(
                    {"image_id": entry.image_id, "stem": name.stem, "stated_ending": name.ending}
                )
        yield pa.Table.from_pylist(rows, _SIDECARS)


def _times(base: Location, options: IngestOptions, batches: Batches) -> Batches:
    def time_in(sidecar: Entry) -> str | None:
        if not 0 < sidecar.size <= _LARGEST_SIDECAR:
            return None
        try:
            return companions.time_in_sidecar(reader.raw(sidecar, _LARGEST_SIDECAR))
        except UnreadableImageError:
            return None

    with Reader(base, options) as reader, ThreadPoolExecutor(THREADS) as pool:
        for batch in batches:
            sidecars = list(from_table(batch))
            are_loose = all(each.member is None for each in sidecars)  # A container is one stream.
            times = pool.map(time_in, sidecars) if are_loose else map(time_in, sidecars)
            yield pa.table([batch["image_id"], list(times)], schema=_TIMES)
