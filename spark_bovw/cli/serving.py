"""The commands of daily operation: predict, decide, publish, forget and check."""

from collections.abc import Mapping
from typing import Annotated

import typer

from spark_bovw.cli import options
from spark_bovw.cli.options import flag, option, settings_of, uri
from spark_bovw.cli.printing import show
from spark_bovw.errors import CheckFailedError, InputError


def predict(
    model: options.ModelUri,
    out: options.Out,
    images: Annotated[str | None, options.IMAGES] = None,
    index: options.IndexUri = None,
    only: options.Only = None,
    drop_missing: options.DropMissing = False,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Label images with a saved model. Run it again to label what is new."""
    from spark_bovw import Model

    result = Model.open(model).score(
        images,
        out,
        index=index,
        only=only,
        drop_missing=drop_missing,
        config=config,
        settings=settings_of(set_),
        master=master,
    )
    show(result.overview)


def decide(
    model: options.ModelUri,
    out: Annotated[str, uri("The folder for the new model.")],
    set_: options.Assignments = None,
) -> None:
    """Change which predictions a model sends to a person, without training it again."""
    from spark_bovw import Model

    show(Model.open(model).with_rule(out, settings_of(set_)).overview)


def publish(
    to: Annotated[str, uri("A folder of published models, which predict can take as --model.")],
    model: Annotated[str | None, options.MODEL] = None,
    rollback: Annotated[bool, flag("--rollback", "Make the previous model current again.")] = False,
    holdout: Annotated[
        str | None, uri("Labelled images on which to check the model first.")
    ] = None,
    floor: Annotated[
        float, option("Refuse a model with less mean class accuracy on --holdout.", min=0, max=1)
    ] = 0,
    max_drop: Annotated[
        float, option("Refuse one that is more than this below the current model.", min=0, max=1)
    ] = 0,
    class_floor: Annotated[
        list[str] | None,
        option(
            "Refuse one with less recall of this class, or of any; may be repeated.",
            "[CLASS=]SHARE",
        ),
    ] = None,
    weaker_rule: Annotated[
        bool, flag("--weaker-rule", "Allow a decision rule that is weaker than the current one.")
    ] = False,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Make a model the current one at a location, or roll back. Earlier models are kept."""
    from spark_bovw.api.arguments import location_of
    from spark_bovw.api.model import NEEDS_HOLDOUT, Model
    from spark_bovw.predict.publish import parse_floors

    if rollback == (model is not None):
        raise InputError("publish takes either --model or --rollback")
    settings = settings_of(set_)
    if model is None:
        if floor or max_drop or class_floor or holdout:
            raise InputError(NEEDS_HOLDOUT)
        current = Model.rollback(to, config=config, settings=settings, master=master)
    else:
        current = Model.open(model).publish(
            to,
            holdout=holdout,
            floor=floor,
            max_drop=max_drop,
            class_floor=parse_floors(class_floor or ()),
            weaker_rule=weaker_rule,
            config=config,
            settings=settings,
            master=master,
        )
    show([("published", current), ("at", str(location_of(to)))])


def forget(
    images: Annotated[str, uri("A CSV file whose column path names the images.")],
    from_: Annotated[
        list[str],
        option("An index, a run or any other output; may be repeated.", "URI", "--from"),
    ],
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Erase some images from indexes, runs and other outputs. Their own files are not deleted."""
    from spark_bovw import forget_images

    counts = forget_images(images, from_, settings=settings_of(set_), master=master)
    show([("images erased", f"{counts.images:,}"), ("from outputs", f"{counts.outputs:,}")])


def check(
    images: Annotated[str | None, options.IMAGES] = None,
    out: Annotated[str | None, options.OUT] = None,
    master: options.Master = None,
) -> None:
    """Report each worker's Python, packages and CPU, and whether it can reach the data."""
    import spark_bovw

    try:
        _show_findings(spark_bovw.check(images, out, master=master))
    except CheckFailedError as error:
        _show_findings(error.findings)
        raise


def _show_findings(findings: Mapping[str, Mapping[str, str]]) -> None:
    for where, found in findings.items():
        typer.echo(where if where == "driver" else f"\nexecutor {where}")
        show([(f"  {item}", value) for item, value in found.items() if item != "where"])
