"""The commands that train on a page's labels. None replaces a model with one that knows less."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from spark_bovw.errors import InputError, StorageError
from spark_bovw.index.folder import Snapshot
from spark_bovw.report.steps import Step, command
from spark_bovw.storage.location import Location
from spark_bovw.train.runs import RUN, FinishedRun

_MOST_NEIGHBOURS = 200  # entries of a folder among which a model's run is looked for


def run_in(folder: Location) -> FinishedRun | None:
    return FinishedRun.read(folder) if (folder / RUN).stat() else None


def run_of_model(model: Location, model_id: str, near: Sequence[Location]) -> FinishedRun | None:
    """Return the run that holds a model, or a run nearby from which it was copied or published."""
    folder = model.parent if model.name == "model.json" else model
    own = run_in(folder.parent if folder.name == "model" else folder)
    return own or run_that_trained(model_id, [folder, *near])


def run_that_trained(model_id: str | None, near: Sequence[Location]) -> FinishedRun | None:
    """Look beside each of some places for the run whose model has this id."""
    for parent in dict.fromkeys(place.parent for place in near):
        for run in _runs_below(parent):
            if run.metrics.model_id == model_id:
                return run
    return None


def _runs_below(parent: Location) -> Iterator[FinishedRun]:
    """Yield the finished runs. The user named none of them, so one that fails is passed over."""
    try:
        children = list(islice(parent.scan(), _MOST_NEIGHBOURS))
    except (OSError, InputError, StorageError):
        return
    for name in sorted(child.name for child in children if child.is_folder):
        try:
            run = run_in(parent / name)
            if run and run.metrics:
                yield run
        except (OSError, ValueError, KeyError, InputError, StorageError):
            continue


def training_steps(
    run: FinishedRun | None,
    index: Snapshot | None,
    labels: Sequence[Location],
    folder: Location,
    *,
    has_model: bool,
) -> list[Step]:
    """Return the commands for a page in `folder`, which adds the saved file as `--labels`.

    `run` is the one that the page's model or index belongs to, and `labels` are `review`'s own.
    """
    if run:
        return [_going_on(run, labels)]
    steps = []
    if has_model:
        purpose = (
            "Then add it to the run that trained the model, which has the earlier labels. Put that "
            "run's archive in the place of ITS_IMAGES, and its folder in the place of THE_RUN."
        )
        again = command(
            "run", images="ITS_IMAGES", index="THE_RUN", out="THE_RUN", labels=list(labels)
        )
        steps.append(Step(purpose, again))
    if index:
        steps.append(_from_index(index, labels, folder, has_model=has_model))
    return steps


def _going_on(run: FinishedRun, labels: Sequence[Location]) -> Step:
    purpose = "Then train again. The run keeps its settings and its earlier labels."
    # As its own --index, a run finds all the encodings that it has made or borrowed.
    again = command("run", images=run.images, index=run.out, out=run.out, labels=list(labels))
    return Step(purpose, again)


def _from_index(
    index: Snapshot, labels: Sequence[Location], folder: Location, *, has_model: bool
) -> Step:
    """Go on from the run on this archive that lies beside the page, or else start one there."""
    for number in count(1):
        out = folder / ("run" if number == 1 else f"run-{number}")
        if not out.stat():
            break
        run = FinishedRun.last_in(out)
        if run and run.images == index.ledger.images and not has_model:
            return _going_on(run, labels)
    purpose = "Then train with it."
    if has_model:
        purpose = "If that run is gone, start a new one. It learns nothing from the earlier model."
    first = command(
        "run",
        index=index.folder.root,
        images=index.ledger.images,
        out=out,
        set="split.test_fraction=0",
        labels=list(labels),
    )
    return Step(purpose, first)
