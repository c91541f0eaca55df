"""The related pairs of an index's pictures, of which only the new ones are sought and compared.

A picture is a set of files with the same bytes. Its neighbours come from the update that brought it
and from earlier ones, so no later picture changes them. A ledger remembers them. They are sought
again only if one has left, and even then no pair is compared twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import FLAT
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json
from spark_bovw.engine import Table, equals
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.related import PAIRS, Source, verified
from spark_bovw.index.sampling import distinct_images
from spark_bovw.ledger import Ledger, matching, rewritten, rows_of
from spark_bovw.queries.answers import RULES
from spark_bovw.queries.duplicates import neighbours
from spark_bovw.storage.location import Location

_FEW_REFERENCES = 10_000
_BRIEF = schema_of("image_id", added=int, is_whole=bool, signature=bytes, palette=bytes)
_LISTS = schema_of("image_id", related=list[str], unrelated=list[str])
REMEMBERED = schema_of(_BRIEF, _LISTS, "hash", "location")
"""`image_id` is the picture's hash. `is_whole` says that all its pairs could be compared."""


@dataclass(frozen=True, kw_only=True)
class PairsState:
    """What the remembered pairs were sought and compared with."""

    search: str | None = None
    levels: list[str] | None = None
    rules: int | None = None


def related(
    indexes: Sequence[Snapshot], files: Sequence[Table], folder: Location, seed: int
) -> tuple[Table, Json]:
    """Return the cached pairs of hashes, `left` and `right`, whose pixels are related, and counts.

    With two indexes, `left` is from the first. `files` has the accepted rows of each index.
    """
    engine, stored = files[0].engine, Ledger.open(folder, PairsState)
    ledger, is_across = stored.without_damaged_segments(), len(indexes) > 1
    known = rows_of(engine, ledger, _BRIEF).drop("segment").cache() if ledger.segments else None
    levels = [each.settings.image.levels.text for each in indexes]
    is_alike = ledger.state.levels == levels and ledger.state.rules == RULES
    pictures = [_pictures(rows, known if is_alike else None) for rows in files]
    if is_across:
        pictures[0] = pictures[0].join(files[1], "hash", how="anti")
    # The other index's palettes are not remembered, so they are made only if it is small.
    by_palette = not is_across or indexes[1].ledger.accepted <= _FEW_REFERENCES
    pictures = [
        neighbours.signed(rows, index.settings, with_palettes=by_palette)
        for rows, index in zip(pictures, indexes, strict=True)
    ]
    search = neighbours.Search.of(indexes, pictures, seed)
    # Files in both indexes are left out of the second, so the search then depends on the first too.
    shares_files = is_across and files[1].count() < indexes[1].ledger.accepted
    due, stale = pictures[0], None
    key = digest(search.id, shares_files and indexes[0].ledger.id)
    if known:
        is_same = is_alike and ledger.state.search == key
        due, stale = (
            _due(pictures[0], known, ledger, is_across=is_across) if is_same else (due, None)
        )
        stale = stale or rows_of(engine, ledger, REMEMBERED).cache()
    sources = [(rows, index.settings) for rows, index in zip(pictures, indexes, strict=True)]
    state = PairsState(search=key, levels=levels, rules=RULES)
    earlier = stale if is_alike else None
    judged, counts = _judged(search.near(due), earlier, sources)
    fresh = _as_rows(due, judged, by_palette=by_palette).cache()
    draft = rewritten(ledger, stale, fresh, REMEMBERED)
    ledger = stored.commit(replace(draft, state=state))
    found = _in_order(_pairs(rows_of(engine, ledger, _LISTS), "related"), is_across=is_across)
    found = found.select(*PAIRS.names).distinct().cache()
    return found, counts | {"near_pairs": found.count()}


def _pictures(files: Table, known: Table | None) -> Table:
    """Return the distinct images that are not flat, with what the ledger keeps of them.

    That is their palettes; and their signatures, because an index of format 2 has none.
    """
    pictures = distinct_images(files.where(f"NOT {equals('detail', FLAT)}"))
    if not known:
        return pictures.with_columns(palette=files.engine.null(pa.binary()))
    kept = known.select("palette", hash="image_id", kept="signature")
    pictures = pictures.join(kept, "hash", how="left")
    return pictures.with_columns(signature="coalesce(signature, kept)").drop("kept")


def _due(pictures: Table, known: Table, ledger: Ledger, *, is_across: bool) -> tuple[Table, Table]:
    """The pictures that must seek their neighbours, and the ledger's rows that are out of date."""
    now = pictures.select("added", image_id="hash")
    gone = known.join(now, "image_id", "added", how="anti").select("image_id").cache()
    again = [gone, known.where("NOT is_whole")]
    if not is_across:
        first = now.join(known, "image_id", "added", how="anti").totals(added="min(added)").added
        if first is not None:  # This happens only if the index was restored from a copy.
            again.append(known.where(f"added >= {first}"))
        if gone.count():
            rows = rows_of(pictures.engine, ledger, _LISTS)
            near = _pairs(rows, "related").union(_pairs(rows, "unrelated"))
            lost = near.join(gone.select(right="image_id"), "right", how="semi")
            again.append(lost.select(image_id="`left`"))
    outdated = Table.union(*again).cache()
    current = known.join(outdated, "image_id", how="anti").select(hash="image_id")
    stale = matching(outdated, REMEMBERED, ledger).cache()
    return pictures.join(current, "hash", how="anti").cache(), stale


def _judged(near: Table, earlier: Table | None, sources: Sequence[Source]) -> tuple[Table, Json]:
    """The pairs with `is_related`. Those that the `earlier` rows know are not compared again."""
    ordered = partial(_in_order, is_across=len(sources) > 1)
    near = ordered(near.with_columns(seeker="`left`", found="`right`")).cache()
    pending, known = near.select(*PAIRS.names).distinct(), []
    if earlier:
        both = _pairs(earlier, "related").union(_pairs(earlier, "unrelated"))
        known = [ordered(both).group_by(*PAIRS.names, is_related="max(is_related)").cache()]
        pending = pending.join(known[0], *PAIRS.names, how="anti")
    new = verified(pending.cache(), *sources).cache()
    total, compared = new.totals(total="count(*)", compared="count(is_related)")
    if unread := total - compared:
        message = (
            f"{unread:,} of {total:,} pairs could not be compared, as their images are gone or "
            "have changed; run spark-bovw index again"
        )
        if not (compared or earlier):
            raise InputError(message)
        log.warning("%s", message)
    judged = near.join(new.union(*known), *PAIRS.names)
    return judged, {"compared": compared, "unread": unread}


def _as_rows(due: Table, judged: Table, *, by_palette: bool) -> Table:
    """Build a row of `REMEMBERED` for each due picture, from its judged pairs."""
    rows = due.select("hash", "location", "added", "signature", "palette", image_id="hash")
    for name, condition in (("related", "is_related"), ("unrelated", "NOT is_related")):
        lists = judged.where(condition).group_by("seeker", hashes="sort_array(array_agg(found))")
        rows = rows.join(
            lists.select(image_id="seeker", **{name: "hashes"}), "image_id", how="left"
        )
    unread = judged.where("is_related IS NULL").select(image_id="seeker", is_whole="false")
    rows = rows.join(unread.distinct(), "image_id", how="left")
    is_read = "signature IS NOT NULL" + (" AND palette IS NOT NULL" if by_palette else "")
    return rows.with_columns(is_whole=f"is_whole IS NULL AND {is_read}")


def _pairs(rows: Table, column: str) -> Table:
    """Expand the list column `related` or `unrelated` into rows of `VERDICTS`."""
    is_related = str(column == "related")
    return rows.select(left="image_id", right=f"explode({column})", is_related=is_related)


def _in_order(pairs: Table, *, is_across: bool) -> Table:
    """Within one index, sort each pair's ends, so that it is the same whichever found the other."""
    ends = {"left": "least(`left`, `right`)", "right": "greatest(`left`, `right`)"}
    return pairs if is_across else pairs.with_columns(**ends)
