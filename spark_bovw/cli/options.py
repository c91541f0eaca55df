"""The options that commands share, and what is made from them."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spark_bovw.errors import InputError

if TYPE_CHECKING:
    from spark_bovw.config.settings import Settings
    from spark_bovw.engine import Engine
    from spark_bovw.index.folder import Snapshot
    from spark_bovw.storage.location import Location

    Place = Location
else:
    Place = str  # A command gets a Location for each `uri`, but --help need not import that.


class Decision(StrEnum):
    ACCEPT = "accept"
    REVIEW = "review"
    UNKNOWN = "unknown"


def option(purpose: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=purpose, **limits)


def flag(name: str, purpose: str) -> Any:
    return option(purpose, None, name)


uri = partial(option, metavar="URI")

IMAGES = uri("The images: a folder, a tar, zip or Parquet file, or a table of paths and labels.")
OUT = uri("The folder for the results.")
MODEL = uri("The model: its folder, the --out of run, or the --to of publish.")
_PRESETS = (
    "A TOML file of settings, or a preset: default, fast, accurate, paper, surfaces, network, "
    "network-fast, text, flaws or flaws-plain. Without it, an existing index or run keeps its "
    "own settings, and anything else uses default."
)
_MASTERS = (
    "Where to run: a Spark master, or sc://HOST:PORT for Spark Connect. Without it, a job uses "
    "spark-submit's master, or else this machine's cores and no Spark."
)

Images = Annotated[Place, IMAGES]
Out = Annotated[Place, OUT]
ModelUri = Annotated[Place, MODEL]
Config = Annotated[str | None, option(_PRESETS, "PRESET|FILE")]
IndexUri = Annotated[
    Place | None, uri("An index, or the --out of run, whose images need not be described again.")
]
Labels = Annotated[
    list[Place] | None,
    uri(
        "A table of paths and labels, or a folder of such tables. They override the archive's own "
        "labels; may be repeated."
    ),
]
Only = Annotated[
    list[str] | None,
    option(
        "Look for changes only in this folder or file of the archive; may be repeated.", "PREFIX"
    ),
]
Assignments = Annotated[
    list[str] | None, option("Change one setting; may be repeated.", "KEY=VALUE", "--set")
]
Overwrite = Annotated[
    bool, flag("--overwrite", "Replace --out, even if it was edited or another program wrote it.")
]
DropMissing = Annotated[
    bool,
    flag("--drop-missing", "Accept another archive than last time, and drop the rows it lacks."),
]
Fresh = Annotated[bool, flag("--fresh", "Take no settings or labels from an earlier run in --out.")]
Decisions = Annotated[
    list[Decision] | None, option("Keep only the images with this decision; may be repeated.")
]
Groups = Annotated[
    Place | None, uri("The --out of duplicates. Related images then all train, or all test.")
]
Joined = Annotated[
    list[Place] | None,
    option(
        "The --out of predict, duplicates, topics or audit, whose columns --where may then use; "
        "may be repeated.",
        "URI",
        "--with",
    ),
]
Where = Annotated[str | None, option("Keep only the images that meet this SQL condition.", "SQL")]
Master = Annotated[str | None, option(_MASTERS, "URL")]


def named_file(out: str, endings: tuple[str, ...], *inputs: Place) -> Place:
    """The one file that --out names, if it may be written."""
    from spark_bovw.storage.location import Location
    from spark_bovw.storage.ownership import claim_file

    if not (file := Location.parse(out)).name.lower().endswith(endings):
        raise InputError(f"--out must be the name of a {' or '.join(endings)} file")
    claim_file(file, *inputs)
    return file


def prepare(
    config: str | None,
    assignments: list[str] | None,
    master: str | None,
    *,
    scoring: bool = False,
    index: Callable[[], "Snapshot | None"] = lambda: None,
) -> tuple["Settings", "Engine"]:
    """The checked settings, and the engine, which has not started unless spark-submit did that.

    `index` gives the one whose settings stand in for the default preset.
    """
    from spark_bovw.config.loading import load_scoring_settings, load_settings, parse_assignments
    from spark_bovw.engine.choice import choose_engine
    from spark_bovw.index.weights import with_stored_weights

    engine = choose_engine(master)  # Spark's properties may be what gives access to the settings.
    config = config and engine.shipped_file(config)
    overrides = parse_assignments(assignments or ())
    if scoring:
        settings = load_scoring_settings(config, overrides)
    else:
        found = index()
        settings = load_settings(config, overrides, found.settings if found else None)
        settings = with_stored_weights(settings, [found])
    engine.stated_tasks = settings.spark.partitions
    return settings, engine
