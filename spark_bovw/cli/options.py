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
    from spark_bovw.index.folder import Index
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

IMAGES = uri("Class folders; tar, zip or Parquet files; or a CSV manifest.")
OUT = uri("The folder for the results.")
MODEL = uri("A model, a run's folder, or a published location.")
_PRESETS = (
    "default, fast, accurate, paper, surfaces, network, network-fast, text, flaws, flaws-plain, "
    "or a TOML file. "
)
_MASTERS = "Spark's master, or sc://HOST:PORT for Spark Connect. Unset: spark-submit's, or else "

Images = Annotated[Place, IMAGES]
Out = Annotated[Place, OUT]
ModelUri = Annotated[Place, MODEL]
Config = Annotated[
    str | None, option(_PRESETS + "Unset: an index's own, or default.", "PRESET|FILE")
]
IndexUri = Annotated[Place | None, uri("An index, or a run's folder, to take encodings from.")]
Labels = Annotated[
    list[Place] | None,
    uri("A CSV of path and label, laid over the archive's labels; may be repeated."),
]
Only = Annotated[
    list[str] | None,
    option("List only this folder or file, relative to the archive; may be repeated.", "PREFIX"),
]
Assignments = Annotated[
    list[str] | None, option("Change one setting; may be repeated.", "KEY=VALUE", "--set")
]
Overwrite = Annotated[
    bool, flag("--overwrite", "Replace --out, even if it was edited or is not ours.")
]
Decisions = Annotated[
    list[Decision] | None, option("Only rows with this decision; may be repeated.")
]
Groups = Annotated[Place | None, uri("The --out of duplicates. Its groups straddle no split.")]
Joined = Annotated[
    list[Place] | None,
    option(
        "The --out of predict, duplicates, topics or audit, for its columns; may be repeated.",
        "URI",
        "--with",
    ),
]
Where = Annotated[str | None, option("Only the images that meet this SQL condition.", "SQL")]
Master = Annotated[str | None, option(_MASTERS + "this machine's cores without Spark.", "URL")]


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
    index: Callable[[], "Index | None"] = lambda: None,
    own: Callable[[], "Index | None"] = lambda: None,
) -> tuple["Settings", "Engine"]:
    """The checked settings, and the engine, which has not started unless spark-submit did that.

    `index` gives the one whose settings stand in for the default preset, and `own` a run's.
    """
    from spark_bovw.config.loading import load_scoring_settings, load_settings, parse_assignments
    from spark_bovw.engine.choice import choose_engine
    from spark_bovw.networks.preparation import with_weights

    engine = choose_engine(master)  # Spark's properties may be what gives access to the settings.
    config, overrides = (
        config and engine.shipped_file(config),
        parse_assignments(assignments or ()),
    )
    if scoring:
        settings = load_scoring_settings(config, overrides)
    else:
        found = index()
        settings = load_settings(config, overrides, found.settings if found else None)
        if settings.networks:
            stored = [
                v.codebooks.recipe for each in (found, own()) if each for v in each.versions()
            ]
            settings = with_weights(settings, stored)
    engine.stated_tasks = settings.spark.partitions
    return settings, engine
