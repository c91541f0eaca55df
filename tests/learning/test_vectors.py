import numpy as np
import pytest
from sklearn.decomposition import PCA

from spark_bovw.config.loading import load_settings
from spark_bovw.learning.encoding import as_vectors
from spark_bovw.learning.packing import pack
from spark_bovw.learning.vectors import VectorProjection, draw_signs, folded


def encodings(words, count=300):
    recipe = load_settings("fast", {"channels.fine.words": words}).recipe
    random = np.random.default_rng(0)
    found = {}
    for name, length in recipe.lengths.items():
        counts = (random.random((count, 6)) ** 4 @ random.random((6, length)) ** 8) + 0.01
        found[name] = pack(counts / counts.sum(axis=1, keepdims=True))
    return recipe, found


@pytest.mark.parametrize(("words", "error"), [(200, 1e-3), (4000, 0.03)])
def test_cosines_are_those_of_scikit_learns_pca(words, error):
    recipe, found = encodings(words)
    signs = draw_signs(recipe)
    ours = VectorProjection.fit(signs, folded(recipe, signs, found))(recipe, found)
    theirs = PCA(256).fit_transform(as_vectors(recipe, found))
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    assert bool(len(signs)) == (words == 4000)
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, abs=error)


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_a_pca_of_a_few_images_keeps_the_cosines_of_others_too(count):
    recipe, found = encodings(200, 60)
    whole = as_vectors(recipe, found)
    signs = draw_signs(recipe)
    ours = VectorProjection.fit(signs, whole[:count].copy())(recipe, found)
    whole -= whole[:count].sum(axis=0) / (count + 1)
    whole /= np.linalg.norm(whole, axis=1, keepdims=True)
    assert np.abs(ours @ ours.T - whole @ whole.T).mean() < 0.05
