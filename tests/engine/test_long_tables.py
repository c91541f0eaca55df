"""For long tables, Spark generates code and shuffles into many partitions.

Small limits send a small archive that way, and through every other route for long tables. The
embedded engine gets the same limits, since they cut the chunks, which decide a score's last digits.
"""

from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.support.edits import edited
from spark_bovw.engine.spark.classic import ClassicEngine
from tests.support.commands import TINY, cli, metrics, rows, summary
from tests.support.images import write_folder, write_tar
from tests.support.pictures import drawn_scenes

pytestmark = pytest.mark.slow

SMALL_LIMITS = {
    "spark_bovw.engine.spark.sql._SHORT_ROWS": 4,
    "spark_bovw.engine.spark.sql._ROWS_PER_PARTITION": 30,
    "spark_bovw.engine.files.ONE_FILE_ROWS": 8,
    "spark_bovw.engine.files.PART_ROWS": 16,
    "spark_bovw.engine.files._SAMPLES_PER_RANGE": 4,
    "spark_bovw.engine.components._TASK_EDGES": 4,
    "spark_bovw.archive.listing.PORTION": 8,
    "spark_bovw.ledger.reading.FEW_KEYS": 2,
}
COMMANDS = ("index", "update", "run", "predict", "duplicates")


@dataclass(frozen=True)
class Compared:
    embedded: Path
    spark: Path
    properties: dict
    """For each command, Spark's properties at its end."""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    scenes = drawn_scenes(8)
    names = list(scenes)
    copies = {f"{name}-small.jpg": edited(scenes[name], "resized") for name in names[::9]}
    members = {name: scenes.pop(name) for name in names[1::9]}
    folder = write_folder(
        tmp_path_factory.mktemp("images"), scenes | copies | {"bars/bad.jpg": b""}
    )
    write_tar(folder / "more.tar", members)
    return folder


def run_command(command, images, out, master):
    index = out / "index"
    if command == "index":  # The shard comes with the update.
        shard = (images / "more.tar").rename(out.with_name("away.tar"))
        cli("index", images=images, out=index, config=TINY, master=master)
        shard.rename(images / "more.tar")
    elif command == "update":
        cli("index", images=images, out=index, master=master)
    elif command == "run":
        cli("run", images=images, out=out / "run", config=TINY, master=master)
    elif command == "predict":
        cli("predict", model=out / "run", images=images, out=out / "scored", master=master)
    else:
        cli("duplicates", index=index, out=out / "found", master=master)


@pytest.fixture(scope="module")
def compared(spark, images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    properties = {command: {} for command in COMMANDS}
    set_properties = ClassicEngine._set

    def set_and_record(engine, values):
        properties[command].update(values)
        set_properties(engine, values)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ClassicEngine, "_set", set_and_record)
        for name, value in SMALL_LIMITS.items():
            patch.setattr(name, value)
        for command in COMMANDS:
            run_command(command, images, folder / "embedded", None)
            run_command(command, images, folder / "spark", "local[*]")
    return Compared(folder / "embedded", folder / "spark", properties)


@pytest.mark.parametrize("command", COMMANDS)
def test_spark_took_its_route_for_long_tables(compared, command):
    assert compared.properties[command]["spark.sql.codegen.wholeStage"] == "true"
    assert int(compared.properties[command]["spark.sql.shuffle.partitions"]) > 1


@pytest.mark.parametrize(
    "table",
    [
        "index/images",
        "index/vectors",
        "run/inventory.parquet",
        "run/test_predictions.parquet",
        "scored/predictions",
        "found/duplicates",
    ],
)
def test_tables_equal_those_of_the_embedded_engine(compared, table):
    assert rows(compared.spark / table) == rows(compared.embedded / table) != {}


@pytest.mark.parametrize(
    ("read", "out"), [(summary, "index"), (metrics, "run"), (summary, "scored")]
)
def test_figures_equal_those_of_the_embedded_engine(compared, read, out):
    figures = read(compared.embedded / out)
    assert figures["engine"] == "embedded"
    found = read(compared.spark / out)
    if "batch" in found:
        found["batch"]["scored_at"] = figures["batch"]["scored_at"]
    assert found == figures | {"engine": "spark"}
