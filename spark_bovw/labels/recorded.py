"""The labels that a run records in its inventory. They outlive the tables that gave them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import as_label
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.engine import Engine, Table, count_of, equals, quoted, read_table
from spark_bovw.errors import InputError
from spark_bovw.index.listing import Listing
from spark_bovw.labels.overlay import overlay
from spark_bovw.labels.sources import ARCHIVE, PREDICTED, TABLE
from spark_bovw.storage.location import Location

KNOWN = schema_of("location", "label", "label_source", "split", "group")
"""`label` stands for all of an image's tags. `split` is one that was given, never a drawn one."""

_FACTS = [name for name in KNOWN.names if name != "location"]
_INVENTORY = schema_of(
    "image_id",
    "location",
    "hash",
    "label",
    "label_source",
    "given_split",
    "group",
    labels=list[str],
)


@dataclass(frozen=True, kw_only=True)
class RecordedLabels:
    run: Location
    inventory: Location
    had_tables: bool
    """Whether the run was given `--labels`."""
    tables: Sequence[Location]
    """Where those tables are now. Some may be gone."""

    def read(self, engine: Engine) -> Table:
        """Cached rows of `KNOWN`, with `image_id` and `hash`, for the run's labelled images."""
        rows = read_table(engine, self.inventory, _INVENTORY).where("label IS NOT NULL")
        rows = rows.where("hash IS NOT NULL").apply(with_tags_as_label, _INVENTORY)
        rows = rows.with_columns(split="given_split").select("image_id", "hash", *KNOWN.names)
        return rows.first_of_each(["location"], "image_id").cache()

    def with_sources(
        self, recorded: Table, filed: Table, archive: Archive, options: IngestOptions
    ) -> Table:
        """Fill in `label_source`, if the run is from a release that did not record it.

        A label that neither the remaining tables nor the archive give must have come from a table
        that is gone.
        """
        if not recorded.where("label_source IS NULL").count():
            return recorded
        if not self.had_tables:
            return recorded.with_columns(label_source=f"'{ARCHIVE}'")
        tables = []
        for table in self.tables:
            with suppress(InputError):
                tables.append(Listing(filed.engine, archive.label_table(table), options))
        now = overlay(as_entries(filed), tables).rows if tables else filed
        now = now.select("location", "split", now_label="label", now_source="label_source")
        both = recorded.drop("split").join(now, "location", how="left").cache()
        if unexplained := both.totals(n=count_of("label IS DISTINCT FROM now_label")).n:
            log.warning(
                "%s does not record which labels were unchecked predictions, and its tables no "
                "longer show it. These labels count as a person's: %s",
                self.run,
                f"{unexplained:,}",
            )
        return both.with_columns(label_source=f"if(label = now_label, now_source, '{TABLE}')")


def for_inventory(rows: Table, entries: Table) -> Table:
    """Add the entries' `label_source` to a run's rows, and their split as `given_split`."""
    sources = entries.where("label IS NOT NULL").group_by(
        "image_id", label_source="max(label_source)", given_split="min(split)"
    )
    return rows.drop("label_source", "given_split").join(sources, "image_id", how="left")


def where_they_are_now(recorded: Table, images: Table) -> Table:
    """Give a run's rows the locations of the index's images, which may have moved since.

    An image that moved with its archive keeps its id. One that moved alone is found by its hash,
    and keeps only a label that its old folder did not give it.
    """
    in_place = recorded.join(images, "location", how="semi")
    moved = recorded.join(images, "location", how="anti").drop("location")
    others = images.select("image_id", "location", "hash").join(recorded, "location", how="anti")
    with_archive = others.join(moved, "image_id", "hash")
    stated = moved.where(f"NOT {equals('label_source', ARCHIVE)}")
    stated = stated.first_of_each(["hash"], "label_source DESC", "image_id").drop("image_id")
    alone = others.join(with_archive, "location", how="anti").join(stated, "hash")
    rows = in_place.select(*KNOWN.names).union(with_archive, alone)
    return rows.first_of_each(["location"], "label").cache()


def under_recorded(filed: Table, recorded: Table) -> Table:
    """Apply a run's labels. Its archive's count only for images that are no longer listed."""
    theirs = recorded.select("location", **{f"run_{name}": quoted(name) for name in _FACTS})
    wins = f"""(run_label_source = '{TABLE}'
        OR (run_label_source = '{PREDICTED}' AND label IS NULL)
        OR (run_label IS NOT NULL AND is_listed IS NULL))"""
    columns = {
        name: f"if({wins}, coalesce(run_{name}, {quoted(name)}), {quoted(name)})" for name in _FACTS
    }
    return filed.join(theirs, "location", how="left").select("location", **columns)


def as_entries(known: Table) -> Table:
    """Give rows of `KNOWN` the columns that `overlay` needs."""
    return known.with_columns(image_id="location").conform(schema_of(FOUND, KNOWN))


def with_tags_as_label(batches: Batches) -> Batches:
    """Where a row has a list of `labels`, make its `label` stand for all of them."""
    for rows in batches:
        tags = [each if each is None else as_label(each) for each in rows["labels"].to_pylist()]
        yield with_columns(rows, label=pc.coalesce(pa.array(tags, pa.string()), rows["label"]))
