"""duplicates: the related images in an index, or those of another index's; and which are spare."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import FLAT
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS
from spark_bovw.archive.placed import stamp_of
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Stages, Table, count_of, equals, read_table, write_table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Index
from spark_bovw.index.sampling import distinct_images
from spark_bovw.index.segments import SIGNED, Segment, segments_of
from spark_bovw.learning.search.spares import ORIGINAL
from spark_bovw.queries.answers import DUPLICATES, Answer
from spark_bovw.queries.duplicates import groups, neighbours, page, verdicts
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim, remove_named, write_named
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import open_finished

CSV = "duplicates.csv"
_TABLE, _FREED = "pairs", "sum(if(keep, 0, bytes))"
_SHOWN = schema_of(groups.JUDGED, members=int, freed=int)


def find_duplicates(
    location: Location, against: Location | None, out: Location, settings: Settings, engine: Engine
) -> Json:
    """Write the table, the CSV file and the page, and return their counts."""
    indexes = [open_finished(each) for each in (location, against) if each]
    if against and indexes[0].folder.root.resolved() == indexes[1].folder.root.resolved():
        raise InputError("--against names the index itself; leave it out")
    claim(out, "duplicates", location, against)
    states = [(each.finished, each.vectors) for each in indexes]
    answer = Answer(out, "duplicates", digest(states, settings.seed, DUPLICATES.names))
    if (counts := answer.finished()) and _has_its_files(answer.table):
        if not (out / CSV).stat():
            _write_csv(answer, counts)
        return counts
    return engine.run(partial(_attempt, indexes, answer, settings.seed, engine), answer.table)


def _has_its_files(table: Location) -> bool:
    """An answer stands only while its files do: a kept one may have been deleted since."""
    with ThreadPoolExecutor(THREADS) as pool:
        return all(
            [*pool.map(stamp_of, rows["location"].to_pylist())] == rows["stamp"].to_pylist()
            for rows in read_batches(table, ["location", "stamp"])
        )


def _attempt(indexes: list[Index], answer: Answer, seed: int, engine: Engine) -> Json:
    answer.begin()
    remove_named(answer.out / CSV)
    engine.expect(neighbours.NEAREST * sum(each.folder.ledger().rows for each in indexes))
    files = [_files(engine, each, is_reference=bool(n)) for n, each in enumerate(indexes)]
    if len(indexes) > 1:
        files[1] = _without_shared(files[1], files[0]).cache()
    related, counts = _related_pairs(indexes, files, answer.stages(engine), seed)
    with engine.stage("groups"):
        if len(indexes) == 1:
            met = groups.meetings_within(files[0], related, counts["near_pairs"])
        else:
            met = groups.meetings_across(files[0], files[1], related)
        sources = [each.settings for each in indexes]
        present = groups.present(met, sources)
        total, gone = _count_gone(present)
        rows = groups.judged(present, total, sources).cache()
        counts |= _tally(rows) | {"unread": counts["unread"] + gone}
        write_table(rows, counts["images"], answer.table, DUPLICATES, in_parts=True)
        shown = _examples(rows)
    _write_csv(answer, counts)
    return answer.finish(engine, counts, page.duplicates_page(indexes, shown, counts))


def _files(engine: Engine, index: Index, *, is_reference: bool) -> Table:
    rows = engine.produce(_images, segments_of(index), SIGNED)
    return rows.with_columns(is_reference=str(is_reference)).cache()


def _images(segment: Segment) -> list[pa.Table]:
    return [segment.images(SIGNED.names)]


def _without_shared(originals: Table, batch: Table) -> Table:
    if shared := originals.join(batch, "location", how="semi").count():
        log.warning(
            "files that are in both indexes, and are not reported as copies of themselves: %s",
            f"{shared:,}",
        )
    return originals.join(batch, "location", how="anti")


def _related_pairs(
    indexes: list[Index], files: list[Table], stages: Stages, seed: int
) -> tuple[Table, Json]:
    """Of the pairs whose vectors or signatures are near, those that their pixels confirm."""
    sources = [(distinct_images(rows), i.settings) for rows, i in zip(files, indexes, strict=True)]

    def find(folder: Location) -> Json:
        pictures = [rows.where(f"NOT {equals('detail', FLAT)}") for rows, _ in sources]
        if len(indexes) == 1:
            pairs = neighbours.within(indexes[0], pictures[0].cache(), seed).cache()
        else:
            new, known = pictures[0].join(files[1], "hash", how="anti").cache(), pictures[1].cache()
            pairs = neighbours.across(indexes[0], new, indexes[1], known, seed).cache()
        write_table(pairs, count := pairs.count(), folder / _TABLE, verdicts.PAIRS, in_parts=True)
        return {"pairs": count}

    def verify(folder: Location) -> Json:
        pairs = read_table(stages.engine, stages.folder("neighbours") / _TABLE, verdicts.PAIRS)
        rows = verdicts.verified(pairs.cache(), *sources).cache()
        write_table(rows, total, folder / _TABLE, verdicts.VERDICTS, in_parts=True)
        found = rows.totals(compared="count(is_related)", near_pairs=count_of("is_related"))
        return {"counts": found._asdict() | {"unread": total - found.compared}}

    total = stages.run("neighbours", None, find)["pairs"]
    # Images that could not be read may be back by the next call.
    checked = stages.run("verdicts", None, verify, lambda last: not last["counts"]["unread"])
    _review(checked["counts"]["unread"], total)
    rows = read_table(stages.engine, stages.folder("verdicts") / _TABLE, verdicts.VERDICTS)
    return rows.where("is_related").cache(), checked["counts"]


def _review(unread: int, pairs: int) -> None:
    if unread:
        message = (
            f"{unread:,} of {pairs:,} pairs could not be compared, as their images are gone or "
            "have changed; run spark-bovw index again"
        )
        if unread == pairs:
            raise InputError(message)
        log.warning("%s", message)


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
    """The groups that fit on the page, with those that free the most first."""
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


def _write_csv(answer: Answer, counts: Json) -> None:
    if counts["images"] > MAX_ROWS:
        log.warning("%s is not written, as a spreadsheet holds only %s rows", CSV, f"{MAX_ROWS:,}")
        return
    write_named(answer.out / CSV, page.duplicates_csv(read_batches(answer.table), answer.out))
