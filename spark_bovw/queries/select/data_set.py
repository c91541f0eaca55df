"""Writing images as class folders or as WebDataset shards, and changing only what differs."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pyarrow as pa

from spark_bovw.archive.entries import MARK, is_tagged
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, groups, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.engine import Engine, Table, by_range, equals, literal, read_files
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.queries.select import names, receipts
from spark_bovw.queries.select.conversion import IS_FOREIGN, Conversion
from spark_bovw.queries.select.labelled import is_tagged_in
from spark_bovw.queries.select.marker import Marker
from spark_bovw.queries.select.parts import DESCRIBED, PLANNED, WRITTEN, PartWriter, for_loaders
from spark_bovw.queries.select.summary import SelectionSummary
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import Location
from spark_bovw.storage.locks import locked
from spark_bovw.storage.ownership import SELECTION, is_debris

PART_BYTES = 200_000_000
PART_IMAGES = 5000
MOST_LINES = 5_000_000  # of `metadata.jsonl`, which the driver writes

_ORDERED = schema_of("order", DESCRIBED)
_PATHS = schema_of("path")
_LABELS = "metadata.jsonl"
# Loose files are shuffled, as training likes them. A container is read only forward.
_ORDER = """if(member IS NULL, md5(image_id),
    substr(location, 1, length(location) - length(member))
    || lpad(CAST(`offset` AS string), 20, '0'))"""


@dataclass(frozen=True, kw_only=True)
class _DataSetPlan:
    images: Table
    """Cached rows of `PLANNED`."""
    parts: Set[str]
    label_tables: Mapping[str, bytes]
    """The content of each `metadata.jsonl`, by its path."""
    conversion: Conversion
    has_tags: bool

    @cached_property
    def table_hashes(self) -> dict[str, str]:
        return {path: content_hash(data) for path, data in self.label_tables.items()}

    @property
    def part_of_tables(self) -> str:
        return digest(self.table_hashes)


def claim_data_set(out: Location, *inputs: Location) -> None:
    for source in inputs:
        if out.resolved().path_from(source.resolved()) is not None:
            raise InputError(f"--out lies in {source}, which it would alter; choose another folder")
    if (found := out.stat()) and not found.is_folder:
        raise InputError(f"{out}: a file stands where a folder should be")
    held = (child.name for child in out.scan())
    has_files = any(not is_debris(name) and not PARTIAL.fullmatch(name) for name in held)
    if has_files and not (out / SELECTION).stat():
        raise InputError(
            f"{out} holds other files, which would join the data set; choose a new folder"
        )


def write_data_set(
    rows: Table,
    out: Location,
    options: IngestOptions,
    conversion: Conversion,
    summary: SelectionSummary,
    *,
    as_shards: bool,
) -> SelectionSummary:
    """Write rows of `ROWS` and `KNOWN`. Return the summary, with the count of files `written`."""
    plan = _make_plan(rows, conversion, as_shards=as_shards)
    marker = Marker(out, digest(sorted(plan.parts), plan.table_hashes))
    with locked(out, f"another select is writing to {out}; wait for it, or choose another folder"):
        marker.begin()
        outdated = _clear_earlier_selection(plan, out)
        writer = PartWriter(
            marker=marker, options=options, conversion=plan.conversion, has_tags=plan.has_tags
        )
        tasks = rows.engine.task_count(len(plan.parts))
        written = plan.images.in_groups(tasks, "part", "image_id").apply(writer, WRITTEN)
        counts = written.totals(files="sum(files)", converted="sum(converted)")
        _write_label_tables(plan, marker)
        marker.check()
        for receipt in outdated:  # Until now, these covered the files that both selections have.
            receipt.delete()
        shards = len(plan.parts) if as_shards else None
        summary = replace(summary, written=int(counts.files), shards=shards)
        marker.finish(summary)
    if counts.converted:
        log.warning(
            "images that usual loaders cannot read, written as 8-bit pictures with no metadata: "
            "%s. --originals copies the files instead, with all that their headers hold",
            f"{int(counts.converted):,}",
        )
    return summary


def _make_plan(rows: Table, conversion: Conversion, *, as_shards: bool) -> _DataSetPlan:
    has_tags = bool(rows.where(is_tagged_in("label")).count())
    rows = _with_firsts(rows, has_tags=has_tags).cache()
    folders = {} if as_shards else _class_folders(rows)
    needs_tables = _needs_label_tables(rows, folders)
    if as_shards:
        conversion = replace(conversion, ending=_shared_ending(rows, conversion))
    images = _in_parts(rows, folders, conversion, has_tags=has_tags)
    return _DataSetPlan(
        images=images,
        parts={row.part for row in images.select("part").distinct().rows()},
        label_tables=_label_tables(images, has_tags=has_tags) if needs_tables else {},
        conversion=conversion,
        has_tags=has_tags,
    )


def _clear_earlier_selection(plan: _DataSetPlan, out: Location) -> list[Location]:
    """Delete the files that the plan has no use for, and return the receipts that it outdates."""
    found = receipts.receipts_in(out)
    _remove_partial_files(plan.images.engine, out, found)
    wanted = {receipts.receipt_file(out, part) for part in (*plan.parts, plan.part_of_tables)}
    outdated = [receipt for receipt in found if receipt not in wanted]
    if outdated:
        _remove_others(_unconverted(plan.images, plan.conversion), out, outdated)
    return outdated


def _write_label_tables(plan: _DataSetPlan, marker: Marker) -> None:
    if not plan.label_tables:
        return
    receipt = receipts.receipt_file(marker.out, plan.part_of_tables)
    with marker.writing(receipt, receipts.for_label_tables(plan.table_hashes)):
        for path, data in plan.label_tables.items():
            receipts.write_new(marker.out / path, data)


def _with_firsts(rows: Table, *, has_tags: bool) -> Table:
    """Add `is_first`. Tags need it: the first image of each split has a tag, if any there has."""
    if not has_tags:
        return rows.with_columns(is_first="false")
    lacks_tags = f"CASE WHEN label IS NULL THEN 1 WHEN label = {literal(MARK)} THEN 2 ELSE 0 END"
    keyed = rows.with_columns(key=f"CAST({lacks_tags} AS string) || image_id")
    firsts = keyed.group_by("split", first="min(key)").select(key="first", is_first="true")
    marked = keyed.join(firsts, "key", how="left")
    return marked.with_columns(is_first="coalesce(is_first, false)").drop("key")


def _shared_ending(rows: Table, conversion: Conversion) -> str:
    """Choose one extension for all images. Shard readers need that, and detect the real format."""
    kinds = {row.format for row in rows.select("format").distinct().rows()}
    endings = {conversion.ending_for(kind) for kind in kinds}
    if conversion.originals and len(endings) == 1:
        return min(endings)
    return "png" if endings == {"png"} else "jpg"


def _class_folders(rows: Table) -> dict[str, str]:
    """Map each label to its folder's name. Tagged images all go in one folder, `images`."""
    found = rows.where("label IS NOT NULL").select("label").distinct()
    labels = [row.label for row in found.top(MAX_CLASSES * 50, "label").rows()]
    if any(map(is_tagged, labels)):
        return {labels[0]: "images"}
    if len(labels) == MAX_CLASSES * 50:
        raise InputError(
            f"{len(labels):,} labels or more are too many for class folders; use --as webdataset"
        )
    return names.class_folders(labels)


def _needs_label_tables(rows: Table, folders: Mapping[str, str]) -> bool:
    """Whether folders alone would mislead a loader. It would take `unlabelled` for a class."""
    if not folders:
        return False
    count, labelled = rows.totals(count="count(*)", labelled="count(label)")
    if labelled == count and all(label == name for label, name in folders.items()):
        return False
    if count > MOST_LINES:
        raise InputError(
            f"these labels need a {_LABELS}, which holds up to {MOST_LINES:,} images; use --as "
            "webdataset"
        )
    return True


def _in_parts(
    rows: Table, folders: Mapping[str, str], conversion: Conversion, *, has_tags: bool
) -> Table:
    """Cut each split into parts, and give each image its `path`. Return cached `PLANNED` rows."""
    # A converted image takes about two bytes for each pixel.
    size = "size" if conversion.originals else f"if({IS_FOREIGN}, 2 * width * height, size)"
    ordered = rows.with_columns(order=f"if(is_first, '', {_ORDER})")
    splits = rows.group_by("split", count="count(*)", total=f"sum({size})").rows()
    plans = []
    for split, count, total in sorted(splits, key=str):
        own = ordered.where(equals("split", split) if split else "split IS NULL")
        images = max(1, min(PART_IMAGES, PART_BYTES * count // max(1, int(total))))
        task = partial(_plan_part, split, folders, conversion, has_tags)
        plans.append(by_range(task, own, _ORDERED, count, images, PLANNED, "order"))
    return Table.union(*plans).cache()


def _plan_part(
    split: str | None,
    folders: Mapping[str, str],
    conversion: Conversion,
    has_tags: bool,
    number: int,
    rows: pa.Table,
) -> Batches:
    def path(image_id: str, label: str | None, format: str) -> str:
        folder = folders.get(label, "images") if label else names.UNLABELLED
        name = f"{folder}/{names.file_stem(image_id)}.{conversion.ending_for(format)}"
        return f"{split}/{name}" if split else name

    columns = ["image_id", "hash", "label", "path"]
    if conversion.ending:
        rows = with_columns(rows, path=f"{split or 'shard'}-{number:06}.tar")
        columns += ["label_source", "is_first"]
    else:
        images = rows.select(["image_id", "label", "format"]).to_pylist()
        rows = with_columns(rows, path=[path(**image) for image in images])
    decisive = [rows.select(columns).to_pydict(), conversion.ending]
    if conversion.ending:
        decisive.append(has_tags)
    if any(map(conversion.may_convert, rows["format"].to_pylist())):
        decisive.append(["converted", conversion.levels.text])
    yield with_columns(rows, part=digest(*decisive))


def _label_tables(plan: Table, *, has_tags: bool) -> dict[str, bytes]:
    """Build `metadata.jsonl`, at the root or in each split, for labels that no folder can name."""
    lines: dict[str, list[str]] = {}
    rows = plan.select("path", "label", "label_source", "is_first").rows()
    for row in sorted(rows, key=lambda row: (not row.is_first, row.path)):
        table = _LABELS
        name = row.path
        if row.path.count("/") == 2:  # SPLIT/CLASS/FILE
            split, name = row.path.split("/", 1)
            table = f"{split}/{_LABELS}"
        label = for_loaders(row.label, has_tags=has_tags, is_first=row.is_first)
        record = {"file_name": name, "label": label, "label_source": row.label_source or ""}
        lines.setdefault(table, []).append(json.dumps(record) + "\n")
    return {path: "".join(each).encode() for path, each in sorted(lines.items())}


def _remove_partial_files(engine: Engine, out: Location, found: list[Location]) -> None:
    """Delete what a killed job was writing. Its receipts name the folders that it wrote in."""
    folders = [""]
    if found:
        paths = read_files(engine, found, receipts.RECEIPT).where("path LIKE '%/%'")
        named = paths.select(folder="regexp_extract(path, '^(.*)/', 1)").distinct()
        folders += [row.folder for row in named.rows()]
    engine.map(partial(_remove_partial_files_in, out), folders)


def _remove_partial_files_in(out: Location, name: str) -> None:
    folder = out / name
    if folder.path_from(out) is None:
        return
    for partial_name in [child.name for child in folder.scan() if PARTIAL.fullmatch(child.name)]:
        (folder / partial_name).delete()


def _unconverted(plan: Table, conversion: Conversion) -> Table:
    """Leave out the files that may differ from their originals, though their names do not."""
    return plan if conversion.originals else plan.where("format != 'TIFF'")


def _remove_others(plan: Table, out: Location, earlier: list[Location]) -> None:
    """Delete the unedited files of an earlier selection that are not in this one."""
    files = read_files(plan.engine, earlier, receipts.RECEIPT).select("path", "file_hash")
    stale = files.distinct().join(
        plan.select("path", file_hash="hash"), "path", "file_hash", how="anti"
    )
    shared = stale.in_groups(plan.engine.task_count(len(earlier)), "path")
    edited = shared.apply(partial(_remove, out), _PATHS)
    count, example = edited.totals(count="count(*)", example="min(path)")
    if count:
        log.warning(
            "edited files that are no longer selected stay in %s: %d, such as %s",
            out,
            count,
            example,
        )


def _remove(out: Location, batches: Batches) -> Batches:
    """Delete each file that has one of its receipts' hashes. Yield those that have none."""
    for rows in groups(batches, "path"):
        path = rows["path"][0].as_py()
        hashes = rows["file_hash"].to_pylist()
        if not any(receipts.remove_if_unedited(out, path, file_hash) for file_hash in hashes):
            yield rows[:1]
