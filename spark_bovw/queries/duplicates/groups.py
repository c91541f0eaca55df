"""Bringing related files together in tasks, which judge by `learning.search.spares`.

A *component* is a connected set of related images, with all their files. One task judges it, and
may divide it into several groups.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import tags_of
from spark_bovw.archive.items import ITEM, Item, ItemReader, items_of
from spark_bovw.archive.presence import PRESENCE, presence, stamp_of
from spark_bovw.common.arrow import Batches, groups, schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table
from spark_bovw.engine.components import components
from spark_bovw.learning.search.spares import File, Verdict, judge
from spark_bovw.queries.duplicates.standing import STANDING, digested
from spark_bovw.queries.duplicates.table import RULES, DuplicatesTable
from spark_bovw.storage.base import THREADS
from spark_bovw.vision.copies import Sketch, sketch
from spark_bovw.vision.derivation import Version

_MEMBERS = schema_of(ITEM, STANDING, "component", is_reference=bool, links=list[str])
STAMPED = schema_of(_MEMBERS, "chunk", "state", "standing")
"""`state` is a digest of all that a component's verdicts rest on."""
PRESENT = schema_of(_MEMBERS, PRESENCE, "state", "standing")
JUDGED = schema_of(DuplicatesTable.schema, ITEM, "state", is_reference=bool)

_JUDGED_BY = ["image_id", "location", "hash", "links", "is_reference", "standing"]
_TASK_ROWS = 256
_LARGEST_GROUP = 10_000  # distinct images, whose sketches a task holds at once
_HELD_BYTES = 1 << 27  # of files that are read in one pass, in the archive's order


def components_within(files: Table, related: Table, count: int) -> Table:
    """Assign a `component` to each file that has an exact copy, or is in a related pair.

    `count` is the number of `related` pairs.
    """
    pairs = related.select(hash="`left`", link="`right`")
    links = _links(pairs.union(pairs.select(hash="link", link="hash")))
    roots = components(pairs, count).select("root", hash="node")
    pictures = files.group_by("hash", first_id="min(image_id)", n="count(*)")
    pictures = pictures.join(links.join(roots, "hash"), "hash", how="left")
    pictures = pictures.where("n > 1 OR root IS NOT NULL").with_columns(root="coalesce(root, hash)")
    place = "row_number() OVER (PARTITION BY root ORDER BY first_id) - 1"
    part = f"CAST(CAST(floor(({place}) / {_LARGEST_GROUP}) AS bigint) AS string)"
    return files.join(pictures.select("hash", "links", component=f"root || {part}"), "hash")


def components_across(files: Table, references: Table, related: Table) -> Table:
    """Match each file with one reference: its exact copy, or else the largest related one."""
    sizes = references.select(component="hash", bytes="size")
    matches = related.select(hash="`left`", component="`right`").join(sizes, "component")
    nearest = matches.first_of_each(["hash"], "bytes DESC", "component DESC").drop("bytes")
    twins = references.select("hash", component="hash").distinct()
    batch = files.join(nearest.union(twins), "hash")
    wanted = references.with_columns(component="hash").join(batch, "component", how="semi")
    links = _links(nearest.select(hash="component", link="hash"))
    return batch.union(wanted).join(links, "hash", how="left")


def stamped(members: Table) -> Table:
    """Rows of `STAMPED`, cached. The store is asked about each file, but none is read."""
    members = members.select(*_MEMBERS.names, "chunk").cache()
    tasks = members.engine.task_count(math.ceil(members.count() / (16 * _TASK_ROWS)))
    shared = members.in_groups(tasks, "component", "image_id", "is_reference")
    return shared.apply(_stamp, STAMPED).cache()


def restamped(files: Table, count: int) -> Table:
    """Ask the store about `count` cached files again. Returns each `stamp` with its `stamp_now`."""
    tasks = files.engine.task_count(math.ceil(count / (16 * _TASK_ROWS)))
    return files.in_groups(tasks, "location").apply(_restamp, schema_of("stamp", "stamp_now"))


def present(members: Table, settings: Sequence[Settings]) -> Table:
    """Read each file to check that it is unchanged, and return cached rows of `PRESENT`.

    `settings` are those of the index, and then those of any reference index.
    """
    members = members.cache()
    tasks = members.engine.task_count(math.ceil(members.count() / _TASK_ROWS))
    shared = members.in_ranges(tasks, "is_reference", "chunk", "offset", "image_id")
    return shared.apply(partial(_present, settings), PRESENT).cache()


def judged(files: Table, count: int, settings: Sequence[Settings]) -> Table:
    """Judge each component in `count` rows of `PRESENT`, and return rows of `JUDGED`."""
    tasks = files.engine.task_count(math.ceil(count / _TASK_ROWS))
    readable = files.where("stamp IS NOT NULL")
    shared = readable.in_groups(tasks, "component", "image_id", "is_reference")
    return shared.apply(partial(_judge, settings), JUDGED)


def _links(pairs: Table) -> Table:
    """Group the pairs by `hash`, and collect each one's `link` values in a sorted list, `links`."""
    return pairs.group_by("hash", links="sort_array(array_agg(link))")


@dataclass(frozen=True)
class _GroupMember:
    row: int
    """Its place in the table that it was read from."""
    item: Item
    file: File
    links: Sequence[str]


class _Archives(ExitStack):
    """Reads each file from the archive of its own index."""

    def __init__(self, settings: Sequence[Settings]) -> None:
        super().__init__()
        self._settings = dict(zip((False, True), settings, strict=False))
        self._held: dict[str | None, bytes | None] = {}
        self.readers = {
            is_reference: self.enter_context(ItemReader(each.ingest))
            for is_reference, each in self._settings.items()
        }

    def hold(self, members: Sequence[_GroupMember]) -> None:
        """Read ahead as many files as fit in `_HELD_BYTES`: seeking in a compressed tar is slow."""
        wanted = []
        room = _HELD_BYTES
        for member in {each.file.hash: each for each in members}.values():
            room -= member.file.size
            if room >= 0:
                wanted.append(member)
        self._held = {}
        for is_reference, reader in self.readers.items():
            items = [each.item for each in wanted if each.file.is_reference == is_reference]
            for item, data in zip(items, reader.results(items, bytes), strict=True):
                self._held[item.key] = data

    def sketch(self, member: _GroupMember) -> Sketch | None:
        data = self._read(member)
        settings = self._settings[member.file.is_reference]
        return sketch(data, settings.ingest.max_pixels, settings.image.levels) if data else None

    def version(self, member: _GroupMember) -> Version | None:
        data = self._read(member)
        settings = self._settings[member.file.is_reference]
        return Version.of(data, settings.ingest.max_pixels) if data else None

    def _read(self, member: _GroupMember) -> bytes | None:
        reader = self.readers[member.file.is_reference]
        return self._held.get(member.item.key) or reader.result(member.item, bytes)


def _stamp(batches: Batches) -> Batches:
    waiting = groups(digested(batches), "component")
    with ThreadPoolExecutor(THREADS) as pool:
        while some := list(islice(waiting, _TASK_ROWS)):
            rows = pa.concat_tables(some)
            stamps = pool.map(stamp_of, rows["location"].to_pylist())
            states: list[str] = []
            for component in some:
                own_stamps = list(islice(stamps, len(component)))
                state = digest(RULES, component.select(_JUDGED_BY).to_pydict(), own_stamps)
                states += [state] * len(component)
            yield with_columns(rows, state=states)


def _restamp(batches: Batches) -> Batches:
    with ThreadPoolExecutor(THREADS) as pool:
        for rows in batches:
            stamps = pool.map(stamp_of, rows["location"].to_pylist())
            yield with_columns(rows, stamp_now=list(stamps))


def _present(settings: Sequence[Settings], batches: Batches) -> Batches:
    with _Archives(settings) as archives:
        for rows in batches:
            files = zip(rows["is_reference"].to_pylist(), items_of(rows), strict=True)
            found = [presence(archives.readers[is_reference], item) for is_reference, item in files]
            columns = pa.Table.from_pylist([asdict(each) for each in found], PRESENCE)
            yield with_columns(rows, **{name: columns[name] for name in PRESENCE.names})


def _judge(settings: Sequence[Settings], batches: Batches) -> Batches:
    with _Archives(settings) as archives:
        for some in _held_together(groups(batches, "component")):
            rows = pa.concat_tables(some)
            members = _members_of(rows)
            archives.hold(members)
            waiting = iter(members)
            verdicts: dict[int, Verdict] = {}
            for component in some:
                verdicts |= _verdicts(archives, list(islice(waiting, len(component))))
            judged_rows = rows.take(pa.array(verdicts.keys(), pa.int64()))
            yield _with_verdicts(judged_rows, list(verdicts.values()))


def _held_together(waiting: Batches) -> Iterator[list[pa.Table]]:
    """Gather components, as many at a time as have files that fit in `_HELD_BYTES`."""
    some: list[pa.Table] = []
    held = 0
    for component in waiting:
        size = pc.sum(component["size"]).as_py()
        if some and held + size > _HELD_BYTES:
            yield some
            some = []
            held = 0
        some.append(component)
        held += size
    if some:
        yield some


def _members_of(rows: pa.Table) -> list[_GroupMember]:
    members = []
    for number, (row, item) in enumerate(zip(rows.to_pylist(), items_of(rows), strict=True)):
        file = File(
            image_id=row["image_id"],
            hash=row["hash"],
            size=row["size"],
            modified=row["modified"] or 0,
            in_container=row["member"] is not None,
            is_part=item.entry.part is not None,
            is_link=row["is_link"],
            real_path=row["real_path"],
            inode=row["inode"],
            is_reference=row["is_reference"],
            labels=frozenset(tags_of(row["label"] or "")),
            is_stated=row["is_stated"],
            has_companion=row["has_companion"],
        )
        members.append(_GroupMember(number, item, file, row["links"] or ()))
    return members


def _verdicts(archives: _Archives, component: Sequence[_GroupMember]) -> dict[int, Verdict]:
    """Judge one component. Return a verdict by its row for each file that ends in a group."""
    members = {each.file: each for each in component}
    verdicts = judge(
        list(members),
        {each.file.hash: each.links for each in component},
        lambda file: archives.sketch(members[file]),
        lambda file: archives.version(members[file]),
    )
    return {members[verdict.file].row: verdict for verdict in verdicts}


def _with_verdicts(rows: pa.Table, verdicts: Sequence[Verdict]) -> pa.Table:
    sizes = [verdict.size for verdict in verdicts]
    rows = with_columns(
        rows,
        group=[verdict.group for verdict in verdicts],
        kind=[verdict.kind for verdict in verdicts],
        keep=[verdict.keep for verdict in verdicts],
        reason=[verdict.reason for verdict in verdicts],
        copy_of=[verdict.copy_of for verdict in verdicts],
        exact=[verdict.exact for verdict in verdicts],
        bytes=rows["size"],
        width=[width for width, _ in sizes],
        height=[height for _, height in sizes],
    )
    return rows.select(JUDGED.names).cast(JUDGED)
