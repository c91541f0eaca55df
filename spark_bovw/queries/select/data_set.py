"""Writing images as class folders or as WebDataset shards, and changing only what differs."""

import json
from collections.abc import Mapping
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import is_tagged
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PLACED
from spark_bovw.common.arrow import Batches, groups, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.types import Json
from spark_bovw.engine import Table, by_range, count_of, equals, read_files
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.queries.select import names, receipts
from spark_bovw.queries.select.parts import PLANNED, WRITTEN, Writer, stated
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import SELECTION, is_debris

PART_BYTES, PART_IMAGES = 200_000_000, 5000

_ORDERED = schema_of("order", PLACED, "label", "format")
_PATHS = schema_of("path")
_LABELS = "metadata.jsonl"
# Loose files are shuffled, as training likes them. A container is read only forward.
_ORDER = """if(member IS NULL, md5(image_id),
    substr(location, 1, length(location) - length(member))
    || lpad(CAST(`offset` AS string), 20, '0'))"""


def claim_data_set(out: Location, *inputs: Location) -> None:
    for source in inputs:
        if out.resolved().path_from(source.resolved()) is not None:
            raise InputError(f"--out lies in {source}, which it would alter; choose another folder")
    if (found := out.stat()) and not found.is_folder:
        raise InputError(f"{out}: a file stands where a folder should be")
    if not (out / SELECTION).stat() and not all(is_debris(c.name) for c in out.scan()):
        raise InputError(
            f"{out} holds other files, which would join the data set; choose a new folder"
        )


def write_data_set(rows: Table, out: Location, options: IngestOptions, *, as_shards: bool) -> Json:
    """Write cached rows of `ROWS` with `label` and `split`, and count the files `written`."""
    engine, ending, folders = rows.engine, _shared_ending(rows) if as_shards else None, {}
    if not as_shards:
        folders = _class_folders(rows)
    sizes = rows.group_by("split", count="count(*)", total="sum(size)").rows()
    plans = (
        _planned(rows, *each, folders=folders, ending=ending) for each in sorted(sizes, key=str)
    )
    plan = Table.union(*plans).cache()
    parts = {row.part for row in plan.select("part").distinct().rows()}
    is_needed = any(is_tagged(label) or label != name for label, name in folders.items())
    tables = _label_tables(plan, is_split=any(each.split for each in sizes)) if is_needed else {}
    of_tables = digest({path: content_hash(data) for path, data in tables.items()})

    (out / SELECTION).write_json({"format": FORMAT, "finished": False})
    kept = {receipts.receipt_file(out, part) for part in (*parts, of_tables)}
    if earlier := [file for file in receipts.receipts_in(out) if file not in kept]:
        _remove_others(plan, out, earlier)
    shared = plan.in_groups(engine.task_count(len(parts)), "part", "image_id")
    written = shared.apply(Writer(out, options, ending), WRITTEN).totals(n="sum(files)").n
    if tables:
        vouched = ({"path": path, "file_hash": content_hash(data)} for path, data in tables.items())
        receipts.write_receipt(receipts.receipt_file(out, of_tables), vouched)
    for path, data in tables.items():
        receipts.write_new(out / path, data)
    for file in earlier:  # Until now, these receipts covered the files that both selections have.
        file.delete()
    return {"written": int(written)} | ({"shards": len(parts)} if as_shards else {})


def _shared_ending(rows: Table) -> str:
    """Choose one extension for all images. Shard readers need that, and detect the real format."""
    counts = rows.totals(others=count_of("coalesce(format, '') != 'PNG'"))
    return "jpg" if counts.others else "png"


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


def _planned(
    rows: Table,
    split: str | None,
    count: int,
    total: int,
    *,
    folders: Mapping[str, str],
    ending: str | None,
) -> Table:
    rows = rows.where(equals("split", split) if split else "split IS NULL")
    size = max(1, min(PART_IMAGES, PART_BYTES * count // max(1, int(total))))
    task = partial(_plan_shard, split, ending) if ending else partial(_plan_files, split, folders)
    return by_range(task, rows.with_columns(order=_ORDER), _ORDERED, count, size, PLANNED, "order")


def _plan_shard(split: str | None, ending: str, number: int, rows: pa.Table) -> Batches:
    yield _part(with_columns(rows, path=f"{split or 'shard'}-{number:06}.tar"), ending)


def _plan_files(split: str | None, folders: Mapping[str, str], _: int, rows: pa.Table) -> Batches:
    def path(row: Json) -> str:
        folder = folders.get(row["label"], "images") if row["label"] else names.UNLABELLED
        name = f"{names.file_stem(row['image_id'])}.{names.ending_of(row['format'])}"
        return "/".join(filter(None, (split, folder, name)))

    yield _part(with_columns(rows, path=[*map(path, rows.to_pylist())]), None)


def _part(rows: pa.Table, ending: str | None) -> pa.Table:
    content = rows.select(["image_id", "hash", "label", "path"]).to_pydict()
    return with_columns(rows, part=digest(content, ending))


def _label_tables(plan: Table, *, is_split: bool) -> dict[str, bytes]:
    """Build `metadata.jsonl`, at the root or in each split, for labels that no folder can name."""
    lines: dict[str, list[str]] = {}
    for path, label in sorted(plan.select("path", "label").rows()):
        top, name = path.split("/", 1) if is_split and path.count("/") == 2 else ("", path)
        record = {"file_name": name, "label": stated(label)}
        lines.setdefault(f"{top}/{_LABELS}".lstrip("/"), []).append(json.dumps(record) + "\n")
    return {path: "".join(each).encode() for path, each in lines.items()}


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
    for rows in groups(batches, "path"):
        versions = zip(*rows.to_pydict().values(), strict=True)
        if not any(receipts.remove_if_unedited(out, *version) for version in versions):
            yield rows[:1]
