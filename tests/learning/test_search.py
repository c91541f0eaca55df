import numpy as np
import pytest

from spark_bovw.engine.components import last_connected
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.search import centres, nearest
from spark_bovw.learning.search.copies import ONE, Cells, around_the_best, nearest_by_age


def vectors(seed, count, length=33):
    return at_unit_length(np.random.default_rng(seed).normal(size=(count, length)).astype("f"))


def test_exact_search_equals_a_sort(monkeypatch):
    monkeypatch.setattr(nearest, "_BLOCK_VALUES", 300)
    members = vectors(0, 100)
    queries = vectors(1, 10)
    similarities, places = nearest.exactly(members, queries, 5)
    assert places.tolist() == np.argsort(-queries @ members.T)[:, :5].tolist()
    assert similarities[:, 0] == pytest.approx((queries @ members.T).max(axis=1), abs=1e-6)


def test_a_shard_finds_the_nearest_even_with_no_clusters():
    members = vectors(0, 5000)
    queries = vectors(1, 50)
    similarities, places = nearest.open_faiss(nearest.build_faiss(members))(queries, 10)
    exact_similarities, exact_places = nearest.exactly(members, queries, 10)
    recall = np.mean(places[:, :, None] == exact_places[:, None]) * 10
    assert recall >= 0.98
    assert similarities[:, 0] == pytest.approx(exact_similarities[:, 0], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_neighbours_by_age_equal_a_sort_of_each_seekers_own(seed, monkeypatch):
    monkeypatch.setattr("spark_bovw.learning.search.copies._BLOCK", 16)
    random = np.random.default_rng(seed)
    whole = Cells.fit(vectors(0, 50), 50, 0).whitened(
        vectors(seed, 30)[random.integers(30, size=70)]
    )
    added = random.integers(4, size=70)
    similarities, places = nearest_by_age(whole[:50], added[:50], whole[50:], added[50:], 5)
    for n, products in enumerate(whole[50:].astype(int) @ whole[:50].T.astype(int)):
        is_older = added[:50] < added[50 + n]
        is_as_old = added[:50] == added[50 + n]
        for side, is_allowed in enumerate([is_older, is_as_old]):
            best = sorted(np.flatnonzero(is_allowed), key=lambda m, p=products: -p[m])[:5]
            assert places[n, side].tolist() == best + [-1] * (5 - len(best))
            assert (similarities[n, side, : len(best)] * ONE**2).tolist() == products[best].tolist()


def test_a_crowded_cell_is_cut_and_no_other(monkeypatch):
    monkeypatch.setattr("spark_bovw.learning.search.copies._CROWDED", 100_000)
    sample = np.vstack([np.repeat(vectors(1, 1), 1000, axis=0), vectors(0, 1000)])
    keys = np.random.default_rng(0).integers(1 << 63, size=2000, dtype=np.uint64)
    cells = Cells.fit(sample, 1_000_000, 0).of(sample, keys)[:, 0]
    _, sizes = np.unique(cells, return_counts=True)
    assert len(sizes) == 39 + 6
    assert sizes.max() < 220


def test_a_chain_is_cut_where_it_leaves_its_best_image():
    places = [5, 0, 1, 2, 3, 4, 6, 7, 8, 9]
    links = [[n for n, other in enumerate(places) if abs(other - own) == 1] for own in places]
    found = around_the_best(links, lambda a, b: abs(places[a] - places[b]) <= 2)
    assert [sorted(places[n] for n in each) for each in found] == [
        [3, 4, 5, 6, 7],
        [0, 1, 2],
        [8, 9],
    ]


@pytest.mark.parametrize("seed", range(5))
def test_components_equal_the_closure(seed):
    left, right = np.random.default_rng(seed).integers(40, size=(2, 30))
    reach = np.eye(40)
    reach[left, right] = reach[right, left] = 1
    closure = np.linalg.matrix_power(reach, 40) > 0
    expected = [np.flatnonzero(is_reached).max() for is_reached in closure]
    assert last_connected(left, right, 40).tolist() == expected


def test_picks_cover_every_cluster_and_are_distinct():
    kinds = np.repeat(np.arange(5), [200, 50, 10, 5, 5])
    points = vectors(0, 5)[kinds] + 0.05 * vectors(1, len(kinds))
    assert sorted(kinds[centres.typical(points, 5, 0)]) == list(range(5))
    assert len(set(centres.typical(vectors(0, 5)[kinds], 20, 0))) == 20
    is_doubtful = np.isin(np.arange(len(kinds)), [*range(8), 255, 256])
    margins = np.column_stack([np.where(is_doubtful, 0.1, 1), np.zeros(len(kinds))])
    picked = centres.doubtful(points, margins, 2, 0)
    assert is_doubtful[picked].all()
    assert sorted(kinds[picked]) == [0, 2]
