"""Finding flaws after training on good images alone: on the tiles, and in large images."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

from benchmarks.network.peer import as_input
from benchmarks.support.commands import fresh, run_parts, spark_bovw
from benchmarks.support.data import TILES, as_jpeg, write_files
from benchmarks.support.tables import Row, publish
from benchmarks.support.timing import duration, interleave, use_one_core, with_range
from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe, join
from spark_bovw.learning.flaws.normality import Normality
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.learning.search.varied import farthest_first
from spark_bovw.learning.vocabulary import examples
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.networks.preparation import with_weights
from spark_bovw.report.flaws import flaw_map
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model
from spark_bovw.vision.signature import as_rows, glance, signature

_PAGE = "benchmarks.md"
_HEADER = ("Model", "Area under the curve", "False alarms", "Defects caught")
_SEEDS = range(5)
_PUBLISHED_SPLITS = 2
_PUBLISHED_SHARE = 0.8
_EXPOSURES_IN_A_RUN = 25
_TRAINING = 200
_TESTS = 150
_HIDDEN = 6
_FRAME_SIZE = (4000, 3000)
_FLAW_LENGTH = 30
_TILE = 448
_TRAINING_FRAMES = 10
_TEST_FRAMES = 10


class Split(NamedTuple):
    """Places among the tiles' files. The `hidden` defects come from other runs than the tested."""

    training: Integers
    good: Integers
    defects: Integers
    hidden: Integers


def split(seed: int) -> Split:
    """One part's exposures have neighbouring numbers, so runs of them are dealt out together."""
    random = np.random.default_rng(seed)
    files = TILES.files
    order = np.argsort([int(re.findall(r"\d+", file.stem)[-1]) for file in files])
    is_good = np.array([files[n].parent.name == "Free" for n in order])

    def dealt(rows: Integers, first: int) -> tuple[Integers, Integers]:
        runs = np.split(rows, range(_EXPOSURES_IN_A_RUN, len(rows), _EXPOSURES_IN_A_RUN))
        shuffled = [runs[n] for n in random.permutation(len(runs) - 1)]
        return np.concatenate(shuffled[:first]), np.concatenate([*shuffled[first:], runs[-1]])

    training, good = dealt(order[is_good], _TRAINING // _EXPOSURES_IN_A_RUN)
    hidden, defects = dealt(order[~is_good], 3)
    wanted = (good, _TESTS), (defects, _TESTS), (hidden, _HIDDEN)
    return Split(training, *(random.permutation(rows)[:count] for rows, count in wanted))


@cache
def _images() -> list[bytes]:
    return [file.read_bytes() for file in TILES.files]


def fitted(
    settings: Settings, described: Callable[[int], ImageFeatures], rows: Integers
) -> FlawPredictor:
    """As `run` would, from descriptors in memory."""
    glances = (glance(_images()[n], USUAL_LIMITS.max_pixels, settings.image.levels) for n in rows)
    folds = examples.deal_folds(
        as_rows([signature(g.image) for g in glances]), rows.astype(str).tolist()
    )
    joined = [join(list(map(described, rows[folds == n]))) for n in np.unique(folds)]
    dictionaries = {}
    for name, channel in settings.channels.items():
        points = (channel.points(each[channel.descriptor], None) for each in joined)
        words = [examples.varied_examples(each, channel.words) for each in points]
        dictionaries[name] = Dictionary(examples=examples.joined_examples(words))
    codebooks = Codebooks(settings.recipe, dictionaries)
    normality = Normality.fit(settings, codebooks.encode(map(described, rows)))
    return FlawPredictor.fit(codebooks, "Free", normality, settings.decision)


def _area(good: Floats, defects: Floats) -> float:
    return float(roc_auc_score([0] * len(good) + [1] * len(defects), np.append(good, defects)))


def outcome(
    predictor: FlawPredictor, described: Callable[[int], ImageFeatures], rows: Split
) -> list[float]:
    """The area under the ROC curve, and the shares of good images and defects that are flagged."""
    good, defects = (
        predictor.margins(map(described, each))[:, 1] for each in (rows.good, rows.defects)
    )
    return [_area(good, defects), float(np.mean(good > 0)), float(np.mean(defects > 0))]


def _describer(settings: Settings) -> Callable[[int], ImageFeatures]:
    return cache(lambda n: describe(settings.recipe, _images()[n]))


def _figures(title: str, outcomes: Sequence[Sequence[float]]) -> Row:
    area, *shares = np.transpose(outcomes)
    cells = [f"{each.mean():.1%} ({each.min():.1%} to {each.max():.1%})" for each in shares]
    return title, f"{area.mean():.3f} ± {area.std(ddof=1):.3f}", *(cells or ["", ""])


def _patchcore() -> Any:
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    return PatchcoreModel(layers=["layer2", "layer3"], backbone="resnet18.a1_in1k")


def _trained(model: Any, rows: Integers, share: float) -> Any:
    """anomalib's own farthest-point sampling takes many minutes here, so ours stands in for it."""
    model.train().feature_extractor.eval()
    patches = np.vstack([model(as_input([_images()[n]], 224)).numpy() for n in rows])
    kept = farthest_first(patches, round(share * len(patches)))[0]
    model.memory_bank = model.memory_bank.new_tensor(patches[kept])
    return model.eval()


def _their_scores(model: Any, images: Sequence[bytes]) -> Floats:
    return np.array([float(model(as_input([data], 224)).pred_score) for data in images])


def tiles() -> None:
    import torch

    torch.set_grad_enabled(False)
    splits = list(map(split, _SEEDS))
    rows = list[Row]()
    for preset in ("flaws-plain", "flaws"):
        settings = with_weights(load_settings(preset))
        described = _describer(settings)
        models = [fitted(settings, described, each.training) for each in splits]
        found = [outcome(m, described, s) for m, s in zip(models, splits, strict=True)]
        rows.insert(0, _figures(f"`{preset}`", found))
    mixed = (np.append(each.training[_HIDDEN:], each.hidden) for each in splits)
    found = [
        outcome(fitted(settings, described, m), described, s)
        for m, s in zip(mixed, splits, strict=True)
    ]
    rows.insert(1, _figures("`flaws`, with 3% of defects among the training images", found))
    areas = []
    for each in splits:
        theirs = _trained(_patchcore(), each.training, 0.01)
        tested = ([_images()[n] for n in some] for some in (each.good, each.defects))
        areas.append([_area(*(_their_scores(theirs, some) for some in tested))])
    rows.append(_figures("anomalib's PatchCore", areas))
    publish(_PAGE, "flaws", _HEADER, rows, timed=False)


def published() -> None:
    """The protocol of published results: 80% of the good tiles train, drawn one by one."""
    settings = with_weights(load_settings("flaws"))
    described = _describer(settings)
    is_good = np.array([file.parent.name == "Free" for file in TILES.files])
    defects = np.flatnonzero(~is_good)
    outcomes = []
    for seed in range(_PUBLISHED_SPLITS):
        good = np.random.default_rng(seed).permutation(np.flatnonzero(is_good))
        training, tested = np.split(good, [round(_PUBLISHED_SHARE * len(good))])
        rows = Split(training, tested, defects, hidden=defects[:0])
        outcomes.append(outcome(fitted(settings, described, training), described, rows))
    publish(_PAGE, "flaws-published", _HEADER, [_figures("`flaws`", outcomes)], timed=False)


def speed() -> None:
    """PatchCore's time depends on its bank's size and not its content, so the banks are random."""
    import torch
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    use_one_core()
    settings = with_weights(load_settings("flaws"))
    some = TILES.sample(4)
    rows = []
    ours = fitted(settings, _describer(settings), split(0).training[:60])
    for backbone, length, share in (("resnet18", 384, 0.01), ("resnet50", 1536, 0.1)):
        theirs = PatchcoreModel(["layer2", "layer3"], backbone, pre_trained=False).eval()
        theirs.memory_bank = torch.rand(round(share * _TRAINING * 28**2), length)
        own, other = interleave(
            lambda: ours.margins(describe(settings.recipe, data) for data in some),
            partial(_their_scores, theirs, some),
            rounds=5,
        ) / len(some)
        rows.append(
            (
                f"`{backbone}`, {share:.0%} of the patches",
                duration(own),
                duration(other),
                with_range(other / own),
            )
        )
    publish(_PAGE, "flaws-speed", ["PatchCore with", "`flaws`", "PatchCore", "Ratio"], rows)


def _frames(seed: int, count: int) -> Iterator[Image.Image]:
    """Brushed metal: noise that is smeared along the rows, under uneven light."""
    random = np.random.default_rng(seed)

    def stretched_noise(rows: int, columns: int) -> Floats:
        noise = Image.fromarray(random.standard_normal((rows, columns), "f"))
        return np.asarray(noise.resize(_FRAME_SIZE, Image.Resampling.BICUBIC))

    width, height = _FRAME_SIZE
    for _ in range(count):
        grain = stretched_noise(height // 2, width // 40)
        light = stretched_noise(4, 5)
        yield Image.fromarray((140 + 12 * grain + 12 * light).clip(0, 255).astype(np.uint8))


def large() -> None:
    folder = fresh("flaws-large")
    random = np.random.default_rng(0)
    training = _TRAINING_FRAMES
    tests = _TEST_FRAMES
    good = [(f"{n}.jpg", as_jpeg(frame)) for n, frame in enumerate(_frames(1, training + tests))]
    write_files(folder, "good", good[:training])
    write_files(folder, "new", good[training:])
    places = random.uniform(_FLAW_LENGTH, np.subtract(_FRAME_SIZE, _FLAW_LENGTH), (tests, 2))
    flawed = []
    for place, frame in zip(places, _frames(2, tests), strict=True):
        angle = random.uniform(0, np.pi)
        arm = _FLAW_LENGTH / 2 * np.array([np.cos(angle), np.sin(angle)])
        ImageDraw.Draw(frame).line([*(place - arm), *(place + arm)], 60, 4)
        flawed.append(as_jpeg(frame))
    rows = []
    for title, settings in (("Whole", []), (f"`image.tile={_TILE}`", [f"image.tile={_TILE}"])):
        settings.append("split.test_fraction=0")
        spark_bovw("run", *settings, images=folder / "good", out=folder / "run", config="flaws")
        spark_bovw("predict", model=folder / "run", images=folder / "new", out=folder / "scored")
        alarms = pq.read_table(folder / "scored/predictions")["label"].to_pylist().count("flawed")
        model = load_model(Location.parse(folder / "run"))
        assert isinstance(model, FlawPredictor)
        said = [flaw_map(model, data, 960).summary for data in flawed]
        percentages = np.array([re.findall(r"([\d.]+)%", each) for each in said], float)
        peaks = percentages / 100 * _FRAME_SIZE
        on_flaw = np.linalg.norm(peaks - places, axis=1) <= _FLAW_LENGTH
        counts = sum(each.startswith("flawed") for each in said), on_flaw.sum(), alarms
        rows.append((title, *(f"{count} of {tests}" for count in counts)))
    header = ["Images", "Flaws found", "Peak on the flaw", "False alarms"]
    publish(_PAGE, "flaws-large", header, rows, timed=False)


if __name__ == "__main__":
    run_parts(tiles, published, speed, large)
