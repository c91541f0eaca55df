"""The commands that show an archive or results. None needs an engine."""

from typing import Annotated

import typer

from spark_bovw.api.choices import ANY_COUNT, ExportUnit
from spark_bovw.cli import options
from spark_bovw.cli.options import count_option, flag, option, settings_of, uri
from spark_bovw.cli.printing import show


def inspect(
    images: options.Images,
    labels: options.Labels = None,
    config: options.Config = None,
    set_: options.Assignments = None,
) -> None:
    """Say how an archive will be read: its layout, splits and classes, and what is left out."""
    import spark_bovw

    found = spark_bovw.inspect(images, labels=labels, config=config, settings=settings_of(set_))
    show(found.overview)
    found.check()
    if found.advice:
        typer.echo(found.advice)


def report(out: Annotated[str, uri("A run's folder.")]) -> None:
    """Rebuild a run's report.html."""
    from spark_bovw import Run

    show([("report", Run.open(out).report())])


def explain(
    model: options.ModelUri,
    image: Annotated[str, option("A file, or a location from a table of predictions.", "IMAGE")],
    out: Annotated[str, option("The PNG to write.", "FILE")] = "explanation.png",
    label: Annotated[str | None, option("The label to explain, if not the predicted one.")] = None,
    hog: Annotated[bool, flag("--hog", "Also draw the image's HOG cells.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a heat map of the evidence for and against one image's label."""
    from spark_bovw import Model
    from spark_bovw.api.arguments import location_of

    explanation = Model.open(model).explain(image, out, label=label, hog=hog, overwrite=overwrite)
    show([("label", explanation.summary), ("picture", str(location_of(out)))])


def export(
    predictions: Annotated[str, uri("The --out of predict, run or evaluate.")],
    out: Annotated[
        str,
        option(
            "The .csv file to write; or for tiles and frames, a .geojson, .tif or .html map.",
            "FILE",
        ),
    ],
    label: Annotated[
        list[str] | None, option("Keep only this predicted label; may be repeated.")
    ] = None,
    least_confident: Annotated[
        int | None, count_option("Keep only this many images, the least certain.", ANY_COUNT)
    ] = None,
    below: Annotated[
        float | None, option("Keep only probabilities under this.", min=0, max=1)
    ] = None,
    overwrite: options.Overwrite = False,
    decision: options.Decisions = None,
    by: Annotated[
        ExportUnit, option("With source, write one row for each scene or video.")
    ] = ExportUnit.IMAGE,
    source: Annotated[
        list[str] | None, option("Keep only this scene or video; may be repeated.", "FILE")
    ] = None,
) -> None:
    """Write predictions as a CSV file to correct and give to run --labels, or as a map."""
    from spark_bovw import Predictions

    result = Predictions.open(predictions).export(
        out,
        label=label,
        least_confident=least_confident,
        below=below,
        decision=decision,
        by=by,
        source=source,
        overwrite=overwrite,
    )
    show(result.overview)
