import numpy as np
import pyarrow as pa
import pytest

from spark_bovw.archive.entries import Entry, to_table
from spark_bovw.errors import InputError
from spark_bovw.learning.splitting import SplitOptions, assign_folds
from spark_bovw.store.census import duplicates
from spark_bovw.store.inventory import Inventory
from spark_bovw.store.roles import with_roles


def roles(labels, seed=0, hashes=None, groups=None, splits=None, **options):
    nothing = [None] * len(labels)
    rows = enumerate(zip(labels, splits or nothing, groups or nothing, strict=True))
    table = to_table(Entry(f"{n}.png", label=label, split=s, group=g) for n, (label, s, g) in rows)
    table = table.append_column("image_id", table["file"])
    table = table.append_column("hash", pa.array(map(str, hashes or range(len(labels)))))
    return with_roles(table, SplitOptions(**options), seed)


def sides(table, column):
    found = {}
    for row in table.to_pylist():
        found.setdefault(row[column], set()).add(row["trains"])
    return found


def test_splits_are_stratified_seeded_and_differ_between_repeats():
    labels = ["a"] * 50 + ["b"] * 10
    inventory = Inventory(roles(labels, repeats=3), 0)
    for repeat in range(3):
        assert np.bincount(inventory.labels[inventory.test(repeat)]).tolist() == [10, 2]
        assert len(np.union1d(inventory.training(repeat), inventory.test(repeat))) == 60
    assert len({tuple(inventory.test(repeat)) for repeat in range(3)}) == 3
    assert (
        roles(labels)["split"]
        == roles(labels, repeats=3)["split"]
        != roles(labels, seed=1)["split"]
    )
    counted = Inventory(roles(labels, train_per_class=7), 0)
    assert np.bincount(counted.labels[counted.training(0)]).tolist() == [7, 7]


@pytest.mark.parametrize("seed", range(10))
def test_duplicates_and_groups_never_straddle(seed):
    random = np.random.default_rng(seed)
    hashes = random.integers(0, 600, 200).tolist()
    groups = [str(g) if g < 70 else None for g in random.integers(0, 150, 200)]
    table = roles(list("abcd" * 50), seed, hashes, groups, repeats=4)
    by_group = [found for group, found in sides(table, "group").items() if group]
    assert {len(found) for found in [*sides(table, "hash").values(), *by_group]} == {1}


def test_folds_keep_units_together_and_every_class_present():
    labels, units = np.array([0] * 8 + [1] * 4 + [2]), np.arange(13) // 2
    folds = assign_folds(labels, units, 3)
    assert np.array_equal(folds[0:12:2], folds[1:12:2])
    assert all(set(labels[folds != fold]) == {0, 1, 2} for fold in range(3))


def test_a_given_split_is_honoured_and_its_duplicates_are_reported():
    splits = ["train", "train", "test", "test", "validation"]
    table = roles(list("ababb"), hashes=[1, 2, 1, 4, 4], splits=splits, repeats=5)
    assert table["split"].to_pylist() == [*splits[:4], None]
    assert Inventory(table, 0).repeats == 1
    found = duplicates(table)
    assert found["across_split"] == {"sets": 1, "examples": [["0.png", "2.png"]]}
    assert (found["copies"], found["two_labels"]["sets"]) == (2, 0)


def test_validation_stands_in_for_a_missing_test_split():
    table = roles(list("aba"), splits=["train", "train", "validation"])
    assert table["split"].to_pylist() == ["train", "train", "test"]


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
        ("ab", {"splits": ["train", "test"]}, "fewer than two classes"),
        (list(map(str, range(2001))), {}, "the limit is 2,000"),
    ],
)
def test_refusals_name_the_cause(labels, options, cause):
    with pytest.raises(InputError, match=cause):
        roles(list(labels), **options)


def test_a_split_is_drawn_where_only_training_images_have_labels():
    table = roles([*"ab" * 10, None], splits=["train"] * 20 + ["test"])
    assert table["split"].to_pylist().count("test") == 4
