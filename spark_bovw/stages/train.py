"""train: an SVM on the fused kernel, for each repeat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import Row
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.cluster import shards, tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Array, Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.classifiers import exact_svm, scalable_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES, Evidence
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
from spark_bovw.store.runs import SUSPECTS, model_folder
from spark_bovw.store.tables import mask_of, with_columns

Weights = Mapping[str, float]

_MOST_FOLDS = 5
_TRAINING = pa.schema(
    map(SCHEMA.field, ("image_id", "hash", "label", "labels", "unit", "chunk", "trains"))
)


def run(
    cluster: Cluster,
    images: Inventory,
    pool: Pool,
    index: Index,
    weights: Sequence[Weights],
    settings: Settings,
    solver: str,
    out: Location,
    folder: Location,
) -> Json:
    repeats, targets, facts = [], pool.targets(images.classes if images.has_tags else None), Json()
    for repeat in images.repeats:
        rounds, learned = 0, weights[repeat]
        if solver == "exact":
            classifier, held_out = _exact(pool, targets, repeat, learned, settings)
        else:
            with cluster.scope():
                classifier, held_out, rounds = _scalable(
                    cluster, images, pool, index.store, repeat, learned, settings
                )
        predictor = Predictor(index.codebooks, classifier, tuple(images.classes))
        evidence = partial(_evidence, predictor, pool, repeat, are_tags=images.has_tags)
        predictor = predictor.completed(targets, held_out, evidence, settings.decision)
        save_model(predictor, model_folder(folder, repeat))
        repeats.append({"model_id": predictor.model_id, "c": classifier.c, "rounds": rounds})
        if repeat == 0 and not images.has_tags:
            judged = pool.table.take(held_out.rows), held_out.margins
            data = suspects.run(cluster, images, index.store, predictor, *judged, solver, out)
            (folder / SUSPECTS).write(data)
            assert predictor.rule
            facts = {"suspects": content_hash(data), "shortfalls": predictor.rule.shortfalls}
    return {"solver": solver, "repeats": repeats, **facts}


def _evidence(predictor: Predictor, pool: Pool, repeat: int, *, are_tags: bool) -> Evidence:
    rows = pool.thin(pool.rows(repeat), EVIDENCE_IMAGES)
    found = np.vstack([*map(predictor.summaries, pool.batches(rows, predictor.channels))])
    return Evidence(rows, found, pool.labels[rows] * (not are_tags), pool.column("unit", rows))


def _exact(
    pool: Pool, targets: Array, repeat: int, weights: Weights, settings: Settings
) -> tuple[Classifier, HeldOut]:
    rows, options = pool.rows(repeat), settings.classifier
    # Only the first repeat's model is kept. The others need held-out margins only to be judged.
    is_judged = settings.decision.is_stated or options.class_weight != "none" or targets.ndim == 2
    solution = exact_svm.solve(
        Blocks(pool).fuse(rows, weights),
        targets[rows],
        pool.folds(repeat, options.folds),
        options,
        calibrate=repeat == 0 or is_judged,
    )
    batches = pool.batches(rows, [name for name in weights if weights[name]])
    classifier = exact_svm.assemble(solution, settings.kernels_by_channel, weights, batches)
    return classifier, solution.held_out._replace(rows=rows[solution.held_out.rows])


def _scalable(
    cluster: Cluster,
    images: Inventory,
    pool: Pool,
    store: EncodingStore,
    repeat: int,
    weights: Weights,
    settings: Settings,
) -> tuple[Classifier, HeldOut, int]:
    rows, channels = pool.rows(repeat), [name for name in weights if weights[name]]
    # A fifth of the training images is held out at first, but no more than half the sample.
    folds = max(2, round(_MOST_FOLDS * len(rows) / images.training_count(repeat)))
    held_out = rows[pool.folds(repeat, folds) == 0]
    numbers = dict(zip(pool.column("image_id", held_out), held_out.tolist(), strict=True))
    units = {*pool.column("unit", held_out)}
    load = _Loader(store, channels, images.classes, images.has_tags, units, numbers)
    training = tables.read(cluster, images.table, _TRAINING).where(in_repeat("trains", repeat))
    members = sql.sort_array(
        sql.collect_list(sql.struct("hash", "image_id", "label", "labels", "unit"))
    )
    chunks = cluster.keep(training.groupBy("chunk").agg(members))
    dealt = tables.spread(chunks, shards.task_count(cluster, images.counts["chunks"]), "chunk")
    sample = pool.thin(rows, scalable_svm.sample_size(feature_count(settings)))
    classifier, judged, progress = scalable_svm.train(
        shards.read_once(cluster, dealt.rdd, load),
        pool.read(sample, channels),
        images.class_sizes(repeat),
        cast("dict[str, AdditiveKernel]", settings.kernels_by_channel),
        weights,
        settings.classifier,
        images.training_count(repeat),
    )
    if not progress.has_converged:
        log.warning(
            "the scalable solver stopped at classifier.max_rounds = %d, when its next step "
            "promised %.2g%% less loss; more rounds may be more accurate",
            settings.classifier.max_rounds,
            100 * progress.shortfall,
        )
    return classifier, judged, progress.rounds


@dataclass(frozen=True)
class _Loader:
    store: EncodingStore
    channels: Sequence[str]
    classes: Sequence[str]
    are_tags: bool
    held_out_units: set[str]
    scored_rows: Mapping[str, int]

    def __call__(self, chunks: Iterator[Row]) -> Iterator[scalable_svm.TrainingBatch]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        for chunk, members in chunks:
            for start in range(0, len(members), CHUNK_IMAGES):  # Copies make a chunk longer.
                hashes, ids, labels, tags, units = zip(
                    *members[start : start + CHUNK_IMAGES], strict=True
                )
                yield scalable_svm.TrainingBatch(
                    self.store.read(
                        with_columns(pa.table({"hash": hashes}), chunk=chunk), self.channels
                    ),
                    mask_of(pa.chunked_array([tags], _TRAINING.field("labels").type), self.classes)
                    if self.are_tags
                    else np.array([numbers[label] for label in labels]),
                    np.array([unit in self.held_out_units for unit in units]),
                    np.array([self.scored_rows.get(name, -1) for name in ids]),
                )
