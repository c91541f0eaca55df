"""An image as a document: how often each visual word occurs in it."""

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import Encodings, unpack
from spark_bovw.learning.recipe import Recipe

LENGTH = 200  # words in each image, so that a large image weighs no more than a small one


def counting_channels(recipe: Recipe) -> list[str]:
    return [
        n
        for n, c in recipe.channels.items()
        if c.encoder.is_histogram and getattr(c.encoder, "pooling", "") == "average"
    ]


def word_counts(codebooks: Codebooks, encodings: Encodings) -> Floats:
    """The channels' words side by side, with the root, the pyramid and tf-idf undone."""
    parts = []
    for name, packed in encodings.items():
        channel, idf = codebooks.recipe.channels[name], codebooks.dictionaries[name].idf
        cells = np.count_nonzero(pyramid_of(channel.pyramid).levels == 0)
        values = unpack(packed[:, : cells * channel.words]) ** (2 if channel.sqrt else 1)
        counts = values.reshape(len(values), cells, -1).sum(axis=1)
        parts.append(_of_length(counts if idf is None else counts / np.maximum(idf, 1e-6)))
    return np.hstack(parts) / np.float32(len(parts))


def signed_counts(vectors: Floats) -> Floats:
    """Where no channel has words, each direction of the vector stands for two: up, and down."""
    return _of_length(np.maximum(np.hstack([vectors, -vectors]), 0))


def _of_length(counts: Floats) -> Floats:
    scaled: Floats = counts * (LENGTH / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12))
    return scaled
