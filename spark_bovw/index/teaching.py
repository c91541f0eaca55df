"""Running the teacher, an image and text model, on some images of a new or updated index."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import FLAT
from spark_bovw.common.arrow import Batches, distinct, one_row, schema_of
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.types import Json
from spark_bovw.common.uris import without_secrets
from spark_bovw.engine import Table, by_chunk, equals
from spark_bovw.index.describer import READABLE, Describer
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import IndexFolder, Snapshot
from spark_bovw.index.sampling import seeded_order
from spark_bovw.index.segments import Sample, segments_of, shares, vectors_at
from spark_bovw.index.words import TAUGHT, Words
from spark_bovw.learning import words as learning
from spark_bovw.learning.packing import pack
from spark_bovw.networks.towers import IMAGE, PIECES, TEXT, Teacher

# Sample sizes: the candidates for examples, and the images whose distance to them is measured.
_POOL, _MEASURED = 50_000, 2048
_DONE = schema_of(images=int)


def stored_teacher(folder: IndexFolder, source: str) -> str:
    """Return the teacher's id. It is downloaded and stored only if the index lacks it."""
    known = folder.ledger().facts.get("words") or {}
    if known.get("source") == without_secrets(source):
        files = (folder / "teachers" / known["teacher"] / name for name in (IMAGE, TEXT, PIECES))
        if all(file.stat() for file in files):
            return str(known["teacher"])
    from spark_bovw.networks.teacher import teacher_files  # This needs an optional extra.

    prepared = teacher_files(source)
    teacher = digest([*map(content_hash, prepared.values())])
    for name, data in prepared.items():
        if not (file := folder / "teachers" / teacher / name).stat():
            file.write(data)
    return teacher


def teach(
    index: Snapshot, teacher: str, rows: Callable[[], Table], changed: Table, describer: Describer
) -> tuple[Json, int]:
    """Have the teacher describe the chosen images of an index whose ledger is the draft.

    Returns the facts of the index's `Words`, and the number of images that the teacher described.
    """
    options, before = index.settings.text, index.ledger.facts.get("words") or {}
    assert options
    before, engine = before if before.get("teacher") == teacher else {}, changed.engine
    facts: Json = {"teacher": teacher, "source": without_secrets(options.source)}
    facts |= {"examples": options.examples, "through": max(s.newest for s in index.ledger.segments)}
    count = index.ledger.accepted if options.examples == "all" else options.examples
    facts["is_whole"] = index.ledger.accepted <= count
    words = Words(index, facts)
    if facts["is_whole"]:
        due, facts["at_first"] = changed if before.get("is_whole") else rows(), 0
    else:
        is_update = before.get("examples") == count and not before["is_whole"]
        images = changed.where(f"added > {before['through']}") if is_update else rows()
        chosen = _chosen(words, images, count, before, is_update=is_update)
        due = images.join(engine.table(chosen), "hash", how="semi").cache()
        facts["at_first"] = before["at_first"] if is_update else index.ledger.accepted
    task = partial(_describe, words.teacher, describer, words.store)
    chunks = due.select("chunk").distinct().count()
    taught = by_chunk(task, due.conform(READABLE), chunks, _DONE).totals(n="sum(images)").n
    if not facts["is_whole"] and index.ledger.accepted > 2 * facts["at_first"]:
        facts["at_first"] = index.ledger.accepted  # This has all estimated vectors made again.
    words.write_files(engine)
    return facts, int(taught or 0)


def _chosen(words: Words, images: Table, count: int, before: Json, *, is_update: bool) -> pa.Table:
    """Choose the `hash` of each image to teach. A first choice ignores a killed job's work."""
    index, seed = words.index, words.index.settings.seed
    pictures = images.where(f"NOT {equals('detail', FLAT)}").select(*POINTER.names).distinct()
    pool = pictures.top(max(_POOL, 2 * count), seeded_order("hash", seed)).collect(POINTER)
    if not len(pool):
        return pool.select(["hash"])
    vectors = vectors_at(index.vector_store, pool)
    known = words.examples(images.engine.map) if before else pool[:0]
    if is_update:
        known = known.filter(pc.invert(pc.is_in(known["hash"], pool["hash"].combine_chunks())))
    if not len(known):
        return pool.select(["hash"]).take(learning.first_examples(vectors, count, seed))
    examples, reach = vectors_at(index.vector_store, known), 0.0
    if is_update:  # New images that resemble old ones are chosen at the same low rate.
        old = Sample.join([each.read() for each in shares(segments_of(index), _MEASURED, seed)])
        is_old = pc.invert(pc.is_in(old.images["hash"], pool["hash"].combine_chunks())).to_numpy()
        gaps = learning.gaps(old.vectors[is_old], examples) if is_old.any() else np.zeros(1)
        reach = float(np.quantile(gaps, max(0, 1 - len(known) / index.ledger.accepted)))
    room = count if before.get("examples") == count else count - len(known)
    return pool.select(["hash"]).take(learning.more_examples(vectors, examples, room, reach))


def _describe(
    teacher: Teacher, describer: Describer, store: EncodingStore, chunks: Batches
) -> Batches:
    """Store the teacher's vectors. A task that finds none lacking does not load the teacher."""
    with describer.reader() as reader:
        for chunk in chunks:
            if len(images := store.missing(distinct(in_reading_order(chunk), "hash"), [TAUGHT])):
                prepare = describer.recipe.image.model_copy(update={"size": teacher.size})
                look = partial(prepare.pixels, colour=True, max_pixels=describer.options.max_pixels)
                vectors = [*map(teacher.describe, describer.each(reader, images, look))]
                store.write(images, {TAUGHT: pack(np.array(vectors))})
                yield one_row(_DONE, len(images))
