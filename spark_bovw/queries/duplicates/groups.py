"""Bringing related files together in tasks, which judge by `learning.search.spares`.

A *meeting* is a connected set of related images, with all their files. One task judges it.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from itertools import islice

import pyarrow as pa

from spark_bovw.archive.entries import tags_of
from spark_bovw.archive.items import ITEM, ItemReader, items_of
from spark_bovw.archive.presence import PRESENCE, presence, stamp_of
from spark_bovw.common.arrow import Batches, groups, schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table
from spark_bovw.engine.components import components
from spark_bovw.learning.search.spares import File, Verdict, judge
from spark_bovw.queries.answers import DUPLICATES, RULES
from spark_bovw.queries.duplicates.standing import STANDING, digested
from spark_bovw.storage.base import THREADS
from spark_bovw.vision.copies import Sketch, sketch
from spark_bovw.vision.derivation import Version

_MET = schema_of(ITEM, STANDING, "meeting", is_reference=bool, links=list[str])
STAMPED = schema_of(_MET, "chunk", "state", "standing")
"""`state` is a digest of all that a meeting's verdicts rest on."""
PRESENT = schema_of(_MET, PRESENCE, "state", "standing")
JUDGED = schema_of(DUPLICATES, ITEM, "state", is_reference=bool)

_JUDGED_BY = ["image_id", "location", "hash", "links", "is_reference", "standing"]
_TASK_ROWS = 256
_LARGEST_GROUP = 10_000  # distinct images, whose sketches a task holds at once
_HELD_BYTES = 1 << 27  # of files that are read in one pass, in the archive's order


def meetings_within(files: Table, related: Table, count: int) -> Table:
    """Assign a `meeting` to each file that has an exact copy, or is in a related pair.

    `count` is the number of `related` pairs.
    """
    pairs = related.select(hash="`left`", link="`right`")
    links = _links(pairs.union(pairs.select(hash="link", link="hash")))
    roots = components(pairs, count).select("root", hash="node")
    named = files.group_by("hash", first_id="min(image_id)", n="count(*)")
    met = named.join(links.join(roots, "hash"), "hash", how="left").where(
        "n > 1 OR root IS NOT NULL"
    )
    met = met.with_columns(root="coalesce(root, hash)")
    place = "row_number() OVER (PARTITION BY root ORDER BY first_id) - 1"
    part = f"CAST(CAST(floor(({place}) / {_LARGEST_GROUP}) AS bigint) AS string)"
    return files.join(met.select("hash", "links", meeting=f"root || {part}"), "hash")


def meetings_across(files: Table, references: Table, related: Table) -> Table:
    """Match each file with one reference: its exact copy, or else the largest related one."""
    sizes = references.select(meeting="hash", bytes="size")
    matches = related.select(hash="`left`", meeting="`right`").join(sizes, "meeting")
    nearest = matches.first_of_each(["hash"], "bytes DESC", "meeting DESC").drop("bytes")
    twins = references.select("hash", meeting="hash").distinct()
    batch = files.join(nearest.union(twins), "hash")
    wanted = references.with_columns(meeting="hash").join(batch, "meeting", how="semi")
    links = _links(nearest.select(hash="meeting", link="hash"))
    return batch.union(wanted).join(links, "hash", how="left")


def stamped(met: Table) -> Table:
    """Rows of `STAMPED`, cached. The store is asked about each file, but none is read."""
    met = met.select(*_MET.names, "chunk").cache()
    tasks = met.engine.task_count(-(-met.count() // (16 * _TASK_ROWS)))
    shared = met.in_groups(tasks, "meeting", "image_id", "is_reference")
    return shared.apply(_stamp, STAMPED).cache()


def present(met: Table, sources: Sequence[Settings]) -> Table:
    """Read each file to check that it is unchanged, and return cached rows of `PRESENT`.

    `sources` has the index's settings, and then those of any reference index.
    """
    met = met.cache()
    tasks = met.engine.task_count(-(-met.count() // _TASK_ROWS))
    shared = met.in_ranges(tasks, "is_reference", "chunk", "offset", "image_id")
    return shared.apply(partial(_present, sources), PRESENT).cache()


def judged(files: Table, count: int, sources: Sequence[Settings]) -> Table:
    """Judge each meeting in `count` rows of `PRESENT`, and return rows of `JUDGED`."""
    tasks = files.engine.task_count(-(-count // _TASK_ROWS))
    met = files.where("stamp IS NOT NULL").in_groups(tasks, "meeting", "image_id", "is_reference")
    return met.apply(partial(_judge, sources), JUDGED)


def _links(pairs: Table) -> Table:
    """Group the pairs by `hash`, and collect each one's `link` values in a sorted list, `links`."""
    return pairs.group_by("hash", links="sort_array(array_agg(link))")


class _Archives(ExitStack):
    """Reads each row from the archive of its own index."""

    def __init__(self, sources: Sequence[Settings]) -> None:
        super().__init__()
        self._sources, self._held = sources, dict[str, bytes | None]()
        self.readers = [self.enter_context(ItemReader(each.ingest)) for each in sources]

    def hold(self, rows: Sequence[Json]) -> None:
        """Read ahead as many files as fit in `_HELD_BYTES`: seeking in a compressed tar is slow."""
        wanted, room = list[Json](), _HELD_BYTES
        for row in {row["hash"]: row for row in rows}.values():
            if (room := room - row["size"]) >= 0:
                wanted.append(row)
        self._held = {}
        for number, reader in enumerate(self.readers):
            own = [row["item"] for row in wanted if row["is_reference"] == number]
            self._held |= zip([item.key for item in own], reader.results(own, bytes), strict=True)

    def sketch(self, row: Json) -> Sketch | None:
        data, settings = self._read(row), self._sources[row["is_reference"]]
        return sketch(data, settings.ingest.max_pixels, settings.image.levels) if data else None

    def version(self, row: Json) -> Version | None:
        data, settings = self._read(row), self._sources[row["is_reference"]]
        return Version.of(data, settings.ingest.max_pixels) if data else None

    def _read(self, row: Json) -> bytes | None:
        reader = self.readers[row["is_reference"]]
        return self._held.get(row["hash"]) or reader.result(row["item"], bytes)


def _with_items(rows: pa.Table) -> list[Json]:
    return [
        row | {"item": item} for row, item in zip(rows.to_pylist(), items_of(rows), strict=True)
    ]


def _stamp(batches: Batches) -> Batches:
    meetings = groups(digested(batches), "meeting")
    with ThreadPoolExecutor(THREADS) as pool:
        while some := list(islice(meetings, _TASK_ROWS)):
            rows = pa.concat_tables(some)
            stamps, states = pool.map(stamp_of, rows["location"].to_pylist()), list[str]()
            for each in some:
                facts = each.select(_JUDGED_BY).to_pydict(), [*islice(stamps, len(each))]
                states += [digest(RULES, *facts)] * len(each)
            yield with_columns(rows, state=states)


def _present(sources: Sequence[Settings], batches: Batches) -> Batches:
    with _Archives(sources) as archives:
        for rows in map(_with_items, batches):
            found = [
                row | asdict(presence(archives.readers[row["is_reference"]], row["item"]))
                for row in rows
            ]
            yield pa.Table.from_pylist(found, PRESENT)


def _judge(sources: Sequence[Settings], batches: Batches) -> Batches:
    with _Archives(sources) as archives:
        for meetings in _held_together(groups(batches, "meeting")):
            archives.hold([row for rows in meetings for row in rows])
            found = [row for rows in meetings for row in _judged_rows(archives, rows)]
            yield pa.Table.from_pylist(found, JUDGED)


def _held_together(meetings: Batches) -> Iterator[list[list[Json]]]:
    some, size = list[list[Json]](), 0
    for rows in map(_with_items, meetings):
        own = sum(row["size"] for row in rows)
        if some and size + own > _HELD_BYTES:
            yield some
            some, size = [], 0
        some.append(rows)
        size += own
    yield some


def _judged_rows(archives: _Archives, listed: list[Json]) -> Iterator[Json]:
    def as_file(row: Json) -> File:
        labels = frozenset(tags_of(row["label"] or ""))
        values = row | {"in_container": row["member"] is not None, "labels": labels}
        values["modified"] = row["modified"] or 0
        return File._make(values[name] for name in File._fields)

    def as_row(verdict: Verdict) -> Json:
        row, (width, height) = rows[verdict.file], verdict.size
        sizes = {"size": row["size"], "bytes": row["size"], "width": width, "height": height}
        return row | verdict._asdict() | sizes | {"keep": verdict.keep}

    rows = {as_file(row): row for row in listed}
    links = {row["hash"]: row["links"] or () for row in listed}
    found = judge(
        [*rows], links, lambda f: archives.sketch(rows[f]), lambda f: archives.version(rows[f])
    )
    return map(as_row, found)
