"""An archive's files and entries as tables.

The driver lists one portion at most. Past that, tasks walk the folders and hand back those that
they have not reached; or one task reads the manifest, and many look up its files.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain, islice
from operator import xor

import pyarrow as pa

from spark_bovw.archive import entries, listing
from spark_bovw.archive.addresses import CONTAINER, FOLDER, FOUND, Origin, addressed, listed
from spark_bovw.archive.companions import with_raw_twins_ignored
from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import CHUNK_IMAGES, SourceFile, from_table, to_table
from spark_bovw.archive.label_tables.rows import named_files
from spark_bovw.archive.layouts import sidecars
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.names import is_named_like_raw
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.cutting import with_parts
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, groups, schema_of
from spark_bovw.common.randomness import chained_hash, digest
from spark_bovw.engine import Engine, Table
from spark_bovw.errors import InputError
from spark_bovw.index import companions

_FOLDERS_PER_ITEM = 4
_COUNTS = schema_of(
    "example", rows=int, containers=int, sidecars=int, raws=int, existing=int, digest=int, tags=int
)


@dataclass(frozen=True, kw_only=True)
class _Counts:
    """What is known of a listing without a query."""

    rows: int
    containers: int
    sidecars: int
    raws: int
    existing: int
    digest: int | str
    tags: int
    example: str | None


class Listing:
    """An archive's files, listed as tables. Use it inside one scope of the engine."""

    def __init__(
        self,
        engine: Engine,
        archive: Archive,
        options: IngestOptions,
        recall: Callable[[Table], Table] | None = None,
    ) -> None:
        """`recall` takes a manifest's rows for containers, and returns their known entries."""
        self.engine = engine
        self.archive = archive
        self.options = options
        self._recall = recall
        if (files := archive.few_files(options)) is None:
            self._rows = _from_manifest if archive.is_manifest else _from_folders
            found = self._listed.apply(_counted, _COUNTS).collect(_COUNTS)
            self._counts = _totals(found)
        else:
            table = pa.concat_tables([FOUND.empty_table(), *listed(archive.base, options, files)])
            self._rows = lambda *_: engine.table(table).cache()
            untagged = [file[:-1] for file in files]
            self._counts = replace(_totals(_counts_of(table)), digest=digest(untagged))
        engine.expect(self._counts.rows)
        # A named path that does not exist is reported later.
        if archive.role == "beside" or archive.only:
            return
        if not self._counts.rows:
            raise InputError(f"{archive.location} holds no images")
        if archive.is_manifest and not self._counts.existing:
            starts = "its own folder"
            if archive.role == "labels":
                starts += " or to --images"
            raise InputError(
                f"{archive.location}: every image is missing, such as "
                f"{archive.base / str(self._counts.example)}. A table's paths are relative to "
                f"{starts}: move it to where they lead from, or correct them. If they are from "
                "another machine, put the table in the folder that holds the images"
            )

    @property
    def fingerprint(self) -> str:
        """Covers every file's name, size and time, and all that a manifest says of it."""
        return digest(str(self.archive.base), self._counts.digest)

    @property
    def tags(self) -> int:
        """A checksum that changes when any file's tag does."""
        return self._counts.tags

    @property
    def has_containers(self) -> bool:
        return bool(self._counts.containers)

    @property
    def has_sidecars(self) -> bool:
        return bool(self._counts.sidecars) and not self.archive.is_manifest

    @property
    def files(self) -> int:
        return self._counts.rows

    def sources(self) -> Table:
        """Each listed file's `source` and `tag`. A manifest may name a container many times."""
        return self._found.select("source", "tag")

    def loose_files(self) -> Table:
        """The listed files that are no containers, as rows of `FOUND`."""
        return self._listed.where(f"siblings != {CONTAINER}")

    def paths(self) -> Table:
        """Each listed file, or for a container some entry in it, as an `image_id`."""
        return self._found.select(image_id=f"if(siblings = {CONTAINER}, file || '!', file)")

    def entries(self) -> Table:
        """All entries, including members of containers and parts of sources, as rows of `FOUND`."""
        return self._entries

    def entries_but(self, passed_over: Table, known: Table) -> Table:
        """The entries without the sources in `passed_over`.

        A container whose rows are in `known` is not opened, and those rows are used instead.
        """
        return self._opened(self._found.join(passed_over, "source", how="anti"), lambda _: known)

    @cached_property
    def _entries(self) -> Table:
        return self._opened(self._found, self._recall if self.archive.is_manifest else None)

    def _opened(self, listed: Table, recall: Callable[[Table], Table] | None) -> Table:
        if not self.has_containers:
            return listed
        closed = listed.where(f"siblings = {CONTAINER}")
        found = listed.where(f"siblings != {CONTAINER}")
        if recall:
            known = recall(closed)
            found = found.union(known.join(closed, "source", how="semi"))
            closed = closed.join(known, "source", how="anti")
        tasks = self.engine.task_count(self._counts.containers, per_core=2)
        task = partial(_members, self.archive, self.options)
        members = closed.cache().in_ranges(tasks, "file").apply(task, FOUND)
        found = found.union(members).cache(may_be_long=True)
        self.engine.expect(found.count())
        return found

    @cached_property
    def _listed(self) -> Table:
        return self._rows(self.engine, self.archive, self.options)

    @cached_property
    def _found(self) -> Table:
        found = self._listed
        if self._counts.raws and not self.archive.is_manifest:
            found = companions.with_raw_twins_ignored(found).cache()
        if self.has_sidecars:
            found = companions.with_sidecars_in_sources(found).cache()
        return found


def _from_folders(engine: Engine, archive: Archive, options: IngestOptions) -> Table:
    """List in rounds. Each task walks some folders, and hands back those that it did not reach."""
    folders = engine.table(pa.table({"file": [""]}))
    count = 1
    rounds: list[Table] = []
    while count:
        tasks = engine.task_count(math.ceil(count / _FOLDERS_PER_ITEM), per_core=2)
        task = partial(_walk, archive, options, listing.PORTION * (20 if rounds else 1))
        found = folders.in_groups(tasks, "file").apply(task, FOUND).cache(may_be_long=True)
        rounds.append(found)
        folders = found.where(f"siblings = {FOLDER}").select("file")
        count = folders.count()
    return Table.union(*rounds).where(f"siblings != {FOLDER}")


def _from_manifest(engine: Engine, archive: Archive, options: IngestOptions) -> Table:
    rows = engine.produce(partial(_manifest_rows, options), [archive], entries.SCHEMA)
    rows = rows.cache(may_be_long=True)
    count = rows.count()
    engine.expect(count)
    shared = rows.in_ranges(engine.task_count(count // (8 * CHUNK_IMAGES)), "file")
    return shared.apply(partial(_look_up, archive, options), FOUND).cache()


def _counted(batches: Batches) -> Batches:
    return map(_counts_of, batches)


def _counts_of(found: pa.Table) -> pa.Table:
    columns = found.select(FOUND.names).to_pydict()
    tags = map(chained_hash, columns["image_id"], columns.pop("tag"))
    hashes = (chained_hash(repr(row)) for row in zip(*columns.values(), strict=True))
    counts = {
        "rows": len(found),
        "containers": columns["siblings"].count(CONTAINER),
        "sidecars": sum(file.lower().endswith(sidecars.ENDINGS) for file in columns["file"]),
        "raws": sum(map(is_named_like_raw, columns["file"])),
        "existing": len(found) - columns["reason"].count("missing"),
        "digest": reduce(xor, hashes, 0),
        "tags": reduce(xor, tags, 0),
        "example": min(columns["file"], default=None),
    }
    return pa.Table.from_pylist([counts], _COUNTS)


def _totals(counts: pa.Table) -> _Counts:
    """Combine the tasks' counts. The result does not depend on how the rows were shared out."""
    columns = counts.to_pydict()
    return _Counts(
        rows=sum(columns["rows"]),
        containers=sum(columns["containers"]),
        sidecars=sum(columns["sidecars"]),
        raws=sum(columns["raws"]),
        existing=sum(columns["existing"]),
        digest=reduce(xor, columns["digest"], 0),
        tags=reduce(xor, columns["tags"], 0),
        example=min(filter(None, columns["example"]), default=None),
    )


def _walk(archive: Archive, options: IngestOptions, size: int, tables: Batches) -> Batches:
    assert archive.walk
    folders = (folder for table in tables for folder in table["file"].to_pylist())
    return listed(archive.base, options, archive.walk.portion(folders, size))


def _manifest_rows(options: IngestOptions, archive: Archive) -> Batches:
    rows = archive.rows(options)
    while True:
        table = to_table(islice(rows, listing.PORTION))
        if not len(table):
            return
        yield table


def _look_up(archive: Archive, options: IngestOptions, tables: Batches) -> Batches:
    rows = chain.from_iterable(map(from_table, tables))
    return listed(archive.base, options, named_files(archive.location, archive.base, rows))


def _members(archive: Archive, options: IngestOptions, tables: Batches) -> Batches:
    with Reader(archive.base, options) as reader:
        for rows in groups(tables, "file"):
            first = rows[:1].to_pylist()[0]
            members = list(from_table(rows))
            if container_kind(first["file"]):
                wanted = tuple(members) if archive.is_manifest else None
                members = list(reader.entries(SourceFile(first["file"], 0, 0, wanted)))
                members = with_raw_twins_ignored(members)
            members = list(with_parts(reader, members))
            origin = Origin(first["version"], first["source"], first["tag"])
            yield from addressed(archive.base, ((each, origin, len(members)) for each in members))
