"""A run into an earlier run's folder goes on from that one, which is called `previous`."""

from collections.abc import Mapping
from typing import Any

from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.index.folder import IN_RUN, IndexFolder, Snapshot
from spark_bovw.index.weights import with_stored_weights
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim
from spark_bovw.train.kinds import trainer_for
from spark_bovw.train.opening import open_index
from spark_bovw.train.runs import FinishedRun


def previous_run(out: Location) -> FinishedRun | None:
    claim(out, "run")  # Another program's run.json must be refused as such, and not as damaged.
    return FinishedRun.last_in(out)


def settings_for_run(
    config: str | None,
    overrides: Mapping[str, Any],
    out: Location,
    index: Location | None,
    previous: FinishedRun | None,
) -> Settings:
    """Lay the given settings over those of the previous run, or else of `--index`."""
    lender = open_index(index) if index else None
    inherited = _inherited(previous, lender)
    settings = load_settings(config, overrides, inherited, previous.settings if previous else None)
    if lender:
        settings.refuse_auto("a run with --index")
    if not settings.networks:
        return settings
    return with_stored_weights(settings, [lender, IndexFolder(out / IN_RUN).read()])


def _inherited(previous: FinishedRun | None, lender: Snapshot | None) -> Settings | None:
    if previous is None:
        return lender.settings if lender else None
    if previous.asked and lender is None:
        return previous.asked
    settings = previous.settings
    if lender is None or not trainer_for(settings).borrows_words:
        return settings
    has_every_channel = all(lender.encodes(settings, name) for name in settings.channels)
    return settings if has_every_channel else lender.settings
