"""The command that puts images before a person: review."""

from typing import Annotated

from spark_bovw.cli import options, tables
from spark_bovw.cli.exploring import INDEX
from spark_bovw.cli.options import Place, flag, named_file, option, prepare, uri
from spark_bovw.errors import InputError

_ENDINGS = (".csv", ".html")


def review(
    out: Annotated[
        str, option("The file to write: a .html page to label on, or a .csv table.", "FILE")
    ],
    index: Annotated[Place | None, INDEX] = None,
    model: Annotated[Place | None, options.MODEL] = None,
    count: Annotated[int, option("How many images to pick.", min=1, max=2000)] = 100,
    classes: Annotated[
        str | None, option("Suggest labels from these class names. It needs a text index.", "A,B,C")
    ] = None,
    labels: Annotated[
        list[Place] | None,
        uri("A label table, or a folder of them, whose images are left out; may be repeated."),
    ] = None,
    with_: options.Joined = None,
    where: options.Where = None,
    suspects: Annotated[
        bool, flag("--suspects", "Show the training labels that the run in --model finds doubtful.")
    ] = False,
    predictions: Annotated[
        Place | None, uri("The --out of predict. Show the images that it did not accept.")
    ] = None,
    decision: options.Decisions = None,
    overwrite: options.Overwrite = False,
    set_: options.Assignments = None,
) -> None:
    """Pick the images most worth labelling, and write a page to label them on."""
    from spark_bovw.archive.label_tables.folders import tables_at
    from spark_bovw.learning.decisions.rule import OTHER
    from spark_bovw.predict.table import find_predictions
    from spark_bovw.queries.review.job import Review
    from spark_bovw.queries.select.rows import Question
    from spark_bovw.storage.ownership import write_named

    if bool(index) + suspects + bool(predictions) != 1 or (suspects and not model):
        raise InputError("review takes one of --index, --predictions, or --suspects with --model")
    if decision and not predictions:
        raise InputError("--decision filters the rows of --predictions, so give that too")
    if (with_ or where) and not (index and where):
        raise InputError("--where needs --index, whose images it filters, and --with needs --where")
    typed = filter(None, map(str.strip, (classes or "").split(",")))
    named = [*dict.fromkeys(OTHER if name.lower() == OTHER else name for name in typed)]
    if classes is not None and (model or not index or len(named) < 2):
        raise InputError(
            "--classes takes two names or more, as in cat,other, with --index and no --model"
        )
    settings, engine = prepare(None, set_, None, scoring=True)
    file = named_file(out, _ENDINGS, *tables_at(labels or ()))
    job = Review(file=file, count=count, labels=labels or (), settings=settings, engine=engine)
    if index:
        question = Question.of(with_ or (), where) if where else None
        picked = job.of_index(index, model, named, question)
    elif predictions:
        wanted = [*map(str, decision or ("review", "unknown"))]
        picked = job.of_predictions(find_predictions(predictions), wanted, model)
    else:
        assert model
        picked = job.of_suspects(model)
    write_named(file, job.formatted(picked), overwrite=overwrite)
    tables.show([("images", f"{len(picked.rows):,}"), ("file", str(file))])
