"""weights: look up the triplets' similarities in the blocks, and learn the channels' weights."""

from collections.abc import Iterable

from spark_bovw.common.types import Json
from spark_bovw.learning.fusion.opa import WeightOptions, choose_weights
from spark_bovw.store.blocks import Blocks
from spark_bovw.store.pool import Pool


def run(pool: Pool, repeats: Iterable[int], options: WeightOptions, folds: int) -> Json:
    blocks, found = Blocks(pool), []
    for repeat in repeats:
        similarities = blocks.look_up(pool.triplet_pairs(repeat, options), pool.channels)
        triplets = pool.triplets(repeat, options)
        learned = choose_weights(similarities, triplets, pool.folds(repeat, folds), options)
        weights = dict(zip(pool.channels, learned.values.tolist(), strict=True))
        found.append({"weights": weights, "aggressiveness": learned.aggressiveness})
        if repeat == 0:
            path = dict(zip(pool.channels, learned.path.T.round(4).tolist(), strict=True))
            first = {"triplets": len(triplets), "path": path}
    return first | {"repeats": found}
