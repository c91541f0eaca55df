"""The commands that show an archive or results. None needs an engine."""

from typing import Annotated

import typer

from spark_bovw.cli import options, tables
from spark_bovw.cli.options import Place, flag, named_file, option, uri
from spark_bovw.errors import InputError, UnreadableImageError


def inspect(
    images: options.Images,
    labels: options.Labels = None,
    config: options.Config = None,
    set_: options.Assignments = None,
) -> None:
    """Say how an archive will be read: its layout, splits and classes, and what is left out."""
    from spark_bovw.archive import inspection
    from spark_bovw.archive.listing import Archive
    from spark_bovw.archive.options import IngestOptions

    ingest = IngestOptions()
    if config or set_:  # The other settings bring in the compiler, which takes a second.
        from spark_bovw.config.loading import load_settings, parse_assignments

        ingest = load_settings(config, parse_assignments(set_ or ())).ingest
    archive = Archive.at(images)
    label_tables = [*map(archive.label_table, labels or ())]
    reading = inspection.inspect(archive, label_tables, ingest)
    tables.show(list(reading.rows()))
    if not reading.counts:
        raise InputError(f"no file in {archive.location} is named like an image")
    reading.check()
    if not reading.has_labels:
        typer.echo(reading.without_labels())


def report(out: Annotated[Place, uri("A run's folder.")]) -> None:
    """Rebuild a run's report.html."""
    from spark_bovw.storage.ownership import claim
    from spark_bovw.train.report.page import write_report
    from spark_bovw.train.runs import REPORT, Run

    run = Run.read(out)
    claim(run.out, "run")
    try:
        write_report(run)
    except FileNotFoundError as error:
        raise InputError(
            f"{run.out} is incomplete; run spark-bovw run again to complete it ({error})"
        ) from error
    tables.show([("report", str(run.out / REPORT))])


def explain(
    model: options.ModelUri,
    image: Annotated[str, option("A file, or a location from a table of predictions.", "IMAGE")],
    out: Annotated[str, option("The PNG to write.", "FILE")] = "explanation.png",
    label: Annotated[str | None, option("The label to explain, if not the predicted one.")] = None,
    hog: Annotated[bool, flag("--hog", "Also draw the image's HOG cells.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a heat map of the evidence for and against one image's label."""
    from spark_bovw.archive.locating import find_image, read_image
    from spark_bovw.report.explain import explain as draw
    from spark_bovw.storage.ownership import write_named
    from spark_bovw.train.models import load_model

    file = named_file(out, (".png",), find_image(image)[0])
    try:
        explanation = draw(load_model(model), read_image(image), label, hog=hog)
    except UnreadableImageError as error:
        raise InputError(f"{image}: {error}") from error
    write_named(file, explanation.png, overwrite=overwrite)
    tables.show([("label", explanation.summary), ("picture", str(file))])


def export(
    predictions: Annotated[Place, uri("The --out of predict, run or evaluate.")],
    out: Annotated[str, option("The CSV file to write.", "FILE")],
    label: Annotated[
        list[str] | None, option("Keep only this predicted label; may be repeated.")
    ] = None,
    least_confident: Annotated[
        int | None, option("Keep only this many images, the least certain.", min=1)
    ] = None,
    below: Annotated[
        float | None, option("Keep only probabilities under this.", min=0, max=1)
    ] = None,
    overwrite: options.Overwrite = False,
    decision: options.Decisions = None,
) -> None:
    """Write predictions as a CSV file, which you can correct and give to run --labels."""
    from spark_bovw.predict.export import choose_rows, exported
    from spark_bovw.predict.table import find_predictions
    from spark_bovw.storage.ownership import write_named
    from spark_bovw.storage.tables import read_batches

    table = find_predictions(predictions)
    file = named_file(out, (".csv",), table)
    rows, total = choose_rows(
        read_batches(table), label or (), least_confident, below, [*map(str, decision or ())]
    )
    write_named(file, exported(rows, file.parent), overwrite=overwrite)
    tables.show([("rows", f"{len(rows):,} of {total:,}"), ("file", str(file))])
