"""The related pairs of an index's pictures, of which only the new ones are sought and compared.

A picture is a set of files with the same bytes. Its neighbours come from the update that brought it
and from earlier ones, so no later picture changes them. A ledger remembers them. They are sought
again only if one has left, and even then no pair is compared twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from spark_bovw.archive.entries import FLAT
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.engine import Table, equals
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.related import PAIRS, Source, verified
from spark_bovw.index.sampling import distinct_images
from spark_bovw.ledger import Ledger, matching, rewritten, rows_of
from spark_bovw.queries.duplicates.neighbours import NeighbourSearch, signed
from spark_bovw.queries.duplicates.table import NEIGHBOUR_LISTS, RULES, SearchState
from spark_bovw.storage.location import Location

_FEW_REFERENCES = 10_000
_BRIEF = schema_of("image_id", added=int, is_whole=bool, signature=bytes, palette=bytes)
_LISTS = schema_of("image_id", NEIGHBOUR_LISTS)
REMEMBERED = schema_of(_BRIEF, _LISTS, "hash", "location")
"""`image_id` is the picture's hash. `is_whole` says that all its pairs could be compared."""


@dataclass(frozen=True, kw_only=True)
class RelatedPairs:
    pairs: Table
    """Cached hashes, `left` and `right`. With two indexes, `left` is from the first."""
    count: int
    compared: int
    """How many pairs this call compared, whether related or not."""
    unread: int


@dataclass(frozen=True)
class _Comparison:
    pairs: Table
    """Each `seeker` with each picture that it `found`, whether that `is_candidate`, and if so
    whether it `is_related`."""
    compared: int
    unread: int


def related(
    indexes: Sequence[Snapshot], files: Sequence[Table], folder: Location, seed: int
) -> RelatedPairs:
    """Update the ledger in `folder`. `files` has the accepted rows of each index."""
    engine = files[0].engine
    is_across = len(indexes) > 1
    stored = Ledger.open(folder, SearchState)
    ledger = stored.without_damaged_segments()
    known = rows_of(engine, ledger, _BRIEF).drop("segment").cache() if ledger.segments else None
    levels = tuple(index.settings.image.levels.text for index in indexes)
    may_reuse = ledger.state.levels == levels and ledger.state.rules == RULES

    # The other index's palettes are not remembered, so they are made only if it is small.
    by_palette = not is_across or indexes[1].ledger.accepted <= _FEW_REFERENCES
    pictures = _pictures(indexes, files, known if may_reuse else None, by_palette=by_palette)
    search = NeighbourSearch.of(indexes, pictures, seed)
    state = SearchState(search=_search_id(search, indexes, files), levels=levels, rules=RULES)

    if known and state == ledger.state:
        seekers, stale = _due(pictures[0], known, ledger, is_across=is_across)
    else:
        seekers = pictures[0]
        stale = rows_of(engine, ledger, REMEMBERED).cache() if known else None
    sources = [(rows, index.settings) for rows, index in zip(pictures, indexes, strict=True)]
    comparison = _compare(search.near(seekers), stale if may_reuse else None, sources)

    fresh = _as_rows(seekers, comparison.pairs, by_palette=by_palette).cache()
    draft = rewritten(ledger, stale, fresh, REMEMBERED)
    ledger = stored.commit(replace(draft, state=state))
    pairs = _in_order(_pairs(rows_of(engine, ledger, _LISTS), "related"), is_across=is_across)
    pairs = pairs.select(*PAIRS.names).distinct().cache()
    return RelatedPairs(
        pairs=pairs, count=pairs.count(), compared=comparison.compared, unread=comparison.unread
    )


def _pictures(
    indexes: Sequence[Snapshot], files: Sequence[Table], known: Table | None, *, by_palette: bool
) -> list[Table]:
    """Each index's pictures, cached. The first leaves out those that a second has too."""
    pictures = [_distinct_pictures(rows, known) for rows in files]
    if len(files) > 1:
        pictures[0] = pictures[0].join(files[1], "hash", how="anti")
    return [
        signed(rows, index.settings, with_palettes=by_palette)
        for rows, index in zip(pictures, indexes, strict=True)
    ]


def _distinct_pictures(files: Table, known: Table | None) -> Table:
    """Return the distinct images that are not flat, with the ledger's palettes and signatures."""
    pictures = distinct_images(files.where(f"NOT {equals('detail', FLAT)}"))
    if not known:
        return pictures.with_columns(palette=files.engine.null(pa.binary()))
    kept = known.select("palette", hash="image_id", kept="signature")
    pictures = pictures.join(kept, "hash", how="left")
    return pictures.with_columns(signature="coalesce(signature, kept)").drop("kept")


def _search_id(search: NeighbourSearch, indexes: Sequence[Snapshot], files: Sequence[Table]) -> str:
    """Files in both indexes are left out of the second, so the search then rests on the first."""
    shares_files = len(indexes) > 1 and files[1].count() < indexes[1].ledger.accepted
    return digest(search.id, indexes[0].ledger.id if shares_files else False)


def _due(
    pictures: Table, known: Table, ledger: Ledger, *, is_across: bool
) -> tuple[Table, Table | None]:
    """The pictures that must seek their neighbours, and the ledger's rows that are out of date."""
    now = pictures.select("added", image_id="hash")
    gone = known.join(now, "image_id", "added", how="anti").select("image_id").cache()
    again = [gone, known.where("NOT is_whole")]
    if not is_across:
        first = now.join(known, "image_id", "added", how="anti").totals(added="min(added)").added
        if first is not None:  # Rows as new as that exist only if the index was restored.
            again.append(known.where(f"added >= {first}"))
        if gone.count():
            lists = rows_of(pictures.engine, ledger, _LISTS)
            near = _compared_pairs(lists).union(_pairs(lists, "passed_over"))
            lost = near.join(gone.select(right="image_id"), "right", how="semi")
            again.append(lost.select(image_id="`left`"))
    outdated = Table.union(*again).cache()
    current = known.join(outdated, "image_id", how="anti").select(hash="image_id")
    stale = matching(outdated, REMEMBERED, ledger).cache()
    return pictures.join(current, "hash", how="anti").cache(), stale


def _compare(near: Table, earlier: Table | None, sources: Sequence[Source]) -> _Comparison:
    """Compare the pixels of the near pairs, except those that the `earlier` rows know."""
    is_across = len(sources) > 1
    near = near.with_columns(seeker="`left`", found="`right`")
    near = _in_order(near, is_across=is_across).cache()
    pending = near.where("is_candidate").select(*PAIRS.names).distinct()
    reused = []
    if earlier:
        known = _in_order(_compared_pairs(earlier), is_across=is_across)
        known = known.group_by(*PAIRS.names, is_related="max(is_related)").cache()
        reused.append(known)
        pending = pending.join(known, *PAIRS.names, how="anti")
    new = verified(pending.cache(), *sources).cache()
    totals = new.totals(pairs="count(*)", compared="count(is_related)")
    unread = totals.pairs - totals.compared
    if unread:
        message = (
            f"{unread:,} of {totals.pairs:,} pairs could not be compared, as their images are gone "
            "or have changed; run spark-bovw index again"
        )
        if not (totals.compared or earlier):
            raise InputError(message)
        log.warning("%s", message)
    pairs = near.join(new.union(*reused), *PAIRS.names, how="left")
    return _Comparison(pairs, totals.compared, unread)


def _as_rows(seekers: Table, pairs: Table, *, by_palette: bool) -> Table:
    """Build a row of `REMEMBERED` for each seeker, from its compared pairs."""
    rows = seekers.select("hash", "location", "added", "signature", "palette", image_id="hash")
    conditions = {
        "related": "is_candidate AND is_related",
        "unrelated": "is_candidate AND NOT is_related",
        "passed_over": "NOT is_candidate",
    }
    for name, condition in conditions.items():
        lists = pairs.where(condition).group_by("seeker", hashes="sort_array(array_agg(found))")
        lists = lists.select(image_id="seeker", **{name: "hashes"})
        rows = rows.join(lists, "image_id", how="left")
    unread = pairs.where("is_candidate AND is_related IS NULL")
    unread = unread.select(image_id="seeker", is_whole="false")
    rows = rows.join(unread.distinct(), "image_id", how="left")
    is_whole = "is_whole IS NULL AND signature IS NOT NULL"
    if by_palette:
        is_whole += " AND palette IS NOT NULL"
    return rows.with_columns(is_whole=is_whole)


def _pairs(rows: Table, column: str) -> Table:
    """Expand one of the list columns into pairs, with `is_related`."""
    is_related = str(column == "related")
    return rows.select(left="image_id", right=f"explode({column})", is_related=is_related)


def _compared_pairs(rows: Table) -> Table:
    return _pairs(rows, "related").union(_pairs(rows, "unrelated"))


def _in_order(pairs: Table, *, is_across: bool) -> Table:
    """Within one index, sort each pair's ends, so that it is the same whichever found the other."""
    if is_across:
        return pairs
    return pairs.with_columns(left="least(`left`, `right`)", right="greatest(`left`, `right`)")
