"""What an index saves with `accurate` on Scene-15: after new labels, and with a new channel."""

from functools import partial

from benchmarks.support.commands import fresh, read_json, spark_bovw
from benchmarks.support.data import SCENES
from benchmarks.support.tables import Row, publish
from benchmarks.support.timing import seconds

_CORRECTED = 30
_CHANNEL = 'channels.added={descriptor="sift8", words=100}'


def main() -> None:
    folder = fresh("reuse")
    files = SCENES.files
    folder.mkdir(parents=True)
    wrong = zip(files[:: len(files) // _CORRECTED], files[::-1][:_CORRECTED], strict=False)
    lines = (f"{file},{other.parent.name}\n" for file, other in wrong)
    labels = folder / "labels.csv"
    labels.write_text("".join(["path,label\n", *lines]), "utf-8")
    split = f"split.train_per_class={SCENES.train_per_class}"
    run = partial(spark_bovw, "run", split, images=SCENES.folder)
    first = folder / "first"
    second = folder / "second"
    trials = {
        "The first `run`": (first, partial(run, config="accurate")),
        f"`run --index`, {_CORRECTED} labels changed": (
            second,
            partial(run, index=first, labels=labels),
        ),
        "The first again, with one more channel": (
            first,
            partial(run, _CHANNEL, config="accurate"),
        ),
    }
    rows = list[Row]()
    times = list[float]()
    for title, (out, command) in trials.items():
        times.append(seconds(partial(command, out=out)))
        encode = read_json(out / "run.json")["stages"]["encode"]
        counts = f"{read_json(out / 'metrics.json')['described']:,}", len(encode["channels"])
        rows.append((title, f"{times[-1]:.0f}", f"{times[0] / times[-1]:.1f}", *counts))
    fresh("reuse")
    header = ("", "Seconds", "Times as fast", "Images described", "Channels described")
    publish("benchmarks.md", "reuse", header, rows)


if __name__ == "__main__":
    main()
