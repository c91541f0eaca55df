"""duplicates: find related images within an index, or between two, and say which are spare."""

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS
from spark_bovw.archive.presence import stamp_of
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, count_of, equals, read_table, write_table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.neighbours import NEAREST
from spark_bovw.learning.search.spares import ORIGINAL
from spark_bovw.queries.answers import DUPLICATES, RULES, Answer
from spark_bovw.queries.duplicates import groups, page, pairs
from spark_bovw.queries.duplicates.standing import Side, digested
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.ownership import claim, remove_named, write_named
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import asking

CSV = "duplicates.csv"
_FREED = "sum(if(keep, 0, bytes))"
_SHOWN = schema_of(groups.JUDGED, members=int, freed=int)
_STOOD = schema_of("location", "standing")


def find_duplicates(
    location: Location,
    against: Location | None,
    out: Location,
    settings: Settings,
    engine: Engine,
    labels: Sequence[Location] = (),
) -> Json:
    """Write the table, the CSV file and the page, and return their counts."""

    def find(*indexes: Snapshot) -> Json:
        if against and indexes[0].folder.root.resolved() == indexes[1].folder.root.resolved():
            raise InputError("--against names the index itself; leave it out")
        claim(out, "duplicates", location, against)
        states = [(each.ledger.id, each.vectors) for each in indexes]
        answer = Answer(out, "duplicates", digest(states, settings.seed, DUPLICATES.names, RULES))
        sides = [Side(indexes[0], location, label_tables=labels, options=settings.ingest)]
        if against:
            sides.append(Side(indexes[1], against, is_reference=True))
        counts = answer.finished()
        if counts and _has_its_files(answer.table):
            check = partial(_stands_as_it_did, sides, answer.table, engine)
            if not counts["images"] or engine.run(check, answer.table):
                if not (out / CSV).stat():
                    write_csv(answer, counts["images"])
                return counts
        return engine.run(partial(_attempt, sides, answer, settings.seed, engine), answer.table)

    return asking(
        location, lambda one: asking(against, partial(find, one)) if against else find(one)
    )


def _has_its_files(table: Location) -> bool:
    """Whether all the table's files are unchanged. One marked to keep may have been deleted."""
    with ThreadPoolExecutor(THREADS) as pool:
        return all(
            [*pool.map(stamp_of, rows["location"].to_pylist())] == rows["stamp"].to_pylist()
            for rows in read_batches(table, ["location", "stamp"])
        )


def _stands_as_it_did(sides: Sequence[Side], table: Location, engine: Engine) -> bool:
    """Whether all the table's files have the labels and companions that they were judged with."""
    engine.expect(sum(side.index.ledger.rows for side in sides))
    then = read_table(engine, table, _STOOD).cache()
    now = []
    for side in sides:
        images = side.images(engine).cache()
        files = images.join(then, "location", how="semi").cache()
        now.append(side.with_standing(files, images).apply(digested, _STOOD))
    return not then.join(Table.union(*now), *_STOOD.names, how="anti").count()


def _with_standing(met: Table, sides: Sequence[Side], images: Sequence[Table]) -> Table:
    met = met.cache()
    if not met.count():  # The archive need not be listed.
        return met.conform(groups.STAMPED)
    parts = []
    for side, own in zip(sides, images, strict=True):
        files = met.where(f"is_reference = {side.is_reference}").cache()
        parts.append(side.with_standing(files, own))
    return Table.union(*parts)


def _attempt(sides: Sequence[Side], answer: Answer, seed: int, engine: Engine) -> Json:
    indexes = [side.index for side in sides]
    answer.begin()
    remove_named(answer.out / CSV)
    engine.expect(NEAREST * sum(each.ledger.rows for each in indexes))
    images = [side.images(engine).cache() for side in sides]
    files = [*images]
    if len(indexes) > 1:
        files[1] = _without_shared(files[1], files[0]).cache()
    with engine.shown("pairs"):
        related, counts = pairs.related(indexes, files, answer.memory / "ledger", seed)
    with engine.stage("groups"):
        if len(indexes) == 1:
            met = groups.meetings_within(files[0], related, counts["near_pairs"])
        else:
            met = groups.meetings_across(files[0], files[1], related)
        met = _with_standing(met, sides, images)
        rows, gone = _judged(groups.stamped(met), [each.settings for each in indexes], answer)
        counts |= _tally(rows) | {"unread": counts["unread"] + gone, "index": indexes[0].ledger.id}
        counts["rules"] = RULES
        write_table(rows, counts["images"], answer.table, DUPLICATES, in_parts=True)
        shown = _examples(rows)
        _remember(rows, counts["images"], answer)
    write_csv(answer, counts["images"])
    return answer.finish(engine, counts, page.duplicates_page(sides, answer.out, shown, counts))


def _judged(met: Table, sources: Sequence[Settings], answer: Answer) -> tuple[Table, int]:
    """Return rows of `JUDGED` and the count of missing files. Unchanged meetings are not read."""
    kept = []
    for table in [table for table in _remembered(answer) if (table / SUCCESS).stat()][:1]:
        earlier = (
            read_table(met.engine, table, groups.JUDGED).join(met, "state", how="semi").cache()
        )
        kept, met = [earlier], met.join(earlier, "state", how="anti")
    present = groups.present(met, sources)
    total, gone = _count_gone(present)
    rows = groups.judged(present, total, sources)
    # Where a file could not be read, the next call must try again.
    doubted = present.where("stamp IS NULL").select("state", is_doubted="true").distinct()
    rows = rows.join(doubted, "state", how="left").with_columns(state="if(is_doubted, NULL, state)")
    return rows.drop("is_doubted").union(*kept).checkpoint(), gone


def _remembered(answer: Answer) -> list[Location]:
    folder = answer.memory / "groups"
    return [folder / child.name for child in folder.children()]


def _remember(rows: Table, count: int, answer: Answer) -> None:
    earlier, table = _remembered(answer), answer.memory / "groups" / uuid.uuid4().hex
    write_table(rows, count, table, groups.JUDGED, in_parts=True)
    for each in earlier:
        (each / SUCCESS).delete()
        each.delete()


def _without_shared(originals: Table, batch: Table) -> Table:
    if shared := originals.join(batch, "location", how="semi").count():
        log.warning(
            "files that are in both indexes, and are not reported as copies of themselves: %s",
            f"{shared:,}",
        )
    return originals.join(batch, "location", how="anti")


def _count_gone(present: Table) -> tuple[int, int]:
    """The number of files, and of those that are gone."""
    gone = "if(stamp IS NULL, location, NULL)"
    total, count, example = present.totals(
        total="count(*)", count=f"count({gone})", example=f"min({gone})"
    )
    if count:
        log.warning(
            "files that are gone or have changed, and are left out: %s, such as %s; run "
            "spark-bovw index again",
            f"{count:,}",
            example,
        )
    return total, count


def _tally(rows: Table) -> Json:
    counts = rows.totals(
        images="count(*)",
        groups=count_of(equals("kind", ORIGINAL)),
        spare=count_of("NOT keep"),
        spare_bytes=f"coalesce({_FREED}, 0)",
    )
    return dict(counts._asdict())


def _examples(rows: Table) -> pa.Table:
    """Return the rows of the groups that fit on the page, those that free the most space first."""
    group, order = "PARTITION BY `group`", ("freed DESC", "`group`")
    rows = rows.with_columns(
        members=f"count(*) OVER ({group})",
        freed=f"{_FREED} OVER ({group})",
        place=f"row_number() OVER ({group} ORDER BY kind != '{ORIGINAL}', keep DESC, image_id)",
    ).cache()
    firsts = (
        rows.where("place = 1").select("group", "members", "freed").top(page.PAGE_IMAGES, *order)
    )
    names = page.groups_that_fit(row._asdict() for row in firsts.rows())
    chosen = rows.engine.table(pa.table({"group": pa.array(names, pa.string())}))
    shown = rows.where(f"members <= {page.PAGE_IMAGES} OR place <= {page.OF_A_HUGE_GROUP}")
    shown = shown.join(chosen, "group", how="semi")
    return shown.top(2 * page.PAGE_IMAGES, *order, "place").collect(_SHOWN)


def write_csv(answer: Answer, rows: int) -> None:
    if rows > MAX_ROWS:
        log.warning("%s is not written, as a spreadsheet holds only %s rows", CSV, f"{MAX_ROWS:,}")
        return
    write_named(answer.out / CSV, page.duplicates_csv(read_batches(answer.table), answer.out))
