"""What `audit` finds and costs, and how well a few wanted classes are found among all else."""

import csv
import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from os.path import normpath
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.scale import RECIPE, crops
from benchmarks.support.commands import fresh, quietly, run_parts, spark_bovw
from benchmarks.support.data import OBJECTS, SCENES, TILES, WORK, as_jpeg, write_shards
from benchmarks.support.junk import SPOILERS
from benchmarks.support.tables import Row, percent, publish
from benchmarks.support.timing import duration, interleave, seconds, use_one_core, with_range
from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.cli import main as command
from spark_bovw.common.randomness import content_hash
from spark_bovw.index.pictures import examined
from spark_bovw.vision.decode import decode, is_flat
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.signature import signature

_PAGE = "benchmarks.md"
_OF_EACH_KIND = 40
_MANY = 200_000
_EXAMPLES = 5
_ROUNDS = (43, 42)
_SEEDS = range(10)
_CLEANVISION = """
import sys; from cleanvision import Imagelab
lab = Imagelab(sys.argv[1], verbose=False)
kinds = "blurry dark light low_information odd_aspect_ratio odd_size".split()
lab.find_issues(dict.fromkeys(kinds, {}), verbose=False)
print(*lab.issues.index[lab.issues.filter(like="is_").any(axis=1)], sep="\\n")
"""


def _flags(images: Path, folder: Path) -> dict[str, list[str]]:
    spark_bovw("index", images=images, out=folder / "index")
    spark_bovw("audit", index=folder / "index", out=folder)
    table = pq.read_table(folder / "audit").to_pydict()
    return dict(zip(table["image_id"], table["flags"], strict=True))


def _with_junk(folder: Path) -> None:
    """Some of Caltech-101's photos are spoiled, each kind into a folder of its own."""
    random = np.random.default_rng(0)
    files = OBJECTS.files
    kinds = [*np.repeat([*SPOILERS, "unreadable"], _OF_EACH_KIND), *["untouched"] * len(files)]
    for number, kind in zip(random.permutation(len(files)), kinds, strict=False):
        data = files[number].read_bytes()
        if kind in SPOILERS:
            data = as_jpeg(SPOILERS[kind](Image.open(files[number]).convert("RGB"), random))
        if kind == "unreadable":
            data = data[: len(data) // 2]
        (folder / kind).mkdir(parents=True, exist_ok=True)
        (folder / f"{kind}/{number}.jpg").write_bytes(data)


def junk() -> None:
    """CleanVision stops at a file that is cut short, so it is not given those."""
    folder = fresh("junk")
    images = folder / "images"
    _with_junk(images)
    flags = _flags(images, folder)
    shutil.rmtree(images / "unreadable")
    theirs = set(quietly([sys.executable, "-c", _CLEANVISION, str(images)]).splitlines())

    def row(title: str, *kinds: str) -> Row:
        names = [name for name in flags if name.partition("/")[0] in kinds]
        flagged = np.mean([bool(flags[name]) for name in names])
        with_own_flag = np.mean([name.partition("/")[0] in flags[name] for name in names])
        by_cleanvision = np.mean([str(images / name) in theirs for name in names])
        return (
            title,
            f"{flagged:.1%}",
            "" if kinds == ("untouched",) else f"{with_own_flag:.1%}",
            "" if kinds == ("unreadable",) else f"{by_cleanvision:.1%}",
        )

    rows = [row(f"`{kind}`", kind) for kind in (*SPOILERS, "unreadable")]
    rows += [row("All that can be read", *SPOILERS), row("Untouched photos", "untouched")]
    for data in (TILES, SCENES):
        found = _flags(data.folder, fresh(f"audit-{data.name}"))
        flagged = np.mean([bool(each) for each in found.values()])
        rows.append((f"{data.title}, untouched", f"{flagged:.1%}", "", ""))
    publish(
        _PAGE, "junk", ["Images", "Flagged", "With that flag", "CleanVision"], rows, timed=False
    )


def _without_statistics(data: bytes) -> object:
    """All else that the inventory takes from an image, which the smallest decode gives."""
    small = decode(data, colour=False, needed=lambda _: (32, 32)).image
    return (
        content_hash(data),
        signature(small),
        is_flat(data, small, USUAL_LIMITS.max_pixels, Levels()),
    )


def cost() -> None:
    use_one_core()
    photos = OBJECTS.sample(500)
    folder = fresh("audit-cost")
    now, before = interleave(
        lambda: [examined(USUAL_LIMITS, Levels(), data) for data in photos],
        lambda: [_without_statistics(data) for data in photos],
        rounds=7,
    )
    indexing = seconds(partial(spark_bovw, "index", images=OBJECTS.folder, out=folder / "photos"))
    added = (now - before) / len(photos) * len(OBJECTS.files) / 2  # on two cores
    rows = [
        (
            "The statistics, in `index` on Caltech-101",
            duration(added),
            f"{indexing:.0f} s",
            with_range(100 * added / (indexing - added)),
        )
    ]
    write_shards(folder / "images", "all", crops(_MANY, 0))
    places = {"index": folder / "index", "out": folder / "found"}
    indexing = seconds(
        partial(spark_bovw, "index", images=folder / "images", out=places["index"], config=RECIPE)
    )
    auditing = seconds(partial(spark_bovw, "audit", **places))
    rows.append(
        (
            f"`audit` on {_MANY:,} tiny images",
            f"{auditing:.0f} s",
            f"{indexing:.0f} s",
            f"{100 * auditing / indexing:.1f}",
        )
    )
    fresh("audit-cost")
    publish(_PAGE, "audit-cost", ["Work", "It takes", "`index` takes", "Percent"], rows)


def _run_here(name: str, *settings: str, **options: object) -> None:
    """In this process, since the command would otherwise spend its time on imports."""
    flags = [f"--{option}={value}" for option, value in options.items()]
    with redirect_stdout(io.StringIO()):
        command([name, *flags, *(f"--set={each}" for each in settings)])


def _train(index: Path, folder: Path, known: list[str], truth: dict[str, str]) -> None:
    labels = folder / "labels.csv"
    with labels.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label"), *((path, truth[path]) for path in known)])
    settings = "split.test_fraction=0", "ingest.label_from=no_folder"
    options = {"index": index, "images": OBJECTS.folder, "labels": labels, "out": folder / "run"}
    _run_here("run", *settings, **options)


def _picked(index: Path, folder: Path, count: int) -> list[str]:
    """The images that `review` asks about."""
    out = folder / f"{count}.csv"
    _run_here("review", index=index, model=folder / "run", count=count, out=out)
    with out.open(encoding="utf-8-sig", newline="") as file:
        return [normpath(folder / row["path"]) for row in csv.DictReader(file)]


def _precision_and_recall(index: Path, folder: Path, truth: dict[str, str]) -> tuple[float, float]:
    """Of the images that are accepted as a wanted class, over the whole archive."""
    _run_here("predict", index=index, model=folder / "run", out=folder / "scored")
    rows = pq.read_table(folder / "scored/predictions").to_pylist()
    found = [row for row in rows if row["decision"] == "accept" and row["label"] != "other"]
    right = sum(row["label"] == truth[row["location"]] for row in found)
    in_archive = sum(label != "other" for label in truth.values())
    return right / max(1, len(found)), right / in_archive


def _accepted(seed: int, index: Path) -> Iterator[tuple[float, float]]:
    """Precision and recall: of the examples alone, and after both rounds."""
    random = np.random.default_rng(seed)
    wanted = random.choice(sorted({file.parent.name for file in OBJECTS.files}), 3, replace=False)
    truth = {
        str(file): file.parent.name if file.parent.name in wanted else "other"
        for file in OBJECTS.files
    }
    known = []
    for label in wanted:
        paths = [path for path in truth if truth[path] == label]
        known += random.choice(paths, _EXAMPLES, replace=False).tolist()

    folder = fresh("wanted")
    folder.mkdir(parents=True)
    _train(index, folder, known, truth)
    yield _precision_and_recall(index, folder, truth)
    for count in _ROUNDS:
        known += _picked(index, folder, count)
        _train(index, folder, known, truth)
    yield _precision_and_recall(index, folder, truth)


def wanted() -> None:
    index = WORK / "index-objects"
    spark_bovw("index", images=OBJECTS.folder, out=index, config="network-fast")
    found = np.array([list(_accepted(seed, index)) for seed in _SEEDS])
    titles = "15 examples", "And 85 more, in two rounds"
    rows = [(title, *map(percent, found[:, n].T)) for n, title in enumerate(titles)]
    publish(_PAGE, "wanted", ["Labels", "Precision", "Recall"], rows, timed=False)


if __name__ == "__main__":
    run_parts(junk, cost, wanted)
