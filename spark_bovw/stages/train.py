"""train: an SVM on the fused kernel, for each repeat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import Row
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.archive.spreadsheet import as_csv
from spark_bovw.cluster import shards, tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Floats, Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.classifiers import exact_svm, scalable_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.predictor import Predictor
from spark_bovw.stages import suspects
from spark_bovw.stages.splits import in_repeat
from spark_bovw.store.blocks import Blocks
from spark_bovw.store.encodings import EncodingStore
from spark_bovw.store.index import Index
from spark_bovw.store.inventory import SCHEMA, Inventory
from spark_bovw.store.models import save_model
from spark_bovw.store.pool import Pool
from spark_bovw.store.runs import SUSPECT_COLUMNS, SUSPECTS, model_folder
from spark_bovw.store.tables import with_columns

Weights = Mapping[str, float]

_MOST_FOLDS = 5
_TRAINING = pa.schema(map(SCHEMA.field, ("image_id", "hash", "label", "unit", "chunk", "trains")))


def run(
    cluster: Cluster,
    images: Inventory,
    pool: Pool,
    index: Index,
    weights: Sequence[Weights],
    settings: Settings,
    solver: str,
    folder: Location,
) -> Json:
    repeats = []
    for repeat in images.repeats:
        if solver == "exact":
            (classifier, held_out), rounds = _exact(pool, repeat, weights[repeat], settings), 0
        else:
            with cluster.scope():
                classifier, progress = _scalable(
                    cluster, images, pool, index.store, repeat, weights[repeat], settings
                )
            rounds = progress.rounds
        predictor = Predictor(index.codebooks, classifier, tuple(images.classes))
        save_model(predictor, model_folder(folder, repeat))
        repeats.append({"model_id": predictor.model_id, "c": classifier.c, "rounds": rounds})
        if repeat == 0:
            doubted = (
                suspects.while_held_out(images, *held_out)
                if solver == "exact"
                else suspects.after_training(
                    cluster, images, index.store, predictor, progress.error
                )
            )
    data = as_csv(SUSPECT_COLUMNS, zip(*doubted.drop("lead").to_pydict().values(), strict=True))
    (folder / SUSPECTS).write(data)
    return {"solver": solver, "repeats": repeats, "suspects": content_hash(data)}


def _exact(
    pool: Pool, repeat: int, weights: Weights, settings: Settings
) -> tuple[Classifier, tuple[pa.Table, Floats]]:
    """Also gives the images that were held out, and their margins."""
    rows, options = pool.rows(repeat), settings.classifier
    folds = pool.folds(repeat, options.folds)
    solution = exact_svm.solve(
        Blocks(pool).fuse(rows, weights),
        pool.labels[rows],
        folds,
        options,
        calibrate=repeat == 0,  # Only the first repeat's model is kept.
    )
    batches = pool.batches(rows, [name for name in weights if weights[name]])
    classifier = exact_svm.assemble(solution, settings.kernels_by_channel, weights, batches)
    held_out = pool.table.select(["image_id", "label"]).take(rows[folds >= 0])
    return classifier, (held_out, solution.held_out)


def _scalable(
    cluster: Cluster,
    images: Inventory,
    pool: Pool,
    store: EncodingStore,
    repeat: int,
    weights: Weights,
    settings: Settings,
) -> tuple[Classifier, scalable_svm.Progress]:
    rows, channels = pool.rows(repeat), [name for name in weights if weights[name]]
    # A fifth of the training images is held out at first, but no more than half the sample.
    folds = max(2, round(_MOST_FOLDS * len(rows) / images.training_count(repeat)))
    held_out = rows[pool.folds(repeat, folds) == 0]
    load = _Loader(
        store,
        channels,
        images.classes,
        *({*pool.column(n, held_out)} for n in ("unit", "image_id")),
    )
    training = tables.read(cluster, images.table, _TRAINING).where(in_repeat("trains", repeat))
    members = sql.sort_array(sql.collect_list(sql.struct("hash", "image_id", "label", "unit")))
    chunks = cluster.keep(training.groupBy("chunk").agg(members))
    dealt = tables.spread(chunks, shards.task_count(cluster, images.counts["chunks"]), "chunk")
    sample = pool.thin(rows, scalable_svm.sample_size(feature_count(settings)))
    classifier, progress = scalable_svm.train(
        shards.read_once(cluster, dealt.rdd, load),
        pool.read(sample, channels),
        images.class_sizes(repeat),
        cast("dict[str, AdditiveKernel]", settings.kernels_by_channel),
        weights,
        settings.classifier,
    )
    if not progress.has_converged:
        log.warning(
            "the scalable solver stopped at classifier.max_rounds = %d, when its next step "
            "promised %.2g%% less loss; more rounds may be more accurate",
            settings.classifier.max_rounds,
            100 * progress.shortfall,
        )
    return classifier, progress


@dataclass(frozen=True)
class _Loader:
    store: EncodingStore
    channels: Sequence[str]
    classes: Sequence[str]
    held_out_units: set[str]
    scored_images: set[str]

    def __call__(self, chunks: Iterator[Row]) -> Iterator[scalable_svm.TrainingBatch]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        for chunk, members in chunks:
            for start in range(0, len(members), CHUNK_IMAGES):  # Copies make a chunk longer.
                hashes, ids, labels, units = zip(
                    *members[start : start + CHUNK_IMAGES], strict=True
                )
                yield scalable_svm.TrainingBatch(
                    self.store.read(
                        with_columns(pa.table({"hash": hashes}), chunk=chunk), self.channels
                    ),
                    np.array([numbers[label] for label in labels]),
                    np.array([unit in self.held_out_units for unit in units]),
                    np.array([name in self.scored_images for name in ids]),
                )
