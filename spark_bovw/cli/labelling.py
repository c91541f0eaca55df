"""The commands that put images before a person: serve and review."""

from functools import partial
from typing import Annotated

import typer

from spark_bovw.api.choices import TO_REVIEW
from spark_bovw.cli import options
from spark_bovw.cli.options import INDEX, count_option, flag, option, settings_of, uri
from spark_bovw.cli.printing import show
from spark_bovw.errors import InputError, needing


def serve(
    index: Annotated[str, INDEX],
    labels: Annotated[str, uri("The folder in which your labels are saved. It may be new.")],
    port: Annotated[
        int | None, option("The port. Without it, 8765 or any free one.", "N", min=0, max=65535)
    ] = None,
    out: Annotated[
        str | None, uri("The folder for what the page computes. Without it, LABELS-results.")
    ] = None,
    with_: Annotated[
        list[str] | None,
        option("The --out of predict, duplicates, topics or audit, to browse.", "URI", "--with"),
    ] = None,
    model: Annotated[str | None, uri("A model for heat maps, until you train one.")] = None,
) -> None:
    """Search, label and train in one page, in your browser."""
    from spark_bovw import Index

    with needing("serve"):
        from spark_bovw.server.running import serve_page

    opened = partial(Index.open(index).labelling, labels, out=out, with_=with_, model=model)
    serve_page(opened, port, typer.echo)


def review(
    out: Annotated[
        str, option("The file to write: a .html page to label on, or a .csv table.", "FILE")
    ],
    index: Annotated[str | None, INDEX] = None,
    model: Annotated[str | None, options.MODEL] = None,
    count: Annotated[int, count_option("How many images to pick.", TO_REVIEW)] = 100,
    classes: Annotated[
        str | None, option("Suggest labels from these class names. It needs a text index.", "A,B,C")
    ] = None,
    labels: Annotated[
        list[str] | None,
        uri("A label table, or a folder of them, whose images are left out; may be repeated."),
    ] = None,
    with_: options.Joined = None,
    where: options.Where = None,
    suspects: Annotated[
        bool, flag("--suspects", "Show the training labels that the run in --model finds doubtful.")
    ] = False,
    predictions: Annotated[
        str | None, uri("The --out of predict. Show the images that it did not accept.")
    ] = None,
    decision: options.Decisions = None,
    sample: Annotated[
        bool, flag("--sample", "Show a random sample of the latest batch of --predictions.")
    ] = False,
    since: Annotated[
        str | None, option("Draw the sample from all that was scored since this time.", "DATE")
    ] = None,
    overwrite: options.Overwrite = False,
    set_: options.Assignments = None,
) -> None:
    """Pick the images most worth labelling, and write a page to label them on."""
    from spark_bovw import Index, Predictions, Run

    sources = [index is not None, predictions is not None, suspects]
    if sources.count(True) != 1 or (suspects and model is None):
        raise InputError("review takes one of --index, --predictions, or --suspects with --model")
    if decision and predictions is None:
        raise InputError("--decision filters the rows of --predictions, so give that too")
    if (sample or since) and predictions is None:
        raise InputError("--sample draws from the rows of --predictions, so give that too")
    if index is None and (with_ or where):
        raise InputError("--where needs --index, whose images it filters, and --with needs --where")
    if index is None and classes is not None:
        raise InputError("--classes takes two names or more, as in cat,other, with --index")
    if index is not None:
        pick = partial(
            Index.open(index).review, model=model, classes=classes, with_=with_, where=where
        )
    elif predictions is not None:
        pick = partial(
            Predictions.open(predictions).review,
            model=model,
            decision=decision,
            sample=sample,
            since=since,
        )
    else:
        assert model is not None
        pick = partial(Run.open(model).review)
    picked = pick(out, count=count, labels=labels, overwrite=overwrite, settings=settings_of(set_))
    show(picked.overview)
