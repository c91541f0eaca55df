"""Run every part, or the named ones: surfaces, rule, novelty, cost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.exploring.indexes import PAGE, classes_of, scenes, training_rows
from benchmarks.support import in_memory
from benchmarks.support.commands import fresh, read_json, run_parts, spark_bovw, train
from benchmarks.support.data import SCENES, TILES, WORK
from benchmarks.support.experiment import SPLITS
from benchmarks.support.tables import Row, percent, publish
from benchmarks.support.timing import interleave, use_one_core, with_range
from spark_bovw.common.types import Integers, Json
from spark_bovw.learning.classifiers.predictors import SvmPredictor
from spark_bovw.learning.encoding import select
from spark_bovw.train.scoring import ranking

_GOOD = "Free"
_RULE = (f"decision.normal={_GOOD}", "decision.max_miss=0.1")
_CHOICES = range(100, 110)
_LEFT_OUT = 3


def surfaces() -> None:
    rows = []
    for preset in ("default", "accurate", "surfaces"):
        repeats = train(TILES, preset, fresh("surfaces"), f"split.repeats={SPLITS}")["repeats"]
        rows.append((f"`{preset}`", percent([each["mean_class_accuracy"] for each in repeats])))
    publish(PAGE, "surfaces", ["Preset", "Mean class accuracy"], rows, timed=False)


def _outcomes(metrics: Json) -> Row:
    counts = np.array(metrics["confusion_matrix"])
    good = metrics["classes"].index(_GOOD)
    own = metrics["decisions"]["per_class"][_GOOD]
    defects = np.delete(counts, good, axis=0)
    passed = metrics["decisions"]["accepted_as"][_GOOD] - (own["accept"] - own["wrong"])
    stopped = 1 - (own["accept"] - own["wrong"]) / counts[good].sum()
    return (
        f"{passed / defects.sum():.1%}",
        f"{stopped:.1%}",
        f"{metrics['mean_class_accuracy']:.1%}",
    )


def rule() -> None:
    trials = {
        ("surfaces", "A rule of 10% misses"): _RULE,
        # This bound binds nothing, but has every split judged.
        ("fast", "No rule"): ("decision.max_error=0.5",),
        ("fast", "`class_weight=balanced`"): ("classifier.class_weight=balanced",),
        ("fast", "A rule of 10% misses"): _RULE,
    }
    rows = []
    for (preset, title), settings in trials.items():
        options = {"images": TILES.folder, "out": WORK / f"rule-{preset}", "config": preset}
        spark_bovw("run", f"split.repeats={SPLITS}", *settings, **options)
        rows.append(
            (f"`{preset}`", title, *_outcomes(read_json(WORK / f"rule-{preset}/metrics.json")))
        )
    header = ["Preset", "", "Defects accepted as good", "Good parts not so", "Mean class accuracy"]
    publish(PAGE, "rule", header, rows, timed=False)


def _trained(preset: str, rows: Integers) -> SvmPredictor:
    index, (images, _) = scenes(preset)
    classes, labels = np.unique(classes_of(images)[rows], return_inverse=True)
    chosen = images.take(rows)
    encodings = index.store.read(chosen, index.settings.channels)
    hashes = chosen["hash"].to_pylist()
    names = list(map(str, classes))
    return in_memory.fit_predictor(
        index.settings, index.codebooks, encodings, labels, names, hashes
    )


def _strangers(preset: str) -> Iterator[tuple[float, ...]]:
    index, (images, _) = scenes(preset)
    labels = classes_of(images)
    encodings = index.store.read(images, index.settings.channels)
    random = np.random.default_rng(0)
    frames = [np.full((256, 256), level, np.uint8) for level in (0, 128, 255)]
    frames += [random.normal(128, s, (256, 256)).clip(0, 255).astype(np.uint8) for s in (3, 20, 80)]
    odd = in_memory.encode(index.codebooks, frames)
    for seed in _CHOICES:
        is_new = np.isin(labels, np.random.default_rng(seed).choice(15, _LEFT_OUT, replace=False))
        drawn = training_rows(labels, seed)
        predictor = _trained(preset, drawn[~is_new[drawn]])
        tests = np.delete(np.arange(len(labels)), drawn)
        margins, novelty, decisions = predictor.judge(select(encodings, tests))
        assert decisions is not None
        yield (
            roc_auc_score(is_new[tests], novelty),
            roc_auc_score(is_new[tests], -margins.max(axis=1)),
            float(np.mean(decisions[~is_new[tests]] == "unknown")),
            float(np.mean(predictor.judge(odd).decisions == "unknown")),
        )


def novelty() -> None:
    rows = []
    for preset in ("default", "network"):
        ours, top, *unknown = np.array(list(_strangers(preset))).T
        areas = (f"{each.mean():.3f} ± {each.std(ddof=1):.3f}" for each in (ours, top))
        rows.append((f"`{preset}`", *areas, *(f"{each.mean():.1%}" for each in unknown)))
    header = ["Preset", "`novelty`", "Top margin", "Ordinary images unknown", "Odd frames unknown"]
    publish(PAGE, "novelty", header, rows, timed=False)


def cost() -> None:
    def score(predictor: SvmPredictor) -> None:
        ranking(predictor, in_memory.encode(predictor.codebooks, images), 3)

    images = SCENES.sample(128)
    rows = []
    for preset in ("fast", "default"):
        _, sample = scenes(preset)
        whole = _trained(preset, training_rows(classes_of(sample.images), 0))
        use_one_core()
        with_novelty, without = interleave(
            partial(score, whole), partial(score, replace(whole, novelty=None)), rounds=9
        )
        rows.append((f"`{preset}`", with_range(with_novelty / without, 2)))
    publish(PAGE, "cost of deciding", ["Preset", "Time over that without"], rows)


if __name__ == "__main__":
    run_parts(surfaces, rule, novelty, cost)
