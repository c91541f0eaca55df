"""The commands that ask an index: similar, duplicates, topics and review."""

from enum import StrEnum
from typing import Annotated

import typer

from spark_bovw.cli import tables
from spark_bovw.cli.options import (
    MODEL,
    Assignments,
    Decision,
    Decisions,
    Master,
    Out,
    Overwrite,
    named_file,
    prepare,
)
from spark_bovw.common.console import in_bytes, printable
from spark_bovw.errors import InputError, UnreadableImageError

INDEX = typer.Option(metavar="URI", help="An index, or a run's folder.")


class Method(StrEnum):
    KMEANS = "kmeans"
    NMF = "nmf"
    LDA = "lda"


def similar(
    index: Annotated[str, INDEX],
    image: Annotated[
        list[str],
        typer.Option(metavar="URI", help="A file, or a table's location; may be repeated."),
    ],
    top: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 10,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="A .csv or .html file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """List the images that are most like any of some examples."""
    import numpy as np

    from spark_bovw.archive.label_tables.spreadsheet import as_csv
    from spark_bovw.archive.lookup import find_image, read_image
    from spark_bovw.archive.placed import PLACED
    from spark_bovw.common.uris import without_secrets
    from spark_bovw.index.segments import segments_of
    from spark_bovw.queries.similar import Opened, most_similar, nearest_to_any, vectors_of
    from spark_bovw.report.galleries import similar_page
    from spark_bovw.storage.location import Location
    from spark_bovw.storage.named_files import write_named
    from spark_bovw.train.runs import open_finished

    stored, inputs = open_finished(Location.parse(index)), [find_image(each)[0] for each in image]
    file = out and named_file(out, (".csv", ".html"), *inputs, *stored.folder.places)
    examples, queries = {without_secrets(each): read_image(each) for each in image}, []
    for name, data in examples.items():
        try:
            queries.append(vectors_of(stored, [data]))
        except UnreadableImageError as error:
            raise InputError(f"{name}: {error.reason}") from error
    segments = (Opened.of(segment, PLACED.names) for segment in segments_of(stored))
    found = nearest_to_any(most_similar(segments, np.vstack(queries), top), [*examples], top)
    header = ["path", "image_id", "similarity", *["example"] * (len(examples) > 1)]
    rows = [
        (row["location"], row["image_id"], f"{row['similarity']:.4f}", row["example"])[
            : len(header)
        ]
        for row in found.to_pylist()
    ]
    if file and file.name.lower().endswith(".html"):
        write_named(file, similar_page(stored, examples, found), overwrite=overwrite)
    elif file:
        write_named(file, as_csv(header, rows, file.parent), overwrite=overwrite)
    listed = [(row[2], printable(row[1])) for row in rows]
    tables.show([("file", str(file))] if file else listed)


def duplicates(
    index: Annotated[str, INDEX],
    out: Out,
    against: Annotated[
        str | None, typer.Option(metavar="URI", help="Seek the originals in this other index.")
    ] = None,
    set_: Assignments = None,
    master: Master = None,
) -> None:
    """Group related images, and mark the files that are spare. Nothing is deleted."""
    from spark_bovw.queries.duplicates.job import find_duplicates
    from spark_bovw.storage.location import Location

    prepared, folder = prepare(None, set_, master, scoring=True), Location.parse(out)
    other = Location.parse(against) if against else None
    counts = find_duplicates(Location.parse(index), other, folder, *prepared)
    spare = f"{counts['spare']:,}, of {in_bytes(counts['spare_bytes'])}"
    variants = f"{counts['images'] - counts['groups'] - counts['spare']:,}"
    names = {"table": "duplicates", "spreadsheet": "duplicates.csv", "page": "duplicates.html"}
    files = [(title, str(folder / name)) for title, name in names.items() if (folder / name).stat()]
    found = [("spare copies", spare), ("variants, kept", variants)]
    tables.show([*tables.count_rows(counts, "groups"), *found, *files])


def topics(
    index: Annotated[str, INDEX],
    count: Annotated[int, typer.Option(min=2, max=500, help="How many topics.")],
    out: Out,
    method: Annotated[
        Method, typer.Option(help="nmf and lda mix topics in an image.")
    ] = Method.KMEANS,
    set_: Assignments = None,
    master: Master = None,
) -> None:
    """Show what an archive holds, as topics with their most typical images."""
    from spark_bovw.queries.topics import find_topics
    from spark_bovw.storage.location import Location

    (settings, engine), folder = prepare(None, set_, master, scoring=True), Location.parse(out)
    found = find_topics(Location.parse(index), method.value, count, folder, settings.seed, engine)
    sizes = f"{count}, of {min(found['sizes']):,} to {max(found['sizes']):,} images"
    files = [("table", str(folder / "topics")), ("page", str(folder / "topics.html"))]
    tables.show([("topics", sizes), *files])


def review(
    out: Annotated[str, typer.Option(metavar="FILE", help="A .html page, or a .csv manifest.")],
    index: Annotated[str | None, INDEX] = None,
    model: Annotated[str | None, MODEL] = None,
    count: Annotated[int, typer.Option(min=1, max=2000, help="How many images.")] = 100,
    suspects: Annotated[
        bool, typer.Option("--suspects", help="Show the suspect labels of the run in --model.")
    ] = False,
    predictions: Annotated[
        str | None, typer.Option(metavar="URI", help="Show its rows that were not accepted.")
    ] = None,
    decision: Decisions = None,
    overwrite: Overwrite = False,
    set_: Assignments = None,
) -> None:
    """Pick the images most worth labelling, and write a page to label them on."""
    from spark_bovw.config.loading import load_scoring_settings, parse_assignments
    from spark_bovw.predict.table import find_predictions
    from spark_bovw.queries import review as choose
    from spark_bovw.report.review import review_csv, review_page
    from spark_bovw.storage.location import Location
    from spark_bovw.storage.named_files import write_named
    from spark_bovw.train.models import load_model
    from spark_bovw.train.runs import SUSPECTS, Run, open_finished

    if bool(index) + suspects + bool(predictions) != 1 or (suspects and not model):
        raise InputError("review takes one of --index, --predictions, or --suspects with --model")
    if decision and not predictions:
        raise InputError("--decision chooses among --predictions")
    settings, endings = (
        load_scoring_settings(None, parse_assignments(set_ or ())),
        (".csv", ".html"),
    )
    folders = [Location.parse(each) for each in (index, model) if each]
    predictor, given = load_model(folders[-1]) if model else None, list[str]()
    if suspects:
        file = named_file(out, endings, folders[-1] / SUSPECTS)
        rows, settings = choose.suspects(folders[-1], count), Run.read(folders[-1]).settings
    elif predictions:
        file = named_file(out, endings, table := find_predictions(Location.parse(predictions)))
        wanted = [*map(str, decision or (Decision.REVIEW, Decision.UNKNOWN))]
        rows, given = choose.undecided(table, wanted, count, settings.ingest)
        if predictor:
            settings = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
    else:
        stored = open_finished(folders[0])
        file = named_file(out, endings, *stored.folder.places)
        rows = choose.pick(stored, predictor, folders, count, settings.seed)
        settings = stored.settings
    if file.name.lower().endswith(".csv"):
        data = review_csv(rows, file.parent)
    else:
        data = review_page(rows, predictor.classes if predictor else given, settings, file.parent)
    write_named(file, data, overwrite=overwrite)
    tables.show([("images", f"{len(rows):,}"), ("file", str(file))])
