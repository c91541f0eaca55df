"""The command that puts images before a person: review."""

from typing import TYPE_CHECKING, Annotated

from spark_bovw.cli import options, tables
from spark_bovw.cli.exploring import INDEX
from spark_bovw.cli.options import Place, flag, named_file, option, prepare, uri
from spark_bovw.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from spark_bovw.index.folder import Index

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
    from spark_bovw.learning.decisions.rule import OTHER
    from spark_bovw.predict.table import find_predictions
    from spark_bovw.queries.review import doubts, page, picks
    from spark_bovw.queries.select.rows import Question
    from spark_bovw.storage.ownership import write_named
    from spark_bovw.train.models import load_model
    from spark_bovw.train.runs import SUSPECTS, Run, asking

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
    folders, seed, archive = [*filter(None, (index, model))], settings.seed, None
    predictor, given = load_model(folders[-1]) if model else None, named
    if suspects:
        file = named_file(out, _ENDINGS, folders[-1] / SUSPECTS)
        rows, settings = doubts.suspects(folders[-1], count), Run.read(folders[-1]).settings
    elif predictions:
        file = named_file(out, _ENDINGS, table := find_predictions(predictions))
        wanted = [*map(str, decision or ("review", "unknown"))]
        rows, given = doubts.undecided(table, wanted, count, settings.ingest)
        if predictor:
            settings = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
    else:

        def pick(stored: "Index") -> tuple[Place, "pa.Table", "Index"]:
            file = named_file(out, _ENDINGS, *stored.folder.places)
            if where:
                pool = picks.pool_among(stored, Question.of(with_ or (), where), seed, engine)
            else:
                pool = picks.pool_of(stored, seed)
            if named:
                return file, picks.pick_by_names(stored, pool, named, count, seed), stored
            return file, picks.pick(stored, pool, predictor, folders, count, seed), stored

        file, rows, stored = asking(folders[0], pick)
        settings, archive = stored.settings, stored.ledger.images
    if file.name.lower().endswith(".csv"):
        data = page.review_csv(rows, file.parent, are_guesses=bool(named))
    else:
        training = page.training_command(model, index, archive, file.parent)
        known = predictor.classes if predictor else given
        data = page.review_page(rows, known, settings, file.parent, training)
    write_named(file, data, overwrite=overwrite)
    tables.show([("images", f"{len(rows):,}"), ("file", str(file))])
