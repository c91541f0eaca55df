"""What a channel learns from whole images once it has its words: IDF, and standardisation."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from spark_bovw.learning.encoding import Codebooks, ImageFeatures
from spark_bovw.learning.partitions import Partitions, Sums
from spark_bovw.learning.standardising import moments_of, standardisation


def with_image_statistics(
    codebooks: Codebooks, images: Partitions[Iterable[ImageFeatures]]
) -> Codebooks:
    """Complete the dictionaries of the recipe's `whole_image_learners`."""
    dictionaries = dict(codebooks.dictionaries)
    learners = codebooks.only(codebooks.recipe.whole_image_learners)
    for key, sums in images.total(partial(_sums, learners)).items():
        name = str(key)
        if codebooks.recipe.channels[name].tf_idf:
            idf = np.log(sums[-1] / np.maximum(sums[:-1], 1)).astype(np.float32)
            dictionaries[name] = replace(dictionaries[name], idf=idf)
        else:
            dictionaries[name] = replace(dictionaries[name], standardisation=standardisation(sums))
    return Codebooks(codebooks.recipe, dictionaries)


def _sums(codebooks: Codebooks, images: Iterable[ImageFeatures]) -> Sums:
    """For IDF: how many images hold each word, and last the number of images."""
    sums: Sums = {}
    for described in images:
        for name, cells in codebooks.pool(described):
            channel = codebooks.recipe.channels[name]
            if channel.tf_idf:
                own = np.append(cells.any(axis=0), 1)
            else:
                own = moments_of(channel.finish(cells, codebooks.dictionaries[name]))
            sums[name] = sums.get(name, 0) + own
    return sums
