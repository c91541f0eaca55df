import hashlib
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

from spark_bovw.errors import InputError
from spark_bovw.index import sampling
from spark_bovw.learning.splitting import SplitOptions, assign_folds, stratified_sample
from spark_bovw.train.ingest import _exact_copies
from spark_bovw.train.splits import History, with_splits
from spark_bovw.train.stage_records import CopySets


def images(engine, labels, hashes=None, groups=None, splits=None):
    names = [f"{n}.png" for n in range(len(labels))]
    nothing = [None] * len(labels)
    columns = {
        "image_id": names,
        "location": names,
        "status": ["ok"] * len(labels),
        "label": list(labels),
        "hash": list(map(str, hashes or range(len(labels)))),
        "group": groups or nothing,
        "split": splits or nothing,
    }
    return engine.table(pa.table({k: pa.array(v, pa.string()) for k, v in columns.items()})).cache()


@pytest.fixture
def split(engine):
    def draw(labels, seed=0, hashes=None, groups=None, splits=None, history=None, **options):
        rows = images(engine, labels, hashes, groups, splits)
        rows, counts, _ = with_splits(rows, SplitOptions(**options), seed, history or History())
        draw.frame = rows.cache()
        draw.counts = counts
        return sorted(draw.frame.rows(), key=lambda row: int(row.image_id[:-4]))

    return draw


def splits_of(rows):
    return [row.split for row in rows]


def test_splits_are_stratified_seeded_and_differ_between_repeats(split):
    labels = "a" * 50 + "b" * 10
    rows = split(labels, repeats=3)
    assert split.counts.class_sizes == [[40, 8]] * 3
    assert split.counts.tests == [12] * 3
    assert {(row.trains | row.tests, row.trains & row.tests) for row in rows} == {(7, 0)}
    assert len({tuple(row.tests >> repeat & 1 for row in rows) for repeat in range(3)}) == 3
    assert splits_of(split(labels)) == splits_of(rows) != splits_of(split(labels, seed=1))


def test_copies_leave_the_number_of_training_images_exact(split):
    rows = split("ab" * 60, hashes=[n % 80 for n in range(120)], train_per_class=7, repeats=30)
    assert split.counts.class_sizes == [[7, 7]] * 30
    assert [row.trains for row in rows[:40]] == [row.trains for row in rows[80:]]


@pytest.mark.parametrize("seed", range(2))
def test_duplicates_and_groups_never_straddle(split, seed):
    random = np.random.default_rng(seed)
    found = defaultdict(set)
    hashes = random.integers(0, 600, 200).tolist()
    groups = [str(g) if g < 70 else None for g in random.integers(0, 150, 200)]
    for row in split("abcd" * 50, seed, hashes, groups, repeats=20):
        found["hash", row.hash].add(row.trains)
        found["group", row.group or row.image_id].add(row.trains)
    assert {len(each) for each in found.values()} == {1}
    assert split.counts.tests == [40] * 20


@pytest.mark.every_engine
def test_groups_larger_than_the_quota_still_give_each_class_a_test_side(split):
    rows = split("a" * 12 + "b" * 12, groups=[str(n // 6) for n in range(24)])
    assert Counter((row.label, row.split) for row in rows) == {
        (label, side): 6 for label in "ab" for side in ("train", "test")
    }


def test_new_and_relabelled_images_move_few_others_and_none_of_an_earlier_run(split):
    labels = "abc" * 100
    more = "b" + "bc" + "abc" * 109
    before = splits_of(split(labels))
    earlier = split.frame
    moved = sum(a != b for a, b in zip(before, splits_of(split(more)), strict=False))
    assert moved <= 8
    kept = splits_of(split(more, history=History(earlier, keeps_splits=True)))
    assert kept[:300] == before
    assert kept.count("test") == 66
    forced = split(more, history=History(earlier, keeps_splits=True), train_on_new=True)
    assert splits_of(forced) == before + ["train"] * 30


def test_a_class_made_of_earlier_test_images_gets_some_to_train_on(split):
    before = splits_of(split("ab" * 10))
    labels = [
        label if side == "train" else "c" for label, side in zip("ab" * 10, before, strict=True)
    ]
    split(labels, history=History(split.frame, keeps_splits=True))
    assert split.counts.class_sizes == [[8, 8, 3]]


def test_folds_keep_units_together_and_every_class_present():
    labels = np.array([0] * 8 + [1] * 4 + [2])
    units = np.arange(13) // 2
    folds = assign_folds(labels, units, 3)
    assert np.array_equal(folds[0:12:2], folds[1:12:2])
    assert all(set(labels[folds != fold]) == {0, 1, 2} for fold in range(3))


def test_a_given_split_is_honoured_and_its_duplicates_are_reported(split):
    given = ["train", "train", "test", "test", "validation"]
    assert splits_of(split("ababb", hashes=[1, 2, 1, 4, 4], splits=given, repeats=5)) == [
        *given[:4],
        None,
    ]
    assert split.counts.tests == [2]
    found = _exact_copies(split.frame)
    assert found.across_split == CopySets(1, [["0.png", "2.png"]])
    assert found.copies == 2
    assert found.two_labels.sets == 0


def test_validation_stands_in_for_a_missing_test_split(split):
    assert splits_of(split("aba", splits=["train", "train", "validation"])) == [
        "train",
        "train",
        "test",
    ]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([None, None], {}, "no image has a label"),
        ("aaa", {}, "only one class, 'a'"),
        ("aab", {}, "'b' has 1"),
        ("aaaabbb", {"train_per_class": 3}, "needs 4 images in each .'b' has 3"),
        ("aabb", {"hashes": [1, 2, 3, 3]}, "'b' is too small .* duplicates"),
        ("aabb", {"splits": ["train", "test", "train", None]}, "3.png has none"),
        ("aabb", {"splits": ["train", "test"] * 2, "groups": list("ggxy")}, "'g' is in both"),
        ("ab", {"splits": ["train", "test"]}, "too few classes"),
        (list(map(str, range(2001))), {}, "the limit is 2,000"),
    ],
)
def test_refusals_name_the_cause(split, labels, options, cause):
    with pytest.raises(InputError, match=cause):
        split(labels, **options)


def test_a_split_is_drawn_where_only_training_images_have_labels(split):
    assert splits_of(split([*"ab" * 10, None], splits=["train"] * 20 + ["test"])).count("test") == 4


def test_an_engines_samples_are_those_of_the_arrays(engine):
    labels = np.random.default_rng(0).choice(list("abcd"), 300, p=[0.7, 0.2, 0.09, 0.01])
    keys = np.array([hashlib.sha256(f"5:{n}".encode()).hexdigest() for n in range(300)])
    expected = stratified_sample(np.unique(labels, return_inverse=True)[1], keys, 40)
    frame = images(engine, labels.tolist())
    found = sampling.stratified(frame, ["label"], sampling.seeded_order("hash", 5), 40)
    assert sorted(int(row.hash) for row in found.rows()) == expected.tolist()
