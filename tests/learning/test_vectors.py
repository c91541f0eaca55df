import numpy as np
import pytest
from sklearn.decomposition import PCA

from spark_bovw.config.loading import load_settings
from spark_bovw.learning.encoding import as_vectors
from spark_bovw.learning.packing import pack
from spark_bovw.learning.vectors import Shortener, draw_signs, folded


def encodings(words):
    recipe = load_settings("fast", {"channels.fine.words": words}).recipe
    random, found = np.random.default_rng(0), {}
    for name, length in recipe.lengths.items():
        counts = (random.random((60, 6)) ** 4 @ random.random((6, length)) ** 8) + 0.01
        found[name] = pack(counts / counts.sum(axis=1, keepdims=True))
    return recipe, found


@pytest.mark.parametrize(("words", "error"), [(200, 1e-3), (4000, 0.03)])
def test_cosines_are_those_of_scikit_learns_pca(words, error):
    recipe, found = encodings(words)
    signs = draw_signs(recipe)
    ours = Shortener.fit(signs, folded(recipe, signs, found))(recipe, found)
    theirs = PCA(59).fit_transform(as_vectors(recipe, found))
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    assert bool(len(signs)) == (words == 4000)
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, abs=error)
