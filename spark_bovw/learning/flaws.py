"""A flaw model's metrics, and its map of where an image is odd."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from spark_bovw.common.types import Floats, Json
from spark_bovw.learning.attribution import Attribution, heat_map
from spark_bovw.learning.decisions.normality import FLAWED
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.vocabulary.examples import fold_distances
from spark_bovw.vision.smoothing import blur

_CORE = 0.4  # the central share of a patch's side that is drawn, where neighbours overlap least


def flaw_figures(counts: Sequence[tuple[str, str, float, int]], normal: str) -> Json:
    """Compute the metrics from rows of (true label, predicted label, novelty, count)."""
    from sklearn.metrics import roc_auc_score

    sizes, flagged = Counter[str](), Counter[str]()
    for truth, label, _, count in counts:
        sizes[truth] += count
        flagged[truth] += count * (label == FLAWED)
    shares = {name: flagged[name] / sizes[name] for name in sorted(sizes)}
    area = None
    if normal in sizes and len(sizes) > 1:
        truths, _, novelty, weights = zip(*sorted(counts), strict=True)
        area = float(roc_auc_score([t != normal for t in truths], novelty, sample_weight=weights))
    false_alarms = shares.pop(normal, None)
    defects = {name: {"caught": share, "support": sizes[name]} for name, share in shares.items()}
    return {"auroc": area, "false_alarms": false_alarms, "defects": defects}


def oddness(predictor: Predictor, described: ImageFeatures, size: tuple[int, int]) -> Floats:
    """A map of this width and height: the score that the patches at each place would give."""
    codebooks, normality = predictor.codebooks, predictor.normality
    assert normality
    scales = dict(zip(codebooks.recipe.channels, normality.scales, strict=True))
    total = np.full(size[::-1], normality.shift)
    for name, bag in codebooks.bags(described):
        if len(frames := described[codebooks.recipe.channels[name].descriptor].frames):
            distances = fold_distances(bag.points, codebooks.dictionaries[name]["examples"]).min(0)
            cores, usual = frames * (1, 1, _CORE), np.median(distances)
            sums, weights = (
                blur(heat_map(Attribution(cores, each, 0), size), cores[0, 2] * size[0] / 3)
                for each in (distances - usual, np.ones(len(cores)))
            )
            total += scales[name] * (usual + sums / np.maximum(weights, weights.mean() / 2))
    return total
