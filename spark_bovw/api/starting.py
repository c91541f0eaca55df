"""The first step of a job: its engine, and its checked settings.

The engine is chosen before any file is read, since Spark's properties may hold the credentials of
the store. It starts only when it is given work.
"""

import os

from spark_bovw.api.arguments import Config, Overrides, as_toml_values
from spark_bovw.config.loading import load_scoring_settings
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.engine.choice import choose_engine


def config_name(config: Config, engine: Engine) -> str | None:
    """The preset, or the file's path as the driver sees it."""
    return None if config is None else engine.shipped_file(os.fspath(config))


def start_job(
    overrides: Overrides, master: str | None, config: Config = None
) -> tuple[Settings, Engine]:
    """Start a job on a saved model or an index, which fixes all settings of features."""
    engine = choose_engine(master)
    settings = load_scoring_settings(config_name(config, engine), as_toml_values(overrides))
    engine.stated_tasks = settings.spark.partitions
    return settings, engine
