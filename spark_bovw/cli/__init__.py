"""The command line. Exit status: 0 done, 2 the user's settings or input, 1 anything else.

Commands import what they need when they run, so that help and usage errors come at once.
"""

import atexit
import gc
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from spark_bovw.cli import exploring, serving, training, viewing
from spark_bovw.common.console import log, show_messages
from spark_bovw.errors import InputError, SetupError, StorageError

app = typer.Typer(
    help="Classify images with bags of visual words, on Apache Spark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(training.demo)
app.command("run")(training.run)
for _command in (viewing.inspect, training.index, serving.predict):
    app.command()(_command)
for _service in (serving.decide, serving.publish, serving.check):
    app.command()(_service)
for _query in (exploring.similar, exploring.duplicates, exploring.topics, exploring.review):
    app.command(rich_help_panel="Asking an index")(_query)
for _view in (viewing.report, viewing.explain, viewing.export):
    app.command(rich_help_panel="Looking at results")(_view)
for _name, _stage in training.STAGE_COMMANDS.items():
    app.command(_name, rich_help_panel="Single stages of run")(_stage)


@app.callback(invoke_without_command=True)
def _version(
    wanted: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if wanted:
        typer.echo(f"spark-bovw {version('spark-bovw')}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    show_messages()
    atexit.register(gc.freeze)  # Else Python would walk all of numba's objects as it exits.
    try:
        app(arguments, prog_name="spark-bovw")
    except (InputError, PermissionError) as error:
        log.error("%s", error)
        raise SystemExit(2) from None
    except (SetupError, StorageError) as error:
        log.error("%s", error)
        raise SystemExit(1) from None
    except SystemExit as exit_:
        if exit_.code:  # Some hosts of a Spark job take any SystemExit for a failure.
            raise
