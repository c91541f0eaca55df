"""The options that commands share, and what is made from them."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from spark_bovw.cluster.executors import Cluster
    from spark_bovw.config.settings import Settings

IMAGES = typer.Option(
    metavar="URI", help="Class folders; tar, zip or Parquet files; or a CSV manifest."
)
OUT = typer.Option(metavar="URI", help="The folder for the results.")
MODEL = typer.Option(metavar="URI", help="A model, a run's folder, or a published location.")

Images = Annotated[str, IMAGES]
Out = Annotated[str, OUT]
ModelUri = Annotated[str, MODEL]
Config = Annotated[
    str, typer.Option(metavar="PRESET|FILE", help="paper, default, fast, accurate, or a TOML file.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting; may be repeated."),
]
Master = Annotated[
    str | None, typer.Option(metavar="URL", help="Spark's master. Unset: spark-submit's, or local.")
]


def prepare(
    config: str, assignments: list[str] | None, master: str | None, *, scoring: bool = False
) -> tuple["Settings", "Cluster"]:
    """The checked settings, and a cluster that has not started unless spark-submit did that."""
    from spark_bovw.cluster import session
    from spark_bovw.cluster.executors import Cluster
    from spark_bovw.config.loading import load_scoring_settings, load_settings, parse_assignments

    session.check_master(master)
    if session.is_submitted():  # Its properties may be what gives access to the settings file.
        session.start_context(master)
    load = load_scoring_settings if scoring else load_settings
    settings = load(session.shipped_file(config), parse_assignments(assignments or ()))
    return settings, Cluster(master, settings.spark.partitions)
