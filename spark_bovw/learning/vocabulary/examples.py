"""A dictionary of examples: patches of good images, kept as they are, in folds.

k-means would spend its words where patches are many. Rare good patches cause the false alarms, so
each fold keeps those that are farthest from each other.
"""

import math
from collections.abc import Sequence

import numpy as np

from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.learning.search.varied import farthest_first

FOLDS = 8
MOST_IMAGES = 5000  # Clustering them takes memory for every pair.
_CLUSTER_IMAGES = 8
_BATCH = 1024
_ODDEST = 0.02  # the share of the words that are dropped, since they may show hidden defects


def deal_folds(signatures: Floats, groups: Sequence[str]) -> Integers:
    """Each image's fold. Look-alikes share one, so that shots of a part are held out together."""
    from scipy.cluster.hierarchy import fcluster, linkage

    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise InputError("a flaw model needs at least two different good images to train on")
    count = max(FOLDS, len(signatures) // _CLUSTER_IMAGES)
    clusters = np.arange(len(first))
    if len(first) > count:
        found = fcluster(linkage(signatures[first], "ward"), count, "maxclust") - 1
        clusters = found if found.any() else clusters
    sizes = np.bincount(clusters[group_of])
    loads = np.zeros(FOLDS)
    folds = np.zeros(len(sizes), np.int64)
    for cluster in np.argsort(-sizes, kind="stable"):
        folds[cluster] = loads.argmin()
        loads[folds[cluster]] += sizes[cluster]
    dealt: Integers = folds[clusters[group_of]]
    return dealt


def varied_examples(points: Floats, words: int) -> Floats:
    """One fold's share of a dictionary of so many words."""
    if not len(points):
        return points
    order, _ = farthest_first(points, math.ceil(words / FOLDS))
    return points[order]


def joined_examples(folds: Sequence[Floats]) -> Floats:
    """Stack as (folds, words, dimensions), dropping the words farthest from the other folds."""
    folds = [words for words in folds if len(words)]
    if len(folds) < 2:
        raise InputError("a flaw model needs at least two good images in which it finds patches")
    whole = _stacked(folds)
    gaps = [np.median(fold_distances(words, whole), axis=0) for words in folds]
    limit = np.quantile(np.concatenate(gaps), 1 - _ODDEST)
    kept = [words[own <= max(limit, own.min())] for words, own in zip(folds, gaps, strict=True)]
    return _stacked(kept)


def fold_distances(points: Floats, examples: Floats) -> Floats:
    """(folds, points): the distance to each fold's nearest word."""
    squares = np.empty((len(examples), len(points)), np.float32)
    for own, words in zip(squares, examples, strict=True):
        halves = np.einsum("ij,ij->i", words, words) / 2
        for start in range(0, len(points), _BATCH):
            products = points[start : start + _BATCH] @ words.T
            products -= halves
            own[start : start + _BATCH] = -2 * products.max(axis=1)
    distances: Floats = np.sqrt(np.maximum(squares + np.einsum("ij,ij->i", points, points), 0))
    return distances


def _stacked(folds: Sequence[Floats]) -> Floats:
    """Stack the folds into one array. A shorter fold is padded by repeating its words."""
    return np.stack([np.resize(words, max(each.shape for each in folds)) for words in folds])
