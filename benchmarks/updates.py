"""What an update and a question cost on an index, and on one ten times as large."""

import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.scale import RECIPE, crops
from benchmarks.support.commands import command_line, fresh, run_parts, spark_bovw
from benchmarks.support.data import OBJECTS, SCENES, as_jpeg, write_files, write_shards
from benchmarks.support.memory import Usage, watch
from benchmarks.support.tables import Row, publish
from benchmarks.support.timing import interleave, seconds, with_range
from spark_bovw.cli import main as command

_SIZES = (100_000, 1_000_000)
_SIZES_FOR_DUPLICATES = (10_000, 100_000)
_SIZES_FOR_SIMILAR = 10_000, 1_000_000
_ADDED = 1000
_LABELS = 500
_NIGHTS = 3
_TILE = 48
_ONE_COPY_IN = 100
_DAYS = 365
_EACH_DAY = 20
_HEADER = ["", "Smaller, seconds", "Larger, seconds", "Ratio"]

Step = Callable[[Path, int], object]


def _each_night(steps: dict[str, Step], folders: list[Path]) -> dict[str, np.ndarray]:
    """(sizes, nights) seconds. The two sizes take turns."""
    times = {title: np.zeros((len(folders), _NIGHTS)) for title in steps}
    for night in range(_NIGHTS):
        for title, step in steps.items():
            times[title][:, night] = [seconds(partial(step, folder, night)) for folder in folders]
            print(title, times[title][:, night], flush=True)
    return times


def _compared(title: str, times: np.ndarray) -> Row:
    smaller, larger = times
    ratios = larger / smaller
    ratio = with_range(ratios, 2) if len(ratios) > 1 else f"{ratios[0]:.2f}"
    return title, *(f"{np.median(each):.1f}" for each in times), ratio


def _index(folder: Path, night: int | None = None) -> None:
    only = {} if night is None else {"only": f"night-{night}"}
    spark_bovw("index", images=folder / "images", out=folder / "index", config=RECIPE, **only)


def _unlabelled(count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    """Each one's class is only the start of its name."""
    return ((name.replace("/", "-"), data) for name, data in crops(count, seed))


def _train(folder: Path, night: int) -> None:
    options = {"images": folder / "images", "index": folder / "index"}
    labels = folder / f"labels-{night}.csv"
    spark_bovw("run", labels=labels, out=folder / f"run-{night}", **options)


def _predict(folder: Path, _: int) -> None:
    spark_bovw("predict", model=folder / "run--1", index=folder / "index", out=folder / "scored")


def _review(folder: Path, night: int) -> None:
    options = {"index": folder / "index", "model": folder / f"run-{night}"}
    spark_bovw("review", out=folder / "review.html", **options)


def _similar(folder: Path, _: int) -> None:
    spark_bovw("similar", index=folder / "index", image=SCENES.files[0])


def _prepared(count: int) -> tuple[Path, Usage]:
    """Also gives what the index took to build."""
    folder = fresh(f"updates/{count}")
    write_shards(folder / "images/first", "all", _unlabelled(count, 0))
    build = watch(
        command_line("index", images=folder / "images", out=folder / "index", config=RECIPE)
    )
    ids = pq.read_table(folder / "index/images", columns=["image_id"])["image_id"]
    for night in range(-1, _NIGHTS):
        chosen = ids.take(np.random.default_rng(night + 1).choice(count, _LABELS, replace=False))
        lines = (f"{name},{name.split('!')[1].split('-')[0]}\n" for name in chosen.to_pylist())
        (folder / f"labels-{night}.csv").write_text("".join(["path,label\n", *lines]), "utf-8")
    _train(folder, -1)
    _predict(folder, -1)
    for night in range(_NIGHTS):
        write_files(folder / "images", f"night-{night}", _unlabelled(_ADDED, night + 1))
    return folder, build


def nights() -> None:
    (small, least), (large, most) = map(_prepared, _SIZES)
    nightly = f"`index --only`, {_ADDED:,} new images"
    steps: dict[str, Step] = {
        nightly: _index,
        "`predict --index` after that": _predict,
        f"`run --index`, {_LABELS} labels": _train,
        "`review --model`": _review,
    }
    times = _each_night(steps, [small, large])
    times |= _each_night({"`index`, with nothing new": lambda at, _: _index(at)}, [small, large])
    rows = [_compared(title, each) for title, each in times.items()]
    _, on_the_larger = times[nightly]
    share = np.median(on_the_larger) / most.seconds
    builds = np.array([[least.seconds], [most.seconds]])
    rows.append(_compared(f"The first `index`; `--only` takes {share:.1%} of the larger", builds))
    peaks = np.array([[build.peaks["all"] / 1e9] for build in (least, most)])
    rows.append(_compared("Its peak memory, in GB", peaks))
    publish("benchmarks.md", "updates", _HEADER, rows)


def similar() -> None:
    folders = [fresh(f"updates/similar-{count}") for count in _SIZES_FOR_SIMILAR]
    for folder, count in zip(folders, _SIZES_FOR_SIMILAR, strict=True):
        write_shards(folder / "images", "all", _unlabelled(count, 0))
        _index(folder)
    times = interleave(*(partial(_similar, folder, 0) for folder in folders), rounds=9)
    publish("benchmarks.md", "updates, similar", _HEADER, [_compared("`similar`", times)])


def _tiles() -> Iterator[tuple[str, bytes]]:
    """Ninths of both data sets' photos, which share no pixel; and a few smaller copies of them."""
    files = [*SCENES.files, *OBJECTS.files]
    count = 0
    for number in np.random.default_rng(0).permutation(len(files)):
        image = Image.open(files[number]).convert("RGB").resize((3 * _TILE, 3 * _TILE))
        for left, top in _TILE * np.indices((3, 3)).reshape(2, -1).T:
            tile = image.crop((left, top, left + _TILE, top + _TILE))
            count = count + 1
            yield f"{count}.jpg", as_jpeg(tile)
            if count % _ONE_COPY_IN == 0:
                yield f"{count}-copy.jpg", as_jpeg(tile.resize((3 * _TILE // 4,) * 2))


def _duplicates(folder: Path, _: int, out: str = "found") -> None:
    spark_bovw("duplicates", index=folder / "index", out=folder / out)


def duplicates() -> None:
    tiles = _tiles()
    folders = []
    firsts = []
    added = [list(islice(tiles, _ADDED)) for _ in range(_NIGHTS)]
    for count in _SIZES_FOR_DUPLICATES:
        folder = fresh(f"updates/duplicates-{count}")
        folders.append(folder)
        write_shards(folder / "images", "all", islice(tiles, count))
        _index(folder)
        firsts.append([seconds(partial(_duplicates, folder, 0))])
        for night, some in enumerate(added):
            write_files(folder / "images", f"night-{night}", some)
    times = _each_night({"index": _index, "duplicates": _duplicates}, folders)
    _duplicates(folders[0], 0, "fresh")
    nightly, anew = (pq.read_table(folders[0] / out / "duplicates") for out in ("found", "fresh"))
    if nightly != anew:
        raise SystemExit("the nightly duplicates differ from a fresh run's")
    rows = [
        _compared("The first `duplicates`", np.array(firsts)),
        _compared(f"`duplicates` after {_ADDED:,} new images", times["duplicates"]),
    ]
    publish("benchmarks.md", "updates, duplicates", _HEADER, rows)


def _index_day_by_day(images: list[tuple[str, bytes]], archive: Path, index: Path) -> None:
    """The updates run in this process, since each would otherwise spend its time on imports."""
    for day, (start, end) in enumerate(pairwise([0, *range(_ADDED, len(images) + 1, _EACH_DAY)])):
        write_files(archive, f"{day:03}", images[start:end])
        words = f"--images={archive}", f"--out={index}", f"--config={RECIPE}"
        with redirect_stdout(io.StringIO()):
            command(["index", *words, f"--only={day:03}"])


def year() -> None:
    folder = fresh("updates/year")
    images = list(islice(_tiles(), _ADDED + _DAYS * _EACH_DAY))
    archive = folder / "images"
    _index_day_by_day(images, archive, folder / "nightly")
    spark_bovw("index", images=archive, out=folder / "once", config=RECIPE)
    indexes = [folder / "once", folder / "nightly"]
    files = sorted(archive.glob("*/*"))[:: len(images) // _LABELS]
    lines = (f"{file},{'ab'[n % 2]}\n" for n, file in enumerate(files))
    (folder / "labels.csv").write_text("".join(["path,label\n", *lines]), "utf-8")

    def ask(question: str, index: Path, **options: object) -> None:
        out = index.with_name(f"{index.name}-{question}")
        shutil.rmtree(out, ignore_errors=True)
        if question in ("predict", "review"):
            options["model"] = f"{index}-run"
        file = out / "page.html" if question in ("similar", "review") else out
        spark_bovw(question, index=index, out=file, **options)

    questions: dict[str, dict[str, object]] = {
        "run": {"images": archive, "labels": folder / "labels.csv"},
        "predict": {},
        "review": {},
        "similar": {"image": files[0]},
        "topics": {"count": 15},
        "duplicates": {},
    }
    rows: list[Row] = []
    for question, options in questions.items():
        asked = (partial(ask, question, index, **options) for index in indexes)
        rounds = 1 if question == "duplicates" else _NIGHTS
        rows.append(_compared(f"`{question}`", interleave(*asked, rounds=rounds, warm_up=False)))
    counts = [sum(file.is_file() for file in index.rglob("*")) for index in indexes]
    rows.append(("Files in the index", *counts, f"{counts[1] / counts[0]:.2f}"))
    header = ["", "One build, seconds", f"{_DAYS} updates, seconds", "Ratio"]
    publish("benchmarks.md", "updates, year", header, rows)


if __name__ == "__main__":
    run_parts(nights, similar, duplicates, year)
