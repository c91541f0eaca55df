"""Run every part, or the named ones: accuracy, images, predict, timm."""

import re
import sys
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression

from benchmarks.network import peer
from benchmarks.speed import workload
from benchmarks.speed.race import HEADER, Race
from benchmarks.support import in_memory
from benchmarks.support.commands import fresh, quietly, read_json, run_parts, spark_bovw, train
from benchmarks.support.data import BOTH, NETWORKS, ROOT, SCENES, TILES, WORK, write_files
from benchmarks.support.experiment import SPLITS
from benchmarks.support.tables import percent, publish
from benchmarks.support.timing import interleave, use_one_core
from spark_bovw import Model
from spark_bovw.common.types import Floats
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.packing import at_unit_length, unpack
from spark_bovw.native.compiler import HAS_VNNI

_IMAGES = 16
_ROUNDS = 3
_TRAINED = 150
_PREDICTED = 4485
_PAGE = "networks.md"


def _shape(preset: str) -> tuple[int, bool]:
    network = load_settings(preset).networks["dino"]
    return network.size[0], network.antialias


def _agreement(ours: Floats, theirs: Floats) -> str:
    return f"mean cosine {(at_unit_length(ours) * at_unit_length(theirs)).sum(axis=1).mean():.4f}"


def accuracy() -> None:
    """The runs are kept, so that a second call has little to do."""
    rows = []
    sets = (*BOTH, TILES)
    for preset in NETWORKS:
        runs = (
            train(data, preset, WORK / f"{preset}-{data.name}", f"split.repeats={SPLITS}")
            for data in sets
        )
        figures = (percent([each["mean_class_accuracy"] for each in m["repeats"]]) for m in runs)
        rows.append((f"`{preset}`", *figures))
    publish("benchmarks.md", "networks", ["Preset", *(d.title for d in sets)], rows, timed=False)


def _races() -> Iterator[Race]:
    images = SCENES.sample(_IMAGES)
    default = partial(in_memory.encode, workload.codebooks("default"), images)
    for preset in NETWORKS:
        ours = partial(in_memory.encode, workload.codebooks(preset), images)
        theirs = partial(peer.vectors, images, *_shape(preset))
        times = interleave(ours, theirs, default, rounds=_ROUNDS) / len(images)
        our_times, their_times, default_times = times
        measure = f"`{preset}`: {1 / np.median(our_times):.1f} images a second"
        agreement = _agreement(unpack(ours()["whole"]), theirs()[:, 0])
        yield Race(measure, "PyTorch, float32", np.array([our_times, their_times]), agreement)
        yield Race(f"`{preset}`", "`default`", np.array([our_times, default_times]))


def images() -> None:
    use_one_core()
    marker = "networks with VNNI" if HAS_VNNI else "networks without VNNI"
    publish("benchmarks.md", marker, HEADER, (race.row for race in _races()))


def _spread(folder: Path, count: int) -> list[Path]:
    """Copies of so many of Scene-15's images, in their class folders."""
    every = SCENES.files
    files = [every[len(every) * number // count] for number in range(count)]
    write_files(folder, "", ((f"{f.parent.name}/{f.name}", f.read_bytes()) for f in files))
    return files


def predict() -> None:
    folder = fresh("network-predict")
    preset = "network-fast"
    side, antialias = _shape(preset)
    files = _spread(folder / "labelled", _TRAINED)
    _spread(folder / "images", _PREDICTED)
    options = {"images": folder / "labelled", "out": folder / "run", "config": preset}
    spark_bovw("run", "split.test_fraction=0", **options)
    vectors = peer.vectors([file.read_bytes() for file in files], side, antialias)
    features = vectors.reshape(len(files), -1)
    head = LogisticRegression().fit(features, [file.parent.name for file in files])
    np.save(folder / "head.npy", np.vstack([head.coef_.T, head.intercept_]))
    outs = {name: folder / name for name in ("ours", "theirs")}

    def ours() -> None:
        out = fresh(str(outs["ours"]))
        spark_bovw(
            "predict", model=folder / "run", images=folder / "images", out=out, master="local[*]"
        )

    def theirs() -> None:
        words = folder / "images", folder / "head.npy", side, fresh(str(outs["theirs"]))
        quietly([sys.executable, "-m", peer.__name__, *map(str, words)])

    times = interleave(ours, theirs, rounds=1, warm_up=False)
    labels = pq.read_table(outs["ours"] / "predictions").sort_by("image_id")["label"].to_numpy()
    others = head.classes_[pq.read_table(outs["theirs"]).sort_by("path")["label"].to_numpy()]
    race = Race(
        f"`predict`, `{preset}`, {_PREDICTED:,} loose files",
        "`binaryFile` and a PyTorch UDF",
        times,
        f"{np.mean(labels == others):.0%} of labels equal",
    )
    publish("benchmarks.md", "network predict", HEADER, [race.row])


def timm() -> None:
    """The manual's recipe, as it is written there."""
    text = (ROOT / "docs" / _PAGE).read_text("utf-8")
    names = dict[str, Any]()
    program, settings = (
        re.findall(rf"^```{kind}\n(.*?)^```", text, re.M | re.S)[-1] for kind in ("python", "toml")
    )
    folder = fresh("timm")
    folder.mkdir(parents=True)
    (folder / "resnet.toml").write_text(settings, "utf-8")
    files = _spread(folder / "images", _TRAINED)
    with chdir(folder):
        exec(program, names)
        spark_bovw("run", images="images", out="run", config="resnet.toml")
    images = [file.read_bytes() for file in files[:: _TRAINED // _IMAGES]]
    theirs = names["Features"]()(peer.as_input(images, 224))[0].detach().numpy()
    ours = Model.load(folder / "run").encode(images)[:, : theirs.shape[1]]
    print(_agreement(ours, theirs), read_json(folder / "run/metrics.json")["accuracy"])


if __name__ == "__main__":
    run_parts(accuracy, images, predict, timm)
