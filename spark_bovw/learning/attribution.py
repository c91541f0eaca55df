"""How much each patch adds to a label's margin, or takes from it.

With additive kernels a margin is a bias plus one term for each bin. The terms of a word in a cell
are shared equally among the cell's patches whose nearest word it is; where it has none, among all
the cell's patches. A sum of descriptors shares each term in proportion to what the patches added,
a deviation in proportion to their squared distances from the mean, and a maximum gives it to the
patch that has it. So the patches' shares and the bias add up to the margin.
"""

from dataclasses import dataclass, replace

import numpy as np

from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.encoders.base import Bag
from spark_bovw.learning.encoders.direct import Direct
from spark_bovw.learning.encoders.pyramid import Pyramid, pyramid_of
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.packing import Encodings, Packed, unpack
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import nearest_few

_TINY = 1e-30  # Patches that are all equal share evenly.


@dataclass(frozen=True)
class Attribution:
    frames: Floats
    shares: Floats
    """One for each frame."""
    bias: float


def attribute(predictor: Predictor, described: ImageFeatures, label: int) -> Attribution:
    codebooks = predictor.codebooks
    classifier = predictor.classifier
    encodings = codebooks.encode([described])
    coefficients, bias = classifier.dual.towards(label, _rival(classifier, encodings, label))
    if classifier.offsets is not None:
        bias += float(classifier.offsets[label])
    frames = []
    shares = []
    for name, bag in codebooks.bags(described):
        if name not in predictor.channels:
            continue
        channel = codebooks.recipe.channels[name]
        terms = _terms(classifier, name, encodings[name], coefficients, label)
        pyramid = pyramid_of(channel.pyramid)
        if isinstance(channel.encoder, Direct):
            if channel.standardise and channel.encoder.pooling == "average":
                bag = _centred(bag, codebooks.dictionaries[name], pyramid)
            shares.append(_share_directly(terms, bag, pyramid, channel.encoder.pooling))
        else:
            shares.append(_share(terms, bag, codebooks.dictionaries[name], pyramid))
        frames.append(described[channel.descriptor].places)
    return Attribution(np.vstack(frames), np.concatenate(shares), bias)


def heat_map(found: Attribution, size: tuple[int, int]) -> Floats:
    """Each patch's share, spread evenly over its square. The map sums to the shares."""
    width, height = size
    centres = found.frames[:, :2] * size
    reach = found.frames[:, 2:] * width / 2
    low = np.clip(np.rint(centres - reach).astype(int), 0, np.array(size) - 1)
    high = np.clip(np.rint(centres + reach).astype(int), low + 1, size)
    density = found.shares / (high - low).prod(axis=1)
    corners = np.zeros((height + 1, width + 1))
    for y, x, sign in ((low, low, 1), (low, high, -1), (high, low, -1), (high, high, 1)):
        np.add.at(corners, (y[:, 1], x[:, 0]), sign * density)
    return corners.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]


def _rival(classifier: Classifier, encodings: Encodings, label: int) -> int:
    """In one-vs-one, return the class against which `label` has its lowest margin."""
    if not classifier.dual.is_one_vs_one:
        return label
    duels = classifier.dual.duels(classifier.similarities(encodings))[0, label]
    duels[label] = np.inf
    return int(duels.argmin())


def _terms(
    classifier: Classifier, name: str, encoding: Packed, coefficients: Floats, label: int
) -> Floats:
    kernel = classifier.kernels[name]
    if not isinstance(kernel, AdditiveKernel):
        raise InputError(
            f"the channel {name} has a kernel that is not a sum over regions, so no heat map can "
            "be drawn for it"
        )
    if name in classifier.planes:
        products = classifier.maps[name](encoding)[0] * classifier.planes[name][label]
        return np.asarray(products.reshape(encoding.size, -1).sum(axis=1, dtype=float))
    terms = np.zeros(encoding.size)
    values = unpack(encoding[0])
    for row in np.flatnonzero(coefficients):
        terms += coefficients[row] * kernel.term(values, unpack(classifier.support[name][row]))
    return classifier.weights[name] * terms


def _centred(bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Bag:
    """Take the usual image from each patch, as standardising does from their sum.

    A term's share is then in proportion to what the patch added beyond the usual.
    """
    if len(pyramid.members) > 1 or not len(bag.points):
        return bag
    centre, _ = dictionary["standardisation"]
    usual = centre * np.linalg.norm(bag.points.mean(axis=0))
    return replace(bag, points=bag.points - usual)


def _share_directly(terms: Floats, bag: Bag, pyramid: Pyramid, pooling: str) -> Floats:
    inside = pyramid.members[:, bag.tiles]
    points = bag.points.astype(float)
    if pooling == "max":
        found = np.zeros(len(points))
        for cell, members in zip(terms.reshape(len(inside), -1), inside, strict=True):
            rows = np.flatnonzero(members)
            if len(rows):
                np.add.at(found, rows[points[rows].argmax(axis=0)], cell)
        return found
    if pooling == "deviation":
        found = np.zeros(len(points))
        for cell, members in zip(terms.reshape(len(inside), -1), inside, strict=True):
            if members.any():
                squares = np.square(points[members] - points[members].mean(axis=0)) + _TINY
                found[members] += squares @ (cell / squares.sum(axis=0))
        return found
    sums = inside @ points
    rates = np.divide(terms.reshape(sums.shape), sums, out=np.zeros_like(sums), where=sums != 0)
    shares: Floats = (rates @ points.T * inside).sum(axis=0)
    return shares


def _share(terms: Floats, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
    nearest, words = _nearest(bag, dictionary)
    by_word = terms.reshape(len(pyramid.members), words, -1).sum(axis=2)
    shares = np.zeros(len(nearest))
    for cell, inside in zip(by_word, pyramid.members[:, bag.tiles], strict=True):
        counts = np.bincount(nearest[inside], minlength=words)
        unclaimed = cell[counts == 0].sum() / max(counts.sum(), 1)
        shares[inside] += (cell / np.maximum(counts, 1))[nearest[inside]] + unclaimed
    return shares


def _nearest(bag: Bag, dictionary: Dictionary) -> tuple[Integers, int]:
    if dictionary.words is None:
        return np.zeros(len(bag.points), int), 1
    if len(bag.nearest) == len(bag.points):
        return bag.nearest, len(dictionary.words)
    return nearest_few(bag.points, dictionary.words, 1)[0][0], len(dictionary.words)
