"""The options that commands share."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spark_bovw.api.choices import CountRange, DecisionName

if TYPE_CHECKING:
    from spark_bovw.api.arguments import Overrides


def option(purpose: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=purpose, **limits)


def count_option(purpose: str, allowed: CountRange) -> Any:
    return option(purpose, min=allowed.least, max=allowed.most)


def flag(name: str, purpose: str) -> Any:
    return option(purpose, None, name)


uri = partial(option, metavar="URI")

IMAGES = uri("The images: a folder, a tar, zip or Parquet file, or a table of paths and labels.")
INDEX = uri("The --out of index or of run.")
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

Images = Annotated[str, IMAGES]
Out = Annotated[str, OUT]
ModelUri = Annotated[str, MODEL]
Config = Annotated[str | None, option(_PRESETS, "PRESET|FILE")]
IndexUri = Annotated[
    str | None, uri("An index, or the --out of run, whose images need not be described again.")
]
Labels = Annotated[
    list[str] | None,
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
    list[DecisionName] | None, option("Keep only the images with this decision; may be repeated.")
]
Groups = Annotated[
    str | None, uri("The --out of duplicates. Related images then all train, or all test.")
]
Joined = Annotated[
    list[str] | None,
    option(
        "The --out of predict, duplicates, topics or audit, whose columns --where may then use; "
        "or a CSV file that lists the images to keep. It may be repeated.",
        "URI",
        "--with",
    ),
]
Where = Annotated[str | None, option("Keep only the images that meet this SQL condition.", "SQL")]
Master = Annotated[str | None, option(_MASTERS, "URL")]


def settings_of(assignments: list[str] | None) -> "Overrides":
    """The settings that `--set` gives."""
    if not assignments:
        return None
    from spark_bovw.config.loading import parse_assignments

    return parse_assignments(assignments)
