"""An archive's files and entries as DataFrames.

The driver lists one portion at most. Past that, tasks walk the folders and hand back those that
they have not reached; or one task reads the manifest, and many look up its files.
"""

import re
from collections.abc import Iterator
from functools import cached_property, partial, reduce
from itertools import chain, islice

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive import entries, listing, sidecars
from spark_bovw.archive.addresses import CONTAINER, FOLDER, FOUND, Origin, addressed, listed
from spark_bovw.archive.entries import CHUNK_IMAGES, from_table, to_table
from spark_bovw.archive.files import SourceFile
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.named import named_files
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader, is_container
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.tables import count_of, spread
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.store.tables import groups

_FOLDERS_PER_ITEM = 4


class Listing:
    """Use it inside one scope of the cluster."""

    def __init__(self, cluster: Cluster, archive: Archive, options: IngestOptions) -> None:
        self.cluster, self.archive, self.options = cluster, archive, options
        if (files := None if archive.is_remote_folder else archive.few_files(options)) is None:
            self._rows = _from_manifest if archive.is_manifest else _from_folders
            self._counts = _counts(self._frame)
        else:
            table = pa.concat_tables([FOUND.empty_table(), *listed(archive.base, options, files)])
            self._rows = lambda *_: cluster.keep(cluster.frame(table))
            self._counts = {
                "rows": len(table),
                "containers": sum(map(is_container, files)),
                "sidecars": sum(file.path.lower().endswith(sidecars.ENDINGS) for file in files),
                "existing": sum(file.exists for file in files),
                "example": files and files[0].path,
                "digest": digest(files),
            }
        cluster.expect(self._counts["rows"])
        if archive.role == "beside":  # What it names in vain is reported as missing.
            return
        if not self._counts["rows"]:
            raise InputError(f"{archive.location} holds no images")
        if archive.is_manifest and not self._counts["existing"]:
            starts = "its own folder" + " or to --images" * (archive.role == "labels")
            raise InputError(
                f"{archive.location}: every image is missing, such as "
                f"{archive.base / self._counts['example']}. A table's paths are relative to "
                f"{starts}: move it to where they lead from, or correct them"
            )

    @property
    def fingerprint(self) -> str:
        """Covers every file's name, size and time, and all that a manifest says of it."""
        return digest(str(self.archive.base), self._counts["digest"])

    @property
    def has_containers(self) -> bool:
        return bool(self._counts["containers"])

    @property
    def has_sidecars(self) -> bool:
        return bool(self._counts["sidecars"]) and not self.archive.is_manifest

    @property
    def files(self) -> int:
        return int(self._counts["rows"])

    def entries(self, known: DataFrame | None = None) -> DataFrame:
        """Rows of `FOUND`. `known` has all rows of some sources, which are then not opened."""
        if not self.has_containers:
            return self._frame
        is_closed = sql.col("siblings") == CONTAINER
        closed, found = self._frame.where(is_closed), self._frame.where(~is_closed)
        if known is not None:
            found = found.unionByName(known.join(closed, "source", "semi"))
            closed = closed.join(known, "source", "anti")
        tasks = self.cluster.task_count(self._counts["containers"], per_core=2)
        task = partial(_members, self.archive, self.options)
        members = self.cluster.apply(task, spread(self.cluster.keep(closed), tasks, "file"), FOUND)
        found = self.cluster.keep(found.unionByName(members).select(FOUND.names), is_expected=False)
        self.cluster.expect(found.count())
        return found

    @cached_property
    def _frame(self) -> DataFrame:
        return self._rows(self.cluster, self.archive, self.options)


def _from_folders(cluster: Cluster, archive: Archive, options: IngestOptions) -> DataFrame:
    folders, count = cluster.frame(pa.table({"file": [""]})), 1
    is_folder, rounds = sql.col("siblings") == FOLDER, list[DataFrame]()
    while count:
        tasks = cluster.task_count(-(-count // _FOLDERS_PER_ITEM), per_core=2)
        task = partial(_walk, archive, options, listing.PORTION * (20 if rounds else 1))
        rounds.append(
            cluster.keep(
                cluster.apply(task, folders.repartition(tasks, "file"), FOUND), is_expected=False
            )
        )
        folders = rounds[-1].where(is_folder).select("file")
        count = folders.count()
    return reduce(DataFrame.union, rounds).where(~is_folder)


def _from_manifest(cluster: Cluster, archive: Archive, options: IngestOptions) -> DataFrame:
    rows = cluster.keep(
        cluster.produce(partial(_manifest_rows, options), [archive], entries.SCHEMA),
        is_expected=False,
    )
    cluster.expect(count := rows.count())
    dealt = spread(rows, cluster.task_count(count // (8 * CHUNK_IMAGES)), "file")
    return cluster.keep(cluster.apply(partial(_look_up, archive, options), dealt, FOUND))


def _counts(frame: DataFrame) -> Json:
    counts = frame.agg(
        sql.count("*").alias("rows"),
        count_of(sql.col("siblings") == CONTAINER).alias("containers"),
        count_of(sql.lower("file").rlike(f"({'|'.join(map(re.escape, sidecars.ENDINGS))})$")).alias(
            "sidecars"
        ),
        count_of(~sql.col("reason").eqNullSafe("missing")).alias("existing"),
        sql.min("file").alias("example"),
        sql.bit_xor(sql.xxhash64(sql.to_json(sql.struct(*FOUND.names)))).alias("digest"),
    )
    return counts.collect()[0].asDict()


def _walk(
    archive: Archive, options: IngestOptions, size: int, tables: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    assert archive.walk
    folders = (folder for table in tables for folder in table["file"].to_pylist())
    return listed(archive.base, options, archive.walk.portion(folders, size))


def _manifest_rows(options: IngestOptions, archive: Archive) -> Iterator[pa.Table]:
    rows = archive.rows(options)
    while len(table := to_table(islice(rows, listing.PORTION))):
        yield table


def _look_up(
    archive: Archive, options: IngestOptions, tables: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    rows = chain.from_iterable(map(from_table, tables))
    return listed(archive.base, options, named_files(archive.location, archive.base, rows))


def _members(
    archive: Archive, options: IngestOptions, tables: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    with Reader(archive.base, options) as reader:
        for rows in groups(tables, "file"):
            first = rows[:1].to_pylist()[0]
            wanted = tuple(from_table(rows)) if archive.is_manifest else None
            members = list(reader.entries(SourceFile(first["file"], 0, 0, wanted)))
            origin = Origin(first["version"], first["source"])
            yield from addressed(archive.base, ((each, origin, len(members)) for each in members))
