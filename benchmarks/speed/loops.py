"""The hot loops on one core, against their peers and their limits. As a script: rows of JSON."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.peer import encoding, vlfeat
from benchmarks.speed import limits, workload
from benchmarks.speed.race import Race, cosines
from benchmarks.support import in_memory
from benchmarks.support.tables import Row
from benchmarks.support.timing import interleave, use_one_core
from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.base import Bag
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.encoding import describe
from spark_bovw.learning.kernels.intersection import Intersection
from spark_bovw.learning.packing import pack, unpack
from spark_bovw.learning.vocabulary.nearest import WordSearch
from spark_bovw.vision.features import Picture

_LIMIT_ROUNDS = 15


@dataclass(frozen=True)
class Loop:
    race: Race
    limit: limits.Limit
    work: Callable[[], object]
    operations: float
    """How many the work does, in the limit's unit."""

    def against_its_limit(self) -> Row:
        """The two take turns, so that a busy machine slows both."""
        own_times, limit_times = interleave(self.work, self.limit.work, rounds=_LIMIT_ROUNDS)
        reached = self.operations / own_times / 1e9
        most = self.limit.operations / limit_times / 1e9
        rates = (f"{np.median(each):.1f}" for each in (reached, most))
        return self.race.measure, self.limit.unit, *rates, f"{np.median(reached / most):.0%}"


def _all_loops() -> Iterator[Loop]:
    yield _dense_sift()
    yield _nearest("50 + 100 + 150", workload.paper_words(), workload.IMAGES)
    sample = np.vstack(workload.descriptors())[::10].astype(np.float32)
    yield _nearest("4,000", [encoding.learn_words(sample, 4000)], 6)
    yield _intersection()
    yield _fisher()


def _dense_sift() -> Loop:
    sift = workload.codebooks("paper").recipe.descriptors["sift"]
    planes = list(map(encoding.grey, workload.images()))

    def work() -> int:
        return sum(len(sift.describe(Picture(plane))) for plane in planes)

    times = interleave(
        work,
        lambda: [len(vlfeat.dense_sift(plane)[0]) for plane in planes],
        rounds=workload.ROUNDS,
    )
    ours = [sift.describe(Picture(plane)).values for plane in planes]
    alike = [cosines(a, encoding.describe(b)[0]) for a, b in zip(ours, planes, strict=True)]
    agreement = f"mean cosine {np.concatenate(alike).mean():.4f}"
    race = Race("dense SIFT, an image", "VLFeat", times / len(planes), agreement)
    return Loop(race, limits.NORMALISATIONS, work, sum(each.size for each in ours))


def _nearest(title: str, dictionaries: list[Floats], count: int) -> Loop:
    bags = workload.descriptors()[:: workload.IMAGES // count]
    floats = [bag.astype(np.float32) for bag in bags]
    ours = WordSearch(dictionaries, on_bytes=True)
    theirs = encoding.Encoder(dictionaries).nearest

    def work() -> object:
        return list(map(ours, bags))

    times = interleave(work, lambda: list(map(theirs, floats)), rounds=workload.ROUNDS)
    distortions = np.zeros(2)
    for bag, points in zip(bags, floats, strict=True):
        for words, *found in zip(dictionaries, ours(bag), theirs(points), strict=True):
            distortions += [np.square(points - words[each]).sum(dtype=float) for each in found]
    agreement = f"distortion {distortions[0] / distortions[1] - 1:+.3%}"
    race = Race(f"nearest of {title} words, an image", "faiss", times / len(bags), agreement)
    searched = sum(bag.any(axis=1).sum() for bag in bags)
    return Loop(
        race, limits.BYTE_PRODUCTS, work, searched * sum(words.size for words in dictionaries)
    )


def _intersection(count: int = 1500) -> Loop:
    encodings = in_memory.encode(workload.codebooks("paper"), workload.images())
    joined = unpack(np.hstack(list(encodings.values()))) / np.float32(len(encodings))
    kernel = Intersection()
    packed = pack(np.resize(joined, (count, joined.shape[1])))
    floats = unpack(packed)
    results = {}

    def ours() -> None:
        results["ours"] = kernel.block(kernel.prepare(packed), kernel.prepare(packed))

    def theirs() -> None:
        results["theirs"] = vlfeat.intersection(floats, floats)

    ours()
    times = interleave(ours, theirs, rounds=3, warm_up=False)
    agreement = f"within {np.abs(results['ours'] - results['theirs']).max():.4f}"
    measure = f"intersection kernel, {count:,} x {count:,} x {packed.shape[1]:,}"
    return Loop(Race(measure, "VLFeat", times, agreement), limits.MINIMA, ours, count * packed.size)


def _fisher() -> Loop:
    codebooks = workload.codebooks("accurate")
    channel = codebooks.recipe.channels["fisher4"]
    mixture = codebooks.dictionaries["fisher4"]
    features = (describe(codebooks.recipe, data)[channel.descriptor] for data in workload.images())
    bags = [channel.points(each, mixture.projection) for each in features]
    parameters = [mixture[p] for p in ("words", "variances", "priors")]
    whole = pyramid_of(("1x1",))

    def ours() -> list[Floats]:
        places = (np.zeros(len(points), np.int32) for points in bags)
        pooled = (Bag(points, at, at) for points, at in zip(bags, places, strict=True))
        return [channel.encoder.pool(bag, mixture, whole) for bag in pooled]

    def theirs() -> list[Floats]:
        return [vlfeat.fisher(points, *parameters) for points in bags]

    times = interleave(ours, theirs, rounds=workload.ROUNDS) / len(bags)
    reordered = np.reshape(ours(), (len(bags), channel.words, 2, -1)).swapaxes(1, 2)
    cosine = cosines(reordered.reshape(len(bags), -1), np.array(theirs())).mean()
    measure = f"Fisher vector, {channel.words} Gaussians, an image"
    race = Race(measure, "VLFeat's fast mode", times, f"mean cosine {cosine:.3f}")
    products = 2 * channel.words * sum(points.size for points in bags)
    return Loop(race, limits.FLOAT_PRODUCTS, ours, products)


def tables() -> tuple[list[Row], list[Row]]:
    """The rows against the peers, and those against the limits."""
    loops = list(_all_loops())
    return [loop.race.row for loop in loops], [loop.against_its_limit() for loop in loops]


if __name__ == "__main__":
    use_one_core()
    print(json.dumps(tables()))
