"""The command line. Exit status: 0 done, 2 the user's settings or input, 130 Ctrl-C, else 1.

A command parses its options, calls the Python interface, and prints. It imports that interface when
it runs, so that help and usage errors come at once.
"""

import atexit
import gc
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from spark_bovw.cli import cleaning, exploring, labelling, serving, training, viewing
from spark_bovw.common import process
from spark_bovw.common.console import log, show_messages
from spark_bovw.common.interrupts import interruptible
from spark_bovw.errors import DriftError, InputError, SetupError, StorageError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would let the last of a repeated option win, and quote a stray URI whole."""
        _, strays, options = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(options).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} takes one value, and was given {count} times")
        if strays and "--help" not in args:
            raise InputError(f"no option takes {' '.join(strays)}; see {ctx.command_path} --help")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with interruptible():
            return super().invoke(ctx)


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List them by the user's job."""
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(each.__name__, each.__doc__) for each in commands])


app = typer.Typer(
    cls=_Commands,
    help="Classify, search, clean and inspect image archives, on this machine or on Apache Spark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # To load rich takes longer than all the rest of --help.
    context_settings={"max_content_width": 100},
)
_JOBS: dict[str, Sequence[Callable[..., None]]] = {
    "Start here": (training.demo, viewing.inspect),
    "Classify, or find flaws": (
        training.run,
        serving.predict,
        viewing.export,
        viewing.explain,
        serving.decide,
        viewing.report,
    ),
    "Search and label": (
        training.index,
        labelling.serve,
        exploring.similar,
        exploring.topics,
        labelling.review,
    ),
    "Clean": (exploring.duplicates, cleaning.audit, cleaning.select, serving.forget),
    "Run in production": (serving.check, serving.publish),
    "Single stages of run": training.STAGE_COMMANDS,
}
for _command in chain(*_JOBS.values()):
    app.command(cls=_Command)(_command)


@app.callback(invoke_without_command=True)
def _version(
    wanted: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"spark-bovw {version('spark-bovw')}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Without `arguments`, this is the whole program, and takes its command line."""
    if arguments is None:
        process.take_over()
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
    except DriftError as error:
        log.error("%s", error)
        raise SystemExit(3) from None
    except SystemExit as exit_:
        if exit_.code:  # Some hosts of a Spark job take any SystemExit for a failure.
            raise
