import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.mixture import moments


@pytest.mark.parametrize("seed", range(10))
def test_moments_equal_the_formula_in_each_group(seed):
    random = np.random.default_rng(seed)
    count, dimensions, gaussians, groups = random.integers(1, (400, 100, 80, 6))
    points = random.normal(size=(count, dimensions)).astype("f")
    means = random.normal(0, 0.4, (gaussians, dimensions)).astype("f")
    variances = random.uniform(0.7, 1.4, means.shape).astype("f")
    priors = random.dirichlet(np.full(gaussians, 5)).astype("f")
    own = random.integers(groups, size=count).astype(np.int32)
    logs = norm.logpdf(points[:, None], means, np.sqrt(variances)).sum(axis=2) + np.log(priors)
    posteriors = softmax(np.where(logs > logs.max(1)[:, None] - np.log(1e4), logs, -np.inf), axis=1)
    powers = np.column_stack([points, points**2, np.ones(count)])
    expected = [posteriors[own == n].T @ powers[own == n] for n in range(groups + 1)]

    sums, likelihood = moments(points, Dictionary(means, variances, priors), own, groups + 1)
    assert np.allclose(sums, expected, rtol=1e-3, atol=2e-3)
    assert likelihood == pytest.approx(logsumexp(logs, axis=1).sum(), rel=1e-3)
