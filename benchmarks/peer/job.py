"""The peer's whole job on Scene-15, on a process pool. It prints the mean class accuracy."""

import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.svm import SVC

from benchmarks.peer import encoding, vlfeat
from benchmarks.support.data import SCENES
from benchmarks.support.timing import use_one_core
from spark_bovw.common.types import Floats
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.fusion import opa
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.splitting import ranks_in_class


def _sample(quota: int, file: Path) -> Floats:
    values, _ = encoding.describe(encoding.grey(file.read_bytes()))
    return values[np.random.default_rng(0).choice(len(values), quota, replace=False)]


def _encode(dictionaries: list[Floats], files: list[Path]) -> list[list[Floats]]:
    encoder = encoding.Encoder(dictionaries)
    return [encoder(file.read_bytes()) for file in files]


def main() -> None:
    settings = load_settings("paper")
    files = SCENES.files
    random = np.random.default_rng(0)
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    trains = ranks_in_class(labels, random.permutation(len(files))) < SCENES.train_per_class
    sampled = [files[n] for n in random.permutation(np.flatnonzero(trains))]
    sampled = sampled[: settings.extract.images]
    vlfeat.library()
    with multiprocessing.Pool(initializer=use_one_core) as pool:
        quota = settings.extract.sample_size // len(sampled)
        sample = np.vstack(pool.map(partial(_sample, quota), sampled))
        words = pool.map(partial(encoding.learn_words, sample), encoding.SIZES[::-1], 1)
        batches = [files[start : start + 64] for start in range(0, len(files), 64)]
        images = [image for some in pool.map(partial(_encode, words), batches, 1) for image in some]
        channels = [np.array(rows) for rows in zip(*images, strict=True)]
        test_blocks = [(rows[~trains], rows[trains]) for rows in channels]
        training_blocks = [(training,) for _, training in test_blocks]
        kernels = pool.starmap(vlfeat.intersection, [*test_blocks, *training_blocks], 1)

    across = np.dstack(kernels[: len(channels)])
    within = np.dstack(kernels[len(channels) :])
    triplets = opa.draw_triplets(labels[trains], settings.weights.triplets, 0, 0)
    similarities = within[*opa.triplet_pairs(triplets).T]
    weights = opa.choose_weights(similarities, triplets, labels[trains], settings.weights).values
    svm = SVC(C=10, kernel="precomputed").fit(within @ weights, labels[trains])
    print(mean_class_accuracy(labels[~trains], svm.predict(across @ weights)))


if __name__ == "__main__":
    main()
