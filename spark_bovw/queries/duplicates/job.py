"""The job: find related images within an index, or between two, and say which are spare."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, count_of, equals, read_table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.neighbours import NEAREST
from spark_bovw.learning.search.spares import ORIGINAL
from spark_bovw.queries.duplicates import groups, page, pairs
from spark_bovw.queries.duplicates.standing import Side, digested
from spark_bovw.queries.duplicates.table import (
    RULES,
    SPARE_BYTES,
    DuplicatesSummary,
    DuplicatesTable,
)
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import remove_named
from spark_bovw.tables.runner import Derivation, Findings, derive
from spark_bovw.train.opening import query_latest

_STANDINGS = schema_of("location", "standing")
_AS_JUDGED = schema_of(_STANDINGS, "stamp")


def find_duplicates(
    location: Location,
    against: Location | None,
    out: Location,
    settings: Settings,
    engine: Engine,
    labels: Sequence[Location] = (),
) -> DuplicatesSummary:
    def find(index: Snapshot, reference: Snapshot | None = None) -> DuplicatesSummary:
        sides = [Side(index, location, label_tables=labels, options=settings.ingest)]
        if against and reference:
            if index.folder.root.resolved() == reference.folder.root.resolved():
                raise InputError("--against names the index itself; leave it out")
            sides.append(Side(reference, against, is_reference=True))
        query = DuplicatesQuery(table=DuplicatesTable(out), sides=sides, seed=settings.seed)
        return derive(query, engine)

    if against is None:
        return query_latest(location, find)
    return query_latest(location, lambda index: query_latest(against, partial(find, index)))


@dataclass(frozen=True, kw_only=True)
class DuplicatesQuery(Derivation[DuplicatesSummary]):
    """A file's row rests on other files, so the table is written whole.

    An update is still cheap, since the table's memory has the pairs and the groups that hold.
    """

    table: DuplicatesTable
    sides: Sequence[Side]
    """The index, and then any that it is checked against."""
    seed: int

    def inputs(self) -> list[Location]:
        return [side.given for side in self.sides]

    def fingerprint(self) -> str:
        states = [(side.index.ledger.id, side.index.vectors) for side in self.sides]
        return digest(states, self.seed, self.table.schema.names, RULES)

    def is_current(self, stored: DuplicatesSummary, engine: Engine) -> bool:
        if stored.unread:
            return False
        if not stored.images:
            return True
        check = partial(self._are_files_unchanged, engine)
        return engine.run(check, self.table.working_folder)

    def compute(self, engine: Engine) -> Findings[DuplicatesSummary]:
        self.table.begin()  # Nobody may delete files by the earlier verdicts if this job fails.
        remove_named(self.table.spreadsheet)
        indexes = [side.index for side in self.sides]
        engine.expect(NEAREST * sum(index.ledger.rows for index in indexes))
        images = [side.images(engine).cache() for side in self.sides]
        files = _each_in_one_index(images)
        with engine.shown("pairs"):
            related = pairs.related(indexes, files, self.table.neighbours, self.seed)
        with engine.stage("groups"):
            if len(indexes) == 1:
                members = groups.components_within(files[0], related.pairs, related.count)
            else:
                members = groups.components_across(files[0], files[1], related.pairs)
            members = groups.stamped(self._with_standing(members, images))
            rows, gone = self._judged(members)
            summary = self._summary(rows, related, gone)
            self.table.write_whole(rows, summary.images)
            shown = page.rows_to_show(rows)
            self.table.remember_groups(rows, summary.images, groups.JUDGED)
        return Findings(summary, page.duplicates_page(self.sides, self.table, shown, summary))

    def _are_files_unchanged(self, engine: Engine) -> bool:
        """Whether the table's files are still there, with the same labels and companions."""
        then = read_table(engine, self.table.folder, _AS_JUDGED).cache()
        if groups.restamped(then, then.count()).where("stamp IS DISTINCT FROM stamp_now").count():
            return False
        now = []
        for side in self.sides:
            images = side.images(engine).cache()
            files = images.join(then, "location", how="semi").cache()
            now.append(side.with_standing(files, images).apply(digested, _STANDINGS))
        return not then.join(Table.union(*now), *_STANDINGS.names, how="anti").count()

    def _with_standing(self, members: Table, images: Sequence[Table]) -> Table:
        members = members.cache()
        if not members.count():  # The archive need not be listed.
            return members.conform(groups.STAMPED)
        parts = []
        for side, own in zip(self.sides, images, strict=True):
            files = members.where(f"is_reference = {side.is_reference}").cache()
            parts.append(side.with_standing(files, own))
        return Table.union(*parts)

    def _judged(self, members: Table) -> tuple[Table, int]:
        """Return rows of `JUDGED`, and the number of files that are gone.

        The files of a component whose `state` is as it was are not read.
        """
        reused = []
        if remembered := self.table.remembered_groups():
            earlier = read_table(members.engine, remembered, groups.JUDGED)
            earlier = earlier.join(members, "state", how="semi").cache()
            reused.append(earlier)
            members = members.join(earlier, "state", how="anti")
        settings = [side.index.settings for side in self.sides]
        present = groups.present(members, settings)
        total, gone = _count_gone(present)
        rows = groups.judged(present, total, settings)
        # Where a file could not be read, the next call must try again.
        doubted = present.where("stamp IS NULL").select("state", is_doubted="true").distinct()
        rows = rows.join(doubted, "state", how="left")
        rows = rows.with_columns(state="if(is_doubted, NULL, state)").drop("is_doubted")
        return rows.union(*reused).cache(), gone

    def _summary(self, rows: Table, related: pairs.RelatedPairs, gone: int) -> DuplicatesSummary:
        totals = rows.totals(
            images="count(*)",
            groups=count_of(equals("kind", ORIGINAL)),
            spare=count_of("NOT keep"),
            spare_bytes=f"coalesce({SPARE_BYTES}, 0)",
        )
        return DuplicatesSummary(
            compared=related.compared,
            unread=related.unread + gone,
            near_pairs=related.count,
            images=totals.images,
            groups=totals.groups,
            spare=totals.spare,
            spare_bytes=totals.spare_bytes,
            index=self.sides[0].index.ledger.id,
            rules=RULES,
        )


def _each_in_one_index(images: Sequence[Table]) -> Sequence[Table]:
    """Leave the files of the first index out of any second one."""
    if len(images) == 1:
        return images
    batch, references = images
    if shared := references.join(batch, "location", how="semi").count():
        log.warning(
            "files that are in both indexes, and are not reported as copies of themselves: %s",
            f"{shared:,}",
        )
    return [batch, references.join(batch, "location", how="anti").cache()]


def _count_gone(present: Table) -> tuple[int, int]:
    """The number of files, and of those that are gone."""
    gone = "if(stamp IS NULL, location, NULL)"
    totals = present.totals(files="count(*)", gone=f"count({gone})", example=f"min({gone})")
    if totals.gone:
        log.warning(
            "files that are gone or have changed, and are left out: %s, such as %s; run "
            "spark-bovw index again",
            f"{totals.gone:,}",
            totals.example,
        )
    return totals.files, totals.gone
