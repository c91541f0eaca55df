"""Picking the images of an index that are most worth labelling."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.items import ItemReader
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Mask
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.describer import encoded_again
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.sampling import seeded_sample
from spark_bovw.index.segments import SEGMENT_ROWS, Sample, segments_of, shares, vectors_at
from spark_bovw.index.words import Words
from spark_bovw.learning.decisions.rule import OTHER, UNKNOWN, lead_of
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.phrases import ANYTHING, Phrase, unquoted
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.search.centres import (
    doubtful,
    familiar_and_strange,
    find_centres,
    nearest_centre,
    typical,
)
from spark_bovw.learning.words import LEAST_MATCH, as_phrase, as_words
from spark_bovw.ledger import rows_of
from spark_bovw.queries.select.rows import ImageFilter
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import INVENTORY

_POOL = 10_000
_POOL_TO_DESCRIBE = 2000  # for a model whose dictionaries are not the index's
_BATCH = 256
ONE_LABEL = "review gives an image one label, so it takes no tagger; correct what export writes"
ALL_LABELLED = (
    "every image that review could show has a label in --labels; leave out a table to see its "
    "images again"
)


def pool_of(index: Snapshot, seed: int) -> Sample:
    """The images to pick from."""
    return Sample.join([share.read() for share in shares(segments_of(index), _POOL, seed)])


def pool_among(
    index: Snapshot, image_filter: ImageFilter, labelled: pa.Array, seed: int, engine: Engine
) -> Sample:
    """Like `pool_of`, but only from the images that meet a condition.

    The images at the `labelled` locations are left out, and so are their exact copies.
    """

    def attempt() -> pa.Table:
        rows = image_filter.rows(engine, index)
        if not rows.count():
            raise InputError(f"none of the {index.ledger.accepted:,} images meets --where")
        if len(labelled):
            everything = rows_of(engine, index.ledger, schema_of("location", "hash"))
            places = engine.table(pa.table({"location": labelled}))
            hashes = everything.join(places, "location", how="semi").select("hash")
            rows = rows.join(hashes, "hash", how="anti").cache()
        rows = seeded_sample(rows, _POOL, seed).conform(SEGMENT_ROWS)
        return rows.collect(SEGMENT_ROWS).sort_by("image_id")

    images = engine.run(attempt, None)
    if not len(images):
        raise InputError(ALL_LABELLED)
    return Sample(images, vectors_at(index.vector_store, images))


def pick(
    index: Snapshot,
    pool: Sample,
    predictor: Predictor | None,
    runs: list[Location],
    count: int,
    seed: int,
) -> pa.Table:
    """Pick rows of `ITEM`, grouped by a `suggested` label, or without a model by `cluster`.

    An image that is labelled in one of the `runs` is picked only when no other is left.
    """
    if predictor and predictor.is_tagger:
        raise InputError(ONE_LABEL)
    pool = pool.pictures()
    is_known = _is_labelled(pool.images["hash"], runs)
    fresh = pool.take(np.flatnonzero(~is_known))
    known = pool.take(np.flatnonzero(is_known))
    picked = _picked(index, predictor, fresh, count, seed) if len(fresh.images) else None
    room = count - len(fresh.images)
    if room > 0 and len(known.images):
        log.warning("too few images lack a label, so labelled ones are among those picked")
        more = _picked(index, predictor, known, room, seed)
        picked = Sample.join([picked, more]) if picked else more
    assert picked
    if predictor:
        return picked.images.sort_by("suggested")
    centres = find_centres(picked.vectors, round(len(picked.images) ** 0.5), seed)
    clusters = nearest_centre(picked.vectors, centres)
    rows = with_columns(picked.images, cluster=clusters)
    cluster_sizes = np.bincount(clusters)[clusters]
    return rows.take(np.lexsort((clusters, -cluster_sizes)))  # The largest cluster comes first.


def pick_by_names(
    engine: Engine, index: Snapshot, pool: Sample, classes: Sequence[str], count: int, seed: int
) -> pa.Table:
    """Rows of `ITEM` with a `suggested` class, the surest of each first.

    The classes share the count evenly, so a rare one is not crowded out. An image that suits none
    is suggested as `other`, or as the class that negates the others, if there is such a class.
    """
    rest = _class_of_the_rest(classes)
    words = Words.required(index)
    pool = pool.pictures()
    phrases = words.teacher.reader()([as_phrase(name) for name in classes])
    text_vectors = engine.run(lambda: words.fitted(engine.map), None)
    vectors, _ = text_vectors.vectors(pool)
    cosines = vectors @ phrases.T
    cosines[:, [name == rest for name in classes]] = LEAST_MATCH
    best = cosines.argmax(axis=1)
    leads = lead_of(cosines)
    members = [np.flatnonzero(best == number) for number in range(len(classes))]
    chosen = []
    for own, quota in zip(members, _even_quotas([len(own) for own in members], count), strict=True):
        if quota:
            picked = own[typical(pool.vectors[own], quota, seed)]
            chosen.append(picked[np.argsort(-leads[picked], kind="stable")])
    rows = np.concatenate(chosen)
    suggested = pa.array(map(unquoted, classes), pa.string()).take(best[rows])
    return with_columns(pool.images.take(rows), suggested=suggested)


def _even_quotas(sizes: Sequence[int], count: int) -> list[int]:
    """Deal out `count` places to classes of these sizes in turn, until each is full."""
    quotas = [0] * len(sizes)
    left = min(count, sum(sizes))
    while left:
        for number, size in enumerate(sizes):
            if left and quotas[number] < size:
                quotas[number] += 1
                left -= 1
    return quotas


def _class_of_the_rest(classes: Sequence[str]) -> str:
    """Return the name for images that suit no other: `other`, or `not_cat` beside `cat`.

    Raises for a name that SigLIP would misread.
    """
    phrases = {name: Phrase.parse(as_words(name)) for name in classes}
    plain = {_bare(phrase.wanted) for phrase in phrases.values() if not phrase.unwanted}
    negated = [name for name, phrase in phrases.items() if phrase.unwanted]
    if not negated:
        return OTHER
    wanted, unwanted = phrases[negated[0]]
    if len(negated) == 1 and wanted == ANYTHING and {*map(_bare, unwanted)} == plain:
        return negated[0]
    raise InputError(
        f"--classes: {negated[0]!r} has a negation, which SigLIP would read as its opposite. Say "
        f"what the images show, or use {OTHER}, and Rename the class on the page. If it negates "
        "nothing, put it in double quotes"
    )


def _bare(name: str) -> str:
    return re.sub("^an? ", "", name.lower())


def _is_labelled(hashes: pa.ChunkedArray, runs: list[Location]) -> Mask:
    is_known = np.zeros(len(hashes), bool)
    for table in (run / INVENTORY for run in runs if (run / INVENTORY).stat()):
        for rows in read_batches(table, ["hash", "label"]):
            is_known |= pc.is_in(hashes, rows.drop_null()["hash"].combine_chunks()).to_numpy()
    return is_known


def _picked(
    index: Snapshot, predictor: Predictor | None, pool: Sample, count: int, seed: int
) -> Sample:
    if predictor is None:
        return pool.take(typical(pool.vectors, count, seed))
    samples = []
    judgements = []
    for some, encodings in _encoded(index, predictor, pool, count, seed):
        samples.append(some)
        judgements.append(predictor.judge(encodings))
    pool = Sample.join(samples)
    margins = np.vstack([each.margins for each in judgements])
    suggested = np.array(predictor.classes, object)[margins.argmax(axis=1)]
    if predictor.stranger_share:
        novelty = np.concatenate([each.novelty for each in judgements])
        decisions = np.concatenate([each.decisions for each in judgements])
        suggested[decisions == UNKNOWN] = OTHER
        rows = familiar_and_strange(pool.vectors, novelty, count, seed)
    else:
        rows = doubtful(pool.vectors, margins, count, seed, has_other=OTHER in predictor.classes)
    return pool._replace(images=with_columns(pool.images, suggested=suggested)).take(rows)


def _encoded(
    index: Snapshot, predictor: Predictor, pool: Sample, count: int, seed: int
) -> Iterator[tuple[Sample, Encodings]]:
    if store := index.store_for(predictor.codebooks, predictor.channels):
        for some in pool.by_chunks(_BATCH):
            yield some, store.read(some.images, predictor.channels)
        return
    log.info("the model was not trained with this --index, so some images are described again")
    with ItemReader(index.settings.ingest) as reader:
        order = generator(seed, "to describe").permutation(len(pool.images))
        for some in pool.take(order[: max(count, _POOL_TO_DESCRIBE)]).by_chunks(_BATCH):
            yield some, encoded_again(predictor.codebooks, reader, some.images)
