"""The commands of daily operation: predict, decide, publish, forget and check."""

from typing import Annotated

import typer

from spark_bovw.cli import options, tables
from spark_bovw.cli.options import Place, flag, option, prepare, uri
from spark_bovw.common.console import counted
from spark_bovw.errors import InputError, SetupError


def predict(
    model: options.ModelUri,
    out: options.Out,
    images: Annotated[Place | None, options.IMAGES] = None,
    index: options.IndexUri = None,
    only: options.Only = None,
    drop_missing: options.DropMissing = False,
    config: options.Config = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Label images with a saved model. Run it again to label what is new."""
    from spark_bovw.predict.job import predict_images, predict_index
    from spark_bovw.train.models import load_model

    if (source := images or index) is None or (images and index):
        raise InputError("predict takes either --images or --index")
    settings, engine = prepare(config, set_, master, scoring=True)
    job = predict_images if images else predict_index
    summary = job(
        load_model(model), source, out, settings, engine, only or (), drop_missing=drop_missing
    )
    rows = [*tables.count_rows(summary, "scored", "dropped"), ("model", summary["model_id"])]
    rows += [("decisions", counted(summary["decisions"]))] * bool(summary["decisions"])
    files = [("predictions", str(out / "predictions")), ("counts", str(out / "summary.json"))]
    tables.show([*tables.image_rows(summary), *rows, *files])


def decide(
    model: options.ModelUri,
    out: Annotated[Place, uri("The folder for the new model.")],
    set_: options.Assignments = None,
) -> None:
    """Change which predictions a model sends to a person, without training it again."""
    from spark_bovw.common.alarms import warn_of_shortfalls
    from spark_bovw.config.loading import load_rule, parse_assignments
    from spark_bovw.train import models
    from spark_bovw.train.training_set import load_to_test

    stored = load_to_test(model)
    rule = load_rule(parse_assignments(set_ or ()), finds_flaws=stored.finds_flaws)
    predictor = stored.under(rule)
    models.claim_alone(out)
    models.save_model(predictor, out)
    assert predictor.rule
    warn_of_shortfalls(predictor.rule.shortfalls)
    stated = [(key, str(value)) for key, value in rule.plain().items() if value is not None]
    tables.show([*stated, ("model", predictor.model_id), ("at", str(out))])


def publish(
    to: Annotated[Place, uri("A folder of published models, which predict can take as --model.")],
    model: Annotated[Place | None, options.MODEL] = None,
    rollback: Annotated[bool, flag("--rollback", "Make the previous model current again.")] = False,
    holdout: Annotated[
        Place | None, uri("Labelled images on which to check the model first.")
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
    from spark_bovw.predict.publish import (
        Gate,
        parse_floors,
        require_good_enough,
        require_rule_kept,
    )
    from spark_bovw.storage.ownership import claim
    from spark_bovw.train import models
    from spark_bovw.train.training_set import load_to_test

    if rollback == (model is not None):
        raise InputError("publish takes either --model or --rollback")
    if (floor or max_drop or class_floor or holdout) and not (holdout and model):
        raise InputError("checking a model before it is published needs both --holdout and --model")
    prepared = prepare(config, set_, master, scoring=True)
    if model is None:
        current = models.roll_back(to)
    else:
        folder = models.find_model(model)
        claim(to, "published", holdout)
        candidate = load_to_test(folder)
        is_compared = bool(holdout) or not weaker_rule
        in_service = models.load_model(to) if is_compared and models.published_history(to) else None
        if in_service and not weaker_rule:
            require_rule_kept(candidate, in_service)
        if holdout:
            gate = Gate(floor, max_drop, parse_floors(class_floor or ()))
            require_good_enough(candidate, in_service, holdout, gate, *prepared)
        current = models.publish(folder, to)
    tables.show([("published", current), ("at", str(to))])


def forget(
    images: Annotated[Place, uri("A CSV file whose column path names the images.")],
    from_: Annotated[
        list[Place],
        option("An index, a run or any other output; may be repeated.", "URI", "--from"),
    ],
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Erase some images from indexes, runs and other outputs. Their own files are not deleted."""
    from spark_bovw.forget.job import forget as erase

    counts = erase(images, from_, *prepare(None, set_, master, scoring=True))
    tables.show(
        [("images erased", f"{counts['images']:,}"), ("from outputs", f"{counts['outputs']:,}")]
    )


def check(
    images: Annotated[Place | None, options.IMAGES] = None,
    out: Annotated[Place | None, options.OUT] = None,
    master: options.Master = None,
) -> None:
    """Report each worker's Python, packages and CPU, and whether it can reach the data."""
    from spark_bovw.engine.check import mismatches, survey

    _, engine = prepare(None, None, master)
    findings = survey(engine, images, out)
    for where, found in findings.items():
        typer.echo(where if where == "driver" else f"\nexecutor {where}")
        tables.show([(f"  {item}", value) for item, value in found.items() if item != "where"])
    if problems := mismatches(findings):
        raise SetupError("\n".join(["the check failed", *problems]))
