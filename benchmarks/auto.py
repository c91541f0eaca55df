"""`auto` against the presets that it chooses from, and what the mirror gains."""

import io
import re
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.support.commands import command_line, fresh, read_json, run_parts, spark_bovw, train
from benchmarks.support.data import OBJECTS, SCENES, TILES, write_files, write_shards
from benchmarks.support.experiment import SPLITS
from benchmarks.support.tables import Row, percent, publish
from benchmarks.support.timing import seconds
from spark_bovw.vision.forms import FORMS

_MANY = 150_000


@dataclass(frozen=True)
class Contest:
    title: str
    images: Path
    train_per_class: int
    best_preset: str | None
    """The best one without pretrained weights, by the mean of ten splits."""

    def settings(self) -> list[str]:
        return [f"split.train_per_class={self.train_per_class}"]

    def accuracy(self, preset: str, out: Path) -> str:
        spark_bovw("run", *self.settings(), images=self.images, out=out, config=preset)
        return _accuracy_in(out)


def _accuracy_in(out: Path) -> str:
    return f"{100 * read_json(out / 'metrics.json')['mean_class_accuracy']:.1f}"


def _turned_scenes() -> Path:
    random = np.random.default_rng(0)
    folder = fresh("auto/turned-images")
    for file in SCENES.files:
        form = FORMS["all"][random.integers(8)]
        data = io.BytesIO()
        Image.fromarray(form.of_grid(np.asarray(Image.open(file)))).save(data, "JPEG", quality=98)
        write_files(folder, file.parent.name, [(file.name, data.getvalue())])
    return folder


class Choice(NamedTuple):
    recipe: str
    seconds: float


def _choose(command: str, *settings: str, images: Path, out: Path, check: bool = True) -> Choice:
    """Give a command with `--config auto`, and read what its log says of the choice."""
    words = command_line(command, *settings, images=images, out=out, config="auto")
    log = subprocess.run(words, capture_output=True, text=True, check=check).stderr
    print(log, flush=True)
    (recipe,) = re.findall(r"recipe: (.*), the best", log)
    (took,) = re.findall(r"choose: done in (.*) s", log)
    return Choice(recipe, float(took))


def _row(contest: Contest) -> Row:
    """A preset that `auto` has chosen as it is finds its work done, in the same folder."""
    usual = fresh("auto/default")
    usual_seconds = seconds(partial(contest.accuracy, "default", usual))
    out = fresh("auto/chosen")
    choice = _choose("run", *contest.settings(), images=contest.images, out=out)
    chosen = _accuracy_in(out)
    best = ""
    if contest.best_preset:
        best = f"{contest.accuracy(contest.best_preset, out)}, `{contest.best_preset}`"
    cost = f"{choice.seconds / usual_seconds:.1f}"
    return contest.title, choice.recipe, chosen, _accuracy_in(usual), best, cost


def choosing() -> None:
    contests = [
        Contest(TILES.title, TILES.folder, TILES.train_per_class, "surfaces"),
        Contest(SCENES.title, SCENES.folder, SCENES.train_per_class, "accurate"),
        Contest(OBJECTS.title, OBJECTS.folder, OBJECTS.train_per_class, "accurate"),
        Contest("Scene-15, turned", _turned_scenes(), SCENES.train_per_class, None),
    ]
    header = (
        "Data",
        "It chose",
        "`auto`",
        "`default`",
        "The best preset",
        "Choosing over `default`",
    )
    publish("benchmarks.md", "auto", header, [_row(each) for each in contests])


def large() -> None:
    images = fresh("auto/many")
    named = ((f"{file.parent.name}/{n}.jpg", data) for file, n, data in SCENES.repeated(_MANY))
    write_shards(images, "all", named)
    usual_seconds = seconds(partial(train, SCENES, "default", fresh("auto/default")))
    out = fresh("auto/chosen")
    spark_bovw("ingest", "split.test_fraction=0", images=images, out=out, config="auto")
    # It stops after the choice if the disk has no room for the chosen recipe's encodings.
    choice = _choose("extract", "split.test_fraction=0", images=images, out=out, check=False)
    fresh("auto")
    header = ("Training images", "Choosing over a `default` run on Scene-15's 1,500")
    row = (f"{_MANY:,}", f"{choice.seconds / usual_seconds:.1f}")
    publish("benchmarks.md", "auto large", header, [row])


def mirror() -> None:
    settings = ("image.symmetry=mirror", f"split.repeats={SPLITS}")
    metrics = train(SCENES, "accurate", fresh("auto/mirror"), *settings)
    figure = percent([each["mean_class_accuracy"] for each in metrics["repeats"]])
    row = ("`accurate`, with `image.symmetry=mirror`", figure)
    publish("benchmarks.md", "mirror", ("Recipe", SCENES.title), [row], timed=False)


if __name__ == "__main__":
    run_parts(choosing, large, mirror)
