"""Running the teacher, an image and text model, on some images of a new or updated index."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import FLAT
from spark_bovw.common.arrow import Batches, distinct, one_row, schema_of
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.types import Integers
from spark_bovw.common.uris import without_secrets
from spark_bovw.engine import Table, by_chunk, equals
from spark_bovw.index.describer import TO_DESCRIBE, Describer
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import IndexFolder, Snapshot
from spark_bovw.index.sampling import seeded_order
from spark_bovw.index.segments import Sample, segments_of, shares, vectors_at
from spark_bovw.index.state import TextState
from spark_bovw.index.words import TAUGHT, Words
from spark_bovw.learning import words as learning
from spark_bovw.learning.packing import pack
from spark_bovw.networks.towers import IMAGE, PIECES, TEXT, Teacher

# Sample sizes: the candidates for examples, and the images whose distance to them is measured.
_POOL = 50_000
_MEASURED = 2048
_DONE = schema_of(images=int)


def stored_teacher(folder: IndexFolder, source: str) -> str:
    """Return the teacher's id. It is downloaded and stored only if the index lacks it."""
    known = folder.ledger().state.text
    if known and known.source == without_secrets(source):
        files = (folder / "teachers" / known.teacher / name for name in (IMAGE, TEXT, PIECES))
        if all(file.stat() for file in files):
            return known.teacher
    from spark_bovw.networks.teacher import teacher_files  # This needs an optional extra.

    prepared = teacher_files(source)
    teacher = digest([*map(content_hash, prepared.values())])
    for name, data in prepared.items():
        file = folder / "teachers" / teacher / name
        if not file.stat():
            file.write(data)
    return teacher


def teach(
    index: Snapshot, teacher: str, rows: Callable[[], Table], changed: Table, describer: Describer
) -> tuple[TextState, int]:
    """Have the teacher describe the chosen images of an index whose ledger is the draft.

    Returns the state to commit, and the number of images that the teacher described.
    """
    options = index.settings.text
    assert options
    before = index.state.text
    if before and before.teacher != teacher:
        before = None
    accepted = index.ledger.accepted
    count = accepted if options.examples == "all" else options.examples
    state = TextState(
        teacher=teacher,
        source=without_secrets(options.source),
        examples=options.examples,
        last_update=max(segment.newest for segment in index.ledger.segments),
        is_all_taught=accepted <= count,
        images_at_last_estimate=0,
    )
    if state.is_all_taught:
        due = changed if before and before.is_all_taught else rows()
    elif before and before.examples == count and not before.is_all_taught:
        new = changed.where(f"added > {before.last_update}")
        due = _chosen(Words(index, state), new, count, before, is_update=True)
        estimated_at = before.images_at_last_estimate
        if accepted > 2 * estimated_at:  # All estimates are made again when the index has doubled.
            estimated_at = accepted
        state = replace(state, images_at_last_estimate=estimated_at)
    else:
        due = _chosen(Words(index, state), rows(), count, before, is_update=False)
        state = replace(state, images_at_last_estimate=accepted)
    words = Words(index, state)
    task = partial(_describe, words.teacher, describer, words.store)
    chunks = due.select("chunk").distinct().count()
    taught = by_chunk(task, due.conform(TO_DESCRIBE), chunks, _DONE).totals(n="sum(images)").n
    words.write_files(changed.engine)
    return state, int(taught or 0)


def _chosen(
    words: Words, images: Table, count: int, before: TextState | None, *, is_update: bool
) -> Table:
    """Choose the images to teach. A first choice ignores a killed job's work."""
    pictures = images.where(f"NOT {equals('detail', FLAT)}").select(*POINTER.names).distinct()
    order = seeded_order("hash", words.index.settings.seed)
    pool = pictures.top(max(_POOL, 2 * count), order).collect(POINTER)
    if len(pool):
        known = words.examples(images.engine.map) if before else pool[:0]
        if is_update:
            known = known.filter(_are_outside(known, pool))
        room = count if before and before.examples == count else count - len(known)
        pool = pool.take(_far_from(known, pool, words.index, room, is_update=is_update))
    return images.join(images.engine.table(pool.select(["hash"])), "hash", how="semi").cache()


def _far_from(
    known: pa.Table, pool: pa.Table, index: Snapshot, count: int, *, is_update: bool
) -> Integers:
    """Choose up to `count` rows of the pool that are unlike the `known` examples."""
    seed = index.settings.seed
    vectors = vectors_at(index.vector_store, pool)
    if not len(known):
        return learning.first_examples(vectors, count, seed)
    examples = vectors_at(index.vector_store, known)
    reach = 0.0
    if is_update:  # New images that resemble old ones are chosen at the same low rate.
        some = Sample.join([each.read() for each in shares(segments_of(index), _MEASURED, seed)])
        is_old = _are_outside(some.images, pool).to_numpy()
        gaps = learning.gaps(some.vectors[is_old], examples) if is_old.any() else np.zeros(1)
        reach = float(np.quantile(gaps, max(0, 1 - len(known) / index.ledger.accepted)))
    return learning.more_examples(vectors, examples, count, reach)


def _are_outside(images: pa.Table, pool: pa.Table) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(images["hash"], pool["hash"].combine_chunks()))


def _describe(
    teacher: Teacher, describer: Describer, store: EncodingStore, chunks: Batches
) -> Batches:
    """Store the teacher's vectors. A task that finds none lacking does not load the teacher."""
    with describer.reader() as reader:
        for chunk in chunks:
            images = store.missing(distinct(in_reading_order(chunk), "hash"), [TAUGHT])
            if len(images):
                prepare = describer.recipe.image.model_copy(update={"size": teacher.size})
                look = partial(prepare.pixels, colour=True, max_pixels=describer.options.max_pixels)
                vectors = [*map(teacher.describe, describer.each(reader, images, look))]
                store.write(images, {TAUGHT: pack(np.array(vectors))})
                yield one_row(_DONE, len(images))
