"""Learning every channel's dictionary from a partitioned sample of descriptors.

The driver takes a small part of the sample and starts each dictionary on it. Then, in each round,
every partition returns statistics of its share of a batch, for all unfinished dictionaries at once.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.learning.channel import Channel
from spark_bovw.learning.encoders.sparse import Sparse
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, join
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.partitions import Divisible, Partitions, Sums
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.examples import joined_examples, varied_examples
from spark_bovw.learning.vocabulary.kmeans import KMeans, kmeans_plus_plus
from spark_bovw.learning.vocabulary.mixture import Mixture
from spark_bovw.learning.vocabulary.projection import learn_projection
from spark_bovw.learning.vocabulary.sparse import SparseCoder
from spark_bovw.vision.features import Features

_LEAST_PARTITIONS = 8
_PARTITION_DESCRIPTORS = 100_000
_LOCAL_STEPS = 12  # on the driver's part, where a step costs a hundredth of a Spark round
_START_POINTS = 30_000
_START_POINTS_PER_WORD = 10
_SMOOTHING = 0.5

_State = KMeans | Mixture | SparseCoder


class ExtractOptions(Options):
    """Which descriptors are stored."""

    keep: Literal["sample", "all"] = "sample"
    """`all` stores every descriptor and its position besides the sample, for `encode` to read."""
    sample_size: int = Field(150_000, ge=1, le=20_000_000)
    """The most descriptors of each kind in the sample from which dictionaries are learned."""
    sample_images: int = Field(1000, ge=1, le=1_000_000)
    """The most images from which that sample is drawn."""

    @property
    def images(self) -> int:
        return min(self.sample_images, self.sample_size)

    def partition_starts(self, images: int) -> Integers:
        """Return each partition's first image. These depend on the sample, never on the engine."""
        count = min(images, max(_LEAST_PARTITIONS, self.sample_size // _PARTITION_DESCRIPTORS))
        return np.arange(count) * images // count


def sample_image(described: ImageFeatures, quota: int, seed: int, name: str) -> ImageFeatures:
    """At most `quota` descriptors of each kind, in random order."""
    sample = {}
    for kind, features in described.items():
        random = generator(seed, "sample", name)
        chosen = random.choice(len(features), min(quota, len(features)), replace=False)
        sample[kind] = features.take(chosen)
    return sample


class DictionaryOptions(Options):
    """Mini-batch k-means, EM for Gaussian mixtures, and sparse coding."""

    batch_size: int = Field(75_000, ge=1)
    """The number of descriptors in one round of learning, over all tasks."""
    max_rounds: int = Field(30, ge=1)
    """The most rounds of learning. In each, the tasks process one batch."""
    tolerance: float = Field(0.002, ge=0)
    """Stop when a round improves the smoothed distortion by less than this share."""


class _Batch(NamedTuple):
    descriptor: str
    number: int


@dataclass(frozen=True)
class _Assignment:
    """What a task needs, to compute one dictionary's statistics."""

    channel: Channel
    projection: Floats | None
    state: _State
    batch: _Batch


@dataclass
class _Fit:
    """The state of one dictionary's learning. Channels with the same `_key` share it."""

    channel: Channel
    projection: Floats | None
    spare: Array
    state: _State
    least_steps: int
    history: list[Dictionary] = field(default_factory=list)
    smoothed: list[float] = field(default_factory=list)

    def step(self, statistics: Floats) -> None:
        self.history.append(self.state.dictionary)
        self.state = self.state.step(statistics, self.spare)

    def observe(self, statistics: Floats) -> None:
        loss = self.state.loss(statistics)
        earlier = self.smoothed[-1] if self.smoothed else loss
        self.smoothed.append(_SMOOTHING * earlier + (1 - _SMOOTHING) * loss)

    def is_finished(self, options: DictionaryOptions) -> bool:
        rounds = len(self.smoothed)
        settled = rounds > 2 and (self.smoothed[-3] - self.smoothed[-1]) / 2 < options.tolerance
        return len(self.history) >= self.least_steps and (settled or rounds >= options.max_rounds)

    def result(self, snapshot: int | None) -> Dictionary:
        chosen = [*self.history, self.state.dictionary][-1 if snapshot is None else snapshot]
        return replace(chosen, projection=self.projection)


def learn_dictionaries(
    recipe: Recipe,
    sample: Divisible[ImageFeatures],
    sizes: Mapping[str, int],
    options: DictionaryOptions,
    seed: int,
) -> tuple[Codebooks, int]:
    """Return the codebooks and the rounds used. `sizes` has each descriptor's sample size."""
    if recipe.finds_flaws:
        folds = sample.collect(partial(_examples, recipe))
        joined = {name: joined_examples([each[name] for each in folds]) for name in recipe.channels}
        dictionaries = {name: Dictionary(examples=examples) for name, examples in joined.items()}
        return Codebooks(recipe, dictionaries), 1
    fits = _start(recipe, sample, sizes, seed)
    rounds = _refine(fits, sample, sizes, options) if fits else 0
    dictionaries = {}
    for name, channel in recipe.channels.items():
        finished = fits.get(_key(channel))
        dictionaries[name] = finished.result(channel.snapshot) if finished else Dictionary()
    return Codebooks(recipe, dictionaries), rounds


def _refine(
    fits: Mapping[Hashable, _Fit],
    sample: Divisible[ImageFeatures],
    sizes: Mapping[str, int],
    options: DictionaryOptions,
) -> int:
    """Step the dictionaries through the sample's batches until all finish. Returns the rounds."""
    descriptors = {fit.channel.descriptor for fit in fits.values()}
    counts = {name: max(1, round(sizes[name] / options.batch_size)) for name in descriptors}
    most_rounds = max(options.max_rounds, *(fit.least_steps for fit in fits.values()))
    with_batches = sample.in_pieces(partial(_batches, counts, most_rounds))
    rounds = 0
    while active := {key: fit for key, fit in fits.items() if not fit.is_finished(options)}:
        work = {}
        for key, fit in active.items():
            descriptor = fit.channel.descriptor
            batch = _Batch(descriptor, rounds % counts[descriptor])
            state = replace(fit.state, remembered=0.0)
            work[key] = _Assignment(fit.channel, fit.projection, state, batch)
        partitions = with_batches({each.batch for each in work.values()})
        totals = partitions.total(partial(_batch_statistics, work))
        for key, fit in active.items():
            fit.observe(totals[key])
            fit.step(totals[key])
        rounds += 1
    return rounds


def _examples(recipe: Recipe, fold: ImageFeatures) -> dict[str, Floats]:
    return {
        name: varied_examples(channel.points(fold[channel.descriptor], None), channel.words)
        for name, channel in recipe.channels.items()
    }


def _key(channel: Channel) -> Hashable:
    encoder = channel.encoder
    penalty = encoder.penalty if isinstance(encoder, Sparse) else None
    return channel.space, encoder.learns, channel.words, penalty


def _start(
    recipe: Recipe, sample: Partitions[ImageFeatures], sizes: Mapping[str, int], seed: int
) -> dict[Hashable, _Fit]:
    channels = [recipe.channels[name] for name in recipe.learners]
    if not channels:
        return {}
    for channel in channels:
        if not sizes[channel.descriptor]:
            raise InputError(
                f"the descriptor {channel.descriptor!r} found nothing in the training images: they "
                "are smaller than its patches (see image.enlarge_to), or have no features"
            )
    wanted = max(_START_POINTS, _START_POINTS_PER_WORD * max(each.words for each in channels))
    strides = {each.descriptor: max(4, sizes[each.descriptor] // wanted) for each in channels}
    start = join(sample.collect(partial(_thinned, strides)))
    fits = {}
    for key, channel in {_key(each): each for each in channels}.items():
        least_steps = max(each.snapshot or 0 for each in channels if _key(each) == key)
        fits[key] = _started(channel, start[channel.descriptor], least_steps, seed)
    return fits


def _started(channel: Channel, features: Features, least_steps: int, seed: int) -> _Fit:
    """Take a dictionary's first steps, on the driver's part of the sample."""
    projection = None
    if channel.pca:
        projection = learn_projection(features.values, channel.pca, whiten=channel.whiten)
    points = channel.points(features, projection)
    random = generator(seed, "k-means++", channel.space, channel.words)
    kmeans = kmeans_plus_plus(points, channel.words, random)
    state: _State = kmeans
    if channel.encoder.learns == "mixture":
        for _ in range(_LOCAL_STEPS):
            kmeans = kmeans.step(kmeans.statistics(points), points)
        state = Mixture.around(kmeans, points)
    elif isinstance(channel.encoder, Sparse):
        state = SparseCoder(at_unit_length(kmeans.words), channel.encoder.penalty)
    fit = _Fit(channel, projection, spare=points, state=state, least_steps=least_steps)
    for _ in range(_LOCAL_STEPS):
        fit.step(fit.state.statistics(points))
    return fit


def _thinned(strides: Mapping[str, int], partition: ImageFeatures) -> ImageFeatures:
    return {
        name: partition[name].take(np.arange(0, len(partition[name]), stride))
        for name, stride in strides.items()
    }


def _batches(
    counts: Mapping[str, int], most_rounds: int, partition: ImageFeatures
) -> dict[Hashable, Features]:
    """Deal each kind of descriptor into its number of batches. Only those in reach are kept."""
    batches: dict[Hashable, Features] = {}
    for name, count in counts.items():
        features = partition[name]
        for number in range(min(count, most_rounds)):
            batches[_Batch(name, number)] = features.take(np.arange(number, len(features), count))
    return batches


def _batch_statistics(
    work: Mapping[Hashable, _Assignment], batches: Mapping[Hashable, Features]
) -> Sums:
    sums: Sums = {}
    for key, assignment in work.items():
        points = assignment.channel.points(batches[assignment.batch], assignment.projection)
        sums[key] = assignment.state.statistics(points)
    return sums
