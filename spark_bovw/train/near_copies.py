"""Test images that have a near copy in training, and so would flatter the accuracy.

Each test image is paired with its nearest training images by their vectors, and the pairs are
compared by their pixels, as in `duplicates`. That is slow, so it begins with the most similar
pairs, and stops where copies run out. A clean archive then costs a few dozen comparisons.
"""

from functools import partial

from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import schema_of
from spark_bovw.engine import Table, count_of
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.neighbours import Source, Space
from spark_bovw.index.related import PAIRS, verified
from spark_bovw.index.sampling import seeded_order
from spark_bovw.index.segments import vectors_at
from spark_bovw.ledger import rows_of
from spark_bovw.train.inventory import Inventory, in_repeat

_NEIGHBOURS = 3
_FIRST_PAIRS = 32
_GROWTH = 3
_STILL_FOUND = 0.05  # The search goes on while this share of a round's later half are copies.
_CONTROLS = 8  # random pairs of a class that are compared
_UNIFORM = 0.75  # the share of them that are related, in a class whose images all look the same
_LEAST_SIDE = 32  # pixels; smaller images, such as two people's digits, agree by chance
_SIZES = schema_of("hash", width=int, height=int)
_MOST_SIMILAR = ("similarity DESC", "`left`", "`right`")


def find_near_copies(images: Inventory, index: Snapshot) -> Table:
    """Return the cached `hash` of each test image with a near copy, and that copy's `trains`."""
    rows = images.accepted().where("trains != 0 OR tests != 0")
    files = rows.select(*ITEM.names, "chunk", "label").first_of_each(["hash"], "image_id")
    splits = rows.group_by("hash", trains="bit_or(trains)", tests="bit_or(tests)")
    pictures = files.join(splits, "hash").with_columns(added="CAST(0 AS bigint)").cache()
    found = pictures.where("(trains & tests) != 0").select("hash", "trains")  # the same bytes
    related = _related(_candidates(pictures, index), pictures, index)
    if related is not None:
        copies = related.join(_uniform_classes(related, pictures, index), "label", how="anti")
        found = found.union(copies.select("trains", hash="`left`"))
    return found.cache()


def with_near_copy_marks(tested: Table, near_copies: Table, repeat: int) -> Table:
    """Add `has_near_copy` to one repeat's test images."""
    copied = near_copies.where(in_repeat("trains", repeat)).select("hash", has_near_copy="true")
    both = tested.join(copied.distinct(), "hash", how="left")
    return both.with_columns(has_near_copy="coalesce(has_near_copy, false)")


def _candidates(pictures: Table, index: Snapshot) -> Table:
    """Pairs of a test image, `left`, and a training image of the same repeat and class, `right`."""
    vectors = Source((), partial(vectors_at, index.vector_store))
    space = Space.of(pictures.where("trains != 0"), vectors, vectors, index.settings.seed)
    assert space
    sizes = rows_of(pictures.engine, index.ledger, _SIZES)
    tiny = sizes.where(f"greatest(width, height) < {_LEAST_SIDE}")
    seekers = pictures.where("tests != 0").join(tiny, "hash", how="anti").cache()
    near = space.near(seekers).where(f"rank <= {_NEIGHBOURS}")
    near = near.join(pictures.select("tests", "label", left="hash"), "left")
    near = near.join(pictures.select("trains", "label", right="hash"), "right", "label")
    pairs = near.where("(trains & tests) != 0")
    return pairs.select(*PAIRS.names, "similarity", "trains", "label").cache()


def _related(candidates: Table, pictures: Table, index: Snapshot) -> Table | None:
    """The candidates whose pixels are related; None if there are none."""
    found: list[Table] = []
    compared = 0
    size = _FIRST_PAIRS
    while True:
        pairs = candidates.top(compared + size, *_MOST_SIMILAR)
        if compared:
            pairs = pairs.join(candidates.top(compared, *_MOST_SIMILAR), *PAIRS.names, how="anti")
        pairs = pairs.cache()
        verdicts = verified(pairs.select(*PAIRS.names), (pictures, index.settings))
        judged = pairs.join(verdicts, *PAIRS.names).cache()
        counts = judged.totals(pairs="count(*)", related=count_of("is_related"))
        if not counts.related:
            break
        found.append(judged.where("is_related"))
        later_half = judged.top(size // 2, "similarity", "`left`", "`right`")
        if counts.pairs < size or later_half.where("is_related").count() < _STILL_FOUND * size / 2:
            break
        compared += size
        size *= _GROWTH
    return Table.union(*found).cache() if found else None


def _uniform_classes(related: Table, pictures: Table, index: Snapshot) -> Table:
    """The `label` of each class in which any two images are related, as under a fixed camera.

    New images will resemble its training images just as much, so that is no unfair advantage.
    """
    copied = related.group_by("label", copied="count(DISTINCT `left`)")
    tested = pictures.where("tests != 0").group_by("label", tested="count(*)")
    suspects = copied.join(tested, "label").where("2 * copied >= tested").select("label").cache()
    if not suspects.count():
        return suspects
    order = seeded_order("hash", index.settings.seed)
    trained = pictures.where("trains != 0").join(suspects, "label", how="semi")
    some = trained.first_of_each(["label"], order, count=_CONTROLS + 1)
    following = f"lead(hash) OVER (PARTITION BY label ORDER BY {order})"
    controls = some.select("label", left="hash", right=following).where("`right` IS NOT NULL")
    controls = controls.cache()
    verdicts = verified(controls.select(*PAIRS.names), (pictures, index.settings))
    counts = controls.join(verdicts, *PAIRS.names).group_by(
        "label", pairs="count(*)", related=count_of("is_related")
    )
    return counts.where(f"pairs > 2 AND related >= {_UNIFORM} * pairs")
