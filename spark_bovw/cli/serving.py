"""The commands that put a model to work: predict, publish, and the check of a cluster."""

from typing import Annotated

import typer

from spark_bovw.cli import tables
from spark_bovw.cli.options import (
    IMAGES,
    MODEL,
    OUT,
    Assignments,
    Config,
    IndexUri,
    Master,
    ModelUri,
    Out,
    prepare,
)
from spark_bovw.common.console import counted
from spark_bovw.errors import InputError, SetupError


def predict(
    model: ModelUri,
    out: Out,
    images: Annotated[str | None, IMAGES] = None,
    index: IndexUri = None,
    config: Config = None,
    set_: Assignments = None,
    master: Master = None,
) -> None:
    """Label an archive, or an index, with a saved model. A rerun scores only what is new."""
    from spark_bovw.predict.job import predict_images, predict_index
    from spark_bovw.storage.location import Location
    from spark_bovw.train.models import load_model

    if (images is None) == (index is None):
        raise InputError("predict takes either --images or --index")
    settings, engine = prepare(config, set_, master, scoring=True)
    predictor, folder = load_model(Location.parse(model)), Location.parse(out)
    job, source = (predict_images, images) if index is None else (predict_index, index)
    summary = job(predictor, Location.parse(str(source)), folder, settings, engine)
    rows = [*tables.count_rows(summary, "scored", "dropped"), ("model", summary["model_id"])]
    rows += [("decisions", counted(summary["decisions"]))] * bool(summary["decisions"])
    files = [("predictions", str(folder / "predictions")), ("counts", str(folder / "summary.json"))]
    tables.show([*tables.image_rows(summary), *rows, *files])


def decide(
    model: ModelUri,
    out: Annotated[str, typer.Option(metavar="URI", help="The folder for the new model.")],
    set_: Assignments = None,
) -> None:
    """Give a model another rule, as in --set decision.max_miss=0.05. Nothing is trained."""
    from spark_bovw.common.alarms import warn_of_shortfalls
    from spark_bovw.config.loading import load_rule, parse_assignments
    from spark_bovw.storage.location import Location
    from spark_bovw.train import models

    options, folder = load_rule(parse_assignments(set_ or ())), Location.parse(out)
    predictor = models.load_model(Location.parse(model)).under(options)
    models.claim_alone(folder)
    models.save_model(predictor, folder)
    assert predictor.rule
    warn_of_shortfalls(predictor.rule.shortfalls)
    stated = [(key, str(value)) for key, value in options.plain().items() if value is not None]
    tables.show([*stated, ("model", predictor.model_id), ("at", str(folder))])


def publish(
    to: Annotated[str, typer.Option(metavar="URI", help="The published location.")],
    model: Annotated[str | None, MODEL] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Return to the model before.")
    ] = False,
    holdout: Annotated[
        str | None,
        typer.Option(metavar="URI", help="Labelled images on which the model must pass."),
    ] = None,
    floor: Annotated[float, typer.Option(min=0, max=1, help="Its least mean class accuracy.")] = 0,
    max_drop: Annotated[
        float, typer.Option(min=0, max=1, help="How far it may fall under the current model.")
    ] = 0,
    class_floor: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[CLASS=]SHARE",
            help="The least recall of one class, or of every class; may be repeated.",
        ),
    ] = None,
    config: Config = None,
    set_: Assignments = None,
    master: Master = None,
) -> None:
    """Make a model the current one at a location, or roll back. Earlier models are kept."""
    from spark_bovw.predict.publish import Gate, parse_floors, require_good_enough
    from spark_bovw.storage.location import Location
    from spark_bovw.storage.ownership import claim
    from spark_bovw.train import models

    if rollback == (model is not None):
        raise InputError("publish takes either --model or --rollback")
    if (floor or max_drop or class_floor or holdout) and not (holdout and model):
        raise InputError("the gate needs --holdout and --model")
    prepared, target = prepare(config, set_, master, scoring=True), Location.parse(to)
    if model is None:
        current = models.roll_back(target)
    else:
        candidate = models.find_model(Location.parse(model))
        claim(target, "published", Location.parse(holdout) if holdout else None)
        if holdout:
            gate = Gate(floor, max_drop, parse_floors(class_floor or ()))
            require_good_enough(candidate, target, Location.parse(holdout), gate, *prepared)
        current = models.publish(candidate, target)
    tables.show([("published", current), ("at", str(target))])


def check(
    images: Annotated[str | None, IMAGES] = None,
    out: Annotated[str | None, OUT] = None,
    master: Master = None,
) -> None:
    """Report each worker's Python, packages and CPU, and whether it can reach the data."""
    from spark_bovw.engine.check import mismatches, survey
    from spark_bovw.storage.location import Location

    _, engine = prepare(None, None, master)
    findings = survey(engine, *(Location.parse(uri) if uri else None for uri in (images, out)))
    for where, found in findings.items():
        typer.echo(where if where == "driver" else f"\nexecutor {where}")
        tables.show([(f"  {item}", value) for item, value in found.items() if item != "where"])
    if problems := mismatches(findings):
        raise SetupError("\n".join(["the check failed", *problems]))
