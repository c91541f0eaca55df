"""groups: bring related files together in tasks, which judge by `learning.search.spares`.

A *meeting* is a connected set of related images, with all their files. One task judges it.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.placed import PLACED, PlacedReader
from spark_bovw.archive.presence import PRESENCE, presence
from spark_bovw.cluster import tables
from spark_bovw.cluster.components import components
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.search.spares import File, Verdict, judge
from spark_bovw.store.answers import DUPLICATES
from spark_bovw.store.tables import groups
from spark_bovw.vision.copies import Sketch, sketch
from spark_bovw.vision.derivation import Version

_MET = pa.schema(
    [
        *PLACED,
        ("is_reference", pa.bool_()),
        ("meeting", pa.string()),
        ("links", pa.list_(pa.string())),
    ]
)
PRESENT = pa.unify_schemas([_MET, PRESENCE])
JUDGED = pa.unify_schemas([DUPLICATES, PLACED, pa.schema([_MET.field("is_reference")])])

_TASK_ROWS = 256
_LARGEST_GROUP = 10_000  # distinct images, whose sketches a task holds at once
_HELD_BYTES = 1 << 27  # of files that are read in one pass, in the archive's order


def meetings_within(cluster: Cluster, files: DataFrame, related: DataFrame) -> DataFrame:
    """The files that have a twin, or are in a `related` pair; with `meeting` and `links`."""
    both_ways = related.select("left", "right").union(related.select("right", "left"))
    links = both_ways.groupBy(sql.col("left").alias("hash")).agg(
        sql.sort_array(sql.collect_list("right")).alias("links")
    )
    roots = components(cluster, related.select("left", "right")).withColumnRenamed("node", "hash")
    named = files.groupBy("hash").agg(sql.min("image_id").alias("first"), sql.count("*").alias("n"))
    met = named.join(links.join(roots, "hash"), "hash", "left").where("n > 1 or root is not null")
    met = met.withColumn("root", sql.coalesce("root", "hash"))
    place = sql.row_number().over(Window.partitionBy("root").orderBy("first")) - 1
    meeting = sql.concat("root", sql.floor(place / _LARGEST_GROUP).cast("string"))
    return files.join(met.select("hash", meeting.alias("meeting"), "links"), "hash")


def meetings_across(files: DataFrame, references: DataFrame, related: DataFrame) -> DataFrame:
    """Each file meets one reference: its twin, or else the largest that it is related to."""
    sizes = references.select(sql.col("hash").alias("right"), sql.col("size").alias("bytes"))
    matches = related.join(sizes, "right").groupBy(sql.col("left").alias("hash"))
    nearest = matches.agg(sql.max_by("right", sql.struct("bytes", "right")).alias("meeting"))
    twins = references.select("hash", sql.col("hash").alias("meeting")).distinct()
    links = nearest.groupBy("meeting").agg(sql.sort_array(sql.collect_list("hash")).alias("links"))
    batch = files.join(nearest.union(twins), "hash")
    wanted = references.withColumn("meeting", sql.col("hash")).join(batch, "meeting", "semi")
    with_links = links.withColumnRenamed("meeting", "hash")
    return batch.unionByName(wanted).join(with_links, "hash", "left")


def present(cluster: Cluster, met: DataFrame, sides: Sequence[Settings]) -> DataFrame:
    """Rows of `PRESENT`. `sides` has the index's settings, and then any reference index's."""
    met = cluster.keep(met)
    tasks = cluster.task_count(-(-met.count() // _TASK_ROWS))
    dealt = tables.spread(met, tasks, "is_reference", "chunk", "offset", "image_id")
    return cluster.keep(cluster.apply(partial(_present, sides), dealt.select(_MET.names), PRESENT))


def judged(cluster: Cluster, files: DataFrame, count: int, sides: Sequence[Settings]) -> DataFrame:
    """Rows of `JUDGED`, from so many rows of `PRESENT`."""
    tasks = cluster.task_count(-(-count // _TASK_ROWS))
    dealt = files.dropna(subset="stamp").repartition(tasks, "meeting")
    ordered = dealt.sortWithinPartitions("meeting", "image_id", "is_reference")
    return cluster.apply(partial(_judge, sides), ordered, JUDGED)


class _Archives(ExitStack):
    """Reads each row from the archive of its own index."""

    def __init__(self, sides: Sequence[Settings]) -> None:
        super().__init__()
        self._sides, self._held = sides, dict[str, bytes | None]()
        self.readers = [self.enter_context(PlacedReader(each.ingest)) for each in sides]

    def hold(self, rows: Sequence[Json]) -> None:
        """Read as many as may be held. To jump about in a compressed tar file is very slow."""
        wanted, room = list[Json](), _HELD_BYTES
        for row in {row["hash"]: row for row in rows}.values():
            if (room := room - row["size"]) >= 0:
                wanted.append(row)
        self._held = {}
        for side, reader in enumerate(self.readers):
            own = pa.Table.from_pylist(
                [row for row in wanted if row["is_reference"] == side], PLACED
            )
            self._held |= zip(own["hash"].to_pylist(), reader.results(own, bytes), strict=True)

    def sketch(self, row: Json) -> Sketch | None:
        data, settings = self._read(row), self._sides[row["is_reference"]]
        return sketch(data, settings.ingest.max_pixels, settings.image.levels) if data else None

    def version(self, row: Json) -> Version | None:
        data, settings = self._read(row), self._sides[row["is_reference"]]
        return Version.of(data, settings.ingest.max_pixels) if data else None

    def _read(self, row: Json) -> bytes | None:
        return self._held.get(row["hash"]) or self.readers[row["is_reference"]].result(row, bytes)


def _present(sides: Sequence[Settings], batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    with _Archives(sides) as archives:
        for rows in (batch.to_pylist() for batch in batches):
            found = [row | presence(archives.readers[row["is_reference"]], row) for row in rows]
            yield pa.Table.from_pylist(found, PRESENT)


def _judge(sides: Sequence[Settings], batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    with _Archives(sides) as archives:
        for meetings in _held_together(groups(batches, "meeting")):
            archives.hold([row for rows in meetings for row in rows])
            found = [row for rows in meetings for row in _judged_rows(archives, rows)]
            yield pa.Table.from_pylist(found, JUDGED)


def _held_together(meetings: Iterator[pa.Table]) -> Iterator[list[list[Json]]]:
    some, size = list[list[Json]](), 0
    for rows in (meeting.to_pylist() for meeting in meetings):
        own = sum(row["size"] for row in rows)
        if some and size + own > _HELD_BYTES:
            yield some
            some, size = [], 0
        some.append(rows)
        size += own
    yield some


def _judged_rows(archives: _Archives, listed: list[Json]) -> Iterator[Json]:
    def as_file(row: Json) -> File:
        values = row | {"in_container": row["member"] is not None}
        return File._make(values[name] for name in File._fields)

    def as_row(verdict: Verdict) -> Json:
        row, (width, height) = rows[verdict.file], verdict.size
        sizes = {"size": row["size"], "bytes": row["size"], "width": width, "height": height}
        return row | verdict._asdict() | sizes | {"keep": verdict.keep}

    rows = {as_file(row): row for row in listed}
    links = {row["hash"]: row["links"] or () for row in listed}
    sketch_of, version_of = (
        lambda f: archives.sketch(rows[f]),
        lambda f: archives.version(rows[f]),
    )
    return map(as_row, judge([*rows], links, sketch_of, version_of))
