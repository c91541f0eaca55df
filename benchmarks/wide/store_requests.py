"""The requests that the driver itself makes to MinIO, at ten times the images.

The jobs run on local Spark, whose tasks never run in the driver's process.
"""

from unittest.mock import patch

from benchmarks.scale import RECIPE, crops
from benchmarks.support.commands import flags, fresh
from benchmarks.support.data import write_shards
from benchmarks.support.minio import BUCKET, minio
from benchmarks.support.tables import change, publish
from spark_bovw import cli
from spark_bovw.storage.http import HttpStore
from spark_bovw.storage.location import Location

_FEW = 1200
_MANY = 12_000


def _count(command: str, **options: object) -> int:
    answer = HttpStore.ask_once
    with patch.object(HttpStore, "ask_once", autospec=True, side_effect=answer) as asked:
        cli.main([command, *flags(master="local[*]", **options)])
    return int(asked.call_count)


def _trial(count: int) -> dict[str, int]:
    def place(name: str) -> str:
        return f"s3://{BUCKET}/{count}/{name}"

    shards = fresh("wide/shards")
    write_shards(shards, "all", crops(count, seed=0))
    for file in shards.iterdir():
        (Location.parse(place("images")) / file.name).write(file.read_bytes())
    images = place("images")
    index = place("index")
    return {
        "index": _count("index", images=images, out=index, config=RECIPE),
        "run": _count("run", images=images, out=place("run"), config=RECIPE),
        "predict": _count("predict", images=images, model=place("run"), out=place("labels")),
        "duplicates": _count("duplicates", index=index, out=place("copies")),
        "audit": _count("audit", index=index, out=place("audit")),
        "topics": _count("topics", index=index, count=15, out=place("topics")),
    }


def requests() -> None:
    with minio(fresh("wide") / "minio"):
        few = _trial(_FEW)
        many = _trial(_MANY)
    rows = ((f"`{command}`", change(few[command], many[command])) for command in few)
    publish("benchmarks.md", "requests", ("", "The driver's requests"), rows, timed=False)
    fresh("wide")
