"""The best label that is known for each image of an index.

A person's table outranks the archive's own label, which outranks a prediction.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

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
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.listing import Listing
from spark_bovw.storage.location import Location
from spark_bovw.train import labels
from spark_bovw.train.labels import ARCHIVE, PREDICTED, TABLE
from spark_bovw.train.runs import Earlier

KNOWN = schema_of("location", "label", "label_source", "split", "group")
"""`label` stands for all of an image's tags. `split` is one that was given, never a drawn one."""

_FACTS = KNOWN.names[1:]
_INVENTORY = schema_of(
    *("image_id", "location", "hash", "label", "label_source", "given_split", "group"),
    labels=list[str],
)


@dataclass(frozen=True)
class KnownLabels:
    """Where the labels of an index's images are: in its archive, in a run, and in tables."""

    archive: Archive
    options: IngestOptions
    run: Earlier | None = None
    tables: Sequence[Archive] = ()

    @classmethod
    def of(
        cls,
        location: Location,
        index: Snapshot,
        tables: Sequence[Location] = (),
        given: IngestOptions | None = None,
    ) -> "KnownLabels":
        """`location` is what `--index` names, and may be a run. `index` was opened from it.

        The options that were set in `given` replace those of the run, or else of the index.
        """
        run = Earlier.elsewhere(location) or Earlier.in_place(location)
        options = run.run.settings.ingest if run else index.settings.ingest
        if given:
            changes = {name: getattr(given, name) for name in given.model_fields_set}
            options = options.model_copy(update=changes)
        images = Location.parse(str(index.ledger.images))
        archive = Archive(images, index.base) if run and not images.stat() else Archive.at(images)
        return cls(archive, options, run, [archive.label_table(table) for table in tables])

    def of_images(self, images: Table) -> Table:
        """Return a cached row of `KNOWN` for each `location` of all the index's cached images.

        Those have their `image_id` and `hash` too, by which a run's images are found after a move.
        """
        engine = images.engine
        tables = [Listing(engine, table, self.options) for table in self.tables]
        recorded = _recorded(engine, self.run) if self.run else None
        filed = self._filed(engine, tables, recorded)
        known = images.select("location").distinct().join(filed, "location", how="left")
        known = known.checkpoint()
        if recorded is not None:
            known = self._under_run(known, _where_they_are_now(recorded, images)).checkpoint()
        if tables:
            known = _under_tables(known, tables)
        # Callers join this table several times over, and each join would repeat its whole plan.
        return known.select(*KNOWN.names).checkpoint(is_repeated=True)

    def _filed(self, engine: Engine, tables: Sequence[Listing], recorded: Table | None) -> Table:
        """The archive's own labels. An index holds none, so the archive is listed."""
        if self.archive.location.stat() is None:
            return engine.table(KNOWN.empty_table()).with_columns(is_listed="true")
        listing = Listing(engine, self.archive, self.options)
        are_classes = self.run.run.folders_are_classes if self.run else None
        if are_classes is None:
            evidence = recorded if self._run_had_tables else None
            entries, layout = labels.of_archive(listing, None, tables, evidence)
        else:
            entries, layout = labels.of_archive(listing)
        if are_classes is False and layout.may_be_overruled(self.options):
            overruled = replace(layout, labels=None, is_overruled=True)
            entries, layout = labels.of_archive(listing, overruled)
        if layout.is_overruled and tables:
            log.warning("%s", layout.summary(self.options))
        filed = entries.select(*KNOWN.names, is_listed="true")
        return filed.first_of_each(["location"], "label")

    @property
    def _run_had_tables(self) -> bool:
        return self.run is not None and bool(self.run.run.stages.ingest.changes.label_changes)

    def _under_run(self, known: Table, recorded: Table) -> Table:
        """Apply a run's labels. Its archive's count only for images that are no longer listed."""
        if not recorded.where("label_source IS NULL").count():
            return _merged(known, recorded)
        if not self._run_had_tables:
            return _merged(known, recorded.with_columns(label_source=f"'{ARCHIVE}'"))
        return _merged(known, self._with_inferred_sources(known, recorded))

    def _with_inferred_sources(self, filed: Table, recorded: Table) -> Table:
        """Find the sources that an earlier release did not record, from the tables that are left.

        A label that neither those nor the archive give must have come from a table that is gone.
        """
        assert self.run
        tables = []
        for table in self.run.run.labels:
            with suppress(InputError):
                tables.append(Listing(filed.engine, self.archive.label_table(table), self.options))
        now = labels.overlaid(_as_entries(filed), tables)[0] if tables else filed
        now = now.select("location", "split", now_label="label", now_source="label_source")
        both = recorded.drop("split").join(now, "location", how="left").cache()
        if unexplained := both.totals(n=count_of("label IS DISTINCT FROM now_label")).n:
            log.warning(
                "%s does not record which labels were unchecked predictions, and its tables no "
                "longer show it. These labels count as a person's: %s",
                self.run.run.out,
                f"{unexplained:,}",
            )
        return both.with_columns(label_source=f"if(label = now_label, now_source, '{TABLE}')")


def with_tags_as_label(batches: Batches) -> Batches:
    """Where a row has a list of `labels`, make its `label` stand for all of them."""
    for rows in batches:
        tags = [each if each is None else as_label(each) for each in rows["labels"].to_pylist()]
        yield with_columns(rows, label=pc.coalesce(pa.array(tags, pa.string()), rows["label"]))


def _recorded(engine: Engine, run: Earlier) -> Table:
    """The run's labelled images, as its inventory has them. Its tables need not exist any more."""
    rows = read_table(engine, run.inventory, _INVENTORY).where("label IS NOT NULL")
    rows = rows.where("hash IS NOT NULL").apply(with_tags_as_label, _INVENTORY)
    rows = rows.with_columns(split="given_split").select("image_id", "hash", *KNOWN.names)
    return rows.first_of_each(["location"], "image_id").cache()


def _where_they_are_now(recorded: Table, images: Table) -> Table:
    """Give a run's rows the locations of the index's images, which may have moved since."""
    in_place = recorded.join(images, "location", how="semi")
    moved = recorded.join(images, "location", how="anti").drop("location")
    others = images.select("image_id", "location", "hash").join(recorded, "location", how="anti")
    with_archive = others.join(moved, "image_id", "hash")
    stated = moved.where(f"NOT {equals('label_source', ARCHIVE)}")
    stated = stated.first_of_each(["hash"], "label_source DESC", "image_id").drop("image_id")
    alone = others.join(with_archive, "location", how="anti").join(stated, "hash")
    rows = in_place.select(*KNOWN.names).union(with_archive, alone)
    return rows.first_of_each(["location"], "label").checkpoint()


def _merged(filed: Table, recorded: Table) -> Table:
    theirs = recorded.select("location", **{f"run_{name}": quoted(name) for name in _FACTS})
    wins = f"""(run_label_source = '{TABLE}'
        OR (run_label_source = '{PREDICTED}' AND label IS NULL)
        OR (run_label IS NOT NULL AND is_listed IS NULL))"""
    columns = {n: f"if({wins}, coalesce(run_{n}, {quoted(n)}), {quoted(n)})" for n in _FACTS}
    return filed.join(theirs, "location", how="left").select("location", **columns)


def _as_entries(known: Table) -> Table:
    return known.with_columns(image_id="location").conform(schema_of(FOUND, KNOWN))


def _under_tables(known: Table, tables: Sequence[Listing]) -> Table:
    rows = labels.overlaid(_as_entries(known), tables)[0]
    strangers = rows.join(known, "location", how="anti")
    count, example = strangers.totals(count="count(*)", example="min(location)")
    if count:
        log.warning(
            "images in --labels that the index lacks, and that are left out: %s, such as %s",
            f"{count:,}",
            example,
        )
    return rows.join(known, "location", how="semi")
