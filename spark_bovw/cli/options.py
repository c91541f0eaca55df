"""The options that commands share, and what is made from them."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from spark_bovw.errors import InputError

if TYPE_CHECKING:
    from spark_bovw.config.settings import Settings
    from spark_bovw.engine.base import Engine
    from spark_bovw.index.folder import Index
    from spark_bovw.storage.location import Location


class Decision(StrEnum):
    ACCEPT = "accept"
    REVIEW = "review"
    UNKNOWN = "unknown"


IMAGES = typer.Option(
    metavar="URI", help="Class folders; tar, zip or Parquet files; or a CSV manifest."
)
OUT = typer.Option(metavar="URI", help="The folder for the results.")
MODEL = typer.Option(metavar="URI", help="A model, a run's folder, or a published location.")

Images = Annotated[str, IMAGES]
Out = Annotated[str, OUT]
ModelUri = Annotated[str, MODEL]
Config = Annotated[
    str | None,
    typer.Option(
        metavar="PRESET|FILE",
        help="paper, default, fast, accurate, surfaces, network, network-fast, or a TOML file. "
        "Unset: an index's own, or default.",
    ),
]
IndexUri = Annotated[
    str | None,
    typer.Option(metavar="URI", help="An index, or a run's folder, to take encodings from."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        help="A CSV of path and label, laid over the archive's labels; may be repeated.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting; may be repeated."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace --out, even if it was edited or is not ours.")
]
Decisions = Annotated[
    list[Decision] | None, typer.Option(help="Only rows with this decision; may be repeated.")
]
Groups = Annotated[
    str | None,
    typer.Option(metavar="URI", help="The --out of duplicates. Its groups straddle no split."),
]
Master = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Spark's master, or sc://HOST:PORT for Spark Connect. "
        "Unset: spark-submit's, or else this machine's cores without Spark.",
    ),
]


def named_file(out: str, endings: tuple[str, ...], *inputs: "Location") -> "Location":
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
