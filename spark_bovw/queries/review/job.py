"""The job: choose the images from an index, a run's suspects or predictions, and format them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import is_tagged
from spark_bovw.archive.label_tables.folders import tables_at
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.names import SAMPLE
from spark_bovw.archive.options import IngestOptions
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.labels.known import Answered, Labels
from spark_bovw.learning.phrases import unquoted
from spark_bovw.ledger import Ledger, NoState
from spark_bovw.predict.table import LEDGER
from spark_bovw.queries.index_labels import with_given
from spark_bovw.queries.review import doubts, picks
from spark_bovw.queries.review.page import review_csv, review_page, sample_csv
from spark_bovw.queries.review.training import (
    run_in,
    run_of_model,
    run_that_trained,
    training_steps,
)
from spark_bovw.queries.select.rows import ImageFilter
from spark_bovw.report.steps import Step, command
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim_file
from spark_bovw.train.models import load_model
from spark_bovw.train.opening import query_latest
from spark_bovw.train.runs import SUSPECTS, FinishedRun


@dataclass(frozen=True, kw_only=True)
class Picks:
    rows: pa.Table
    classes: Sequence[str]
    settings: Settings
    """Those under which the pictures are read."""
    run: FinishedRun | None
    """The run that the labels are for, if it is known."""
    index: Snapshot | None = None
    has_model: bool = True
    are_guesses: bool = False
    """Whether the suggestions come from the classes' names alone."""
    sampled: Location | None = None
    """The predictions of which the rows are a random sample, if they are one."""


@dataclass(frozen=True)
class RandomSample:
    since: datetime | None
    """None stands for the latest batch."""


@dataclass(frozen=True, kw_only=True)
class Review:
    file: Location
    count: int
    labels: Sequence[Location]
    settings: Settings
    engine: Engine

    def of_suspects(self, folder: Location) -> Picks:
        claim_file(self.file, folder / SUSPECTS)
        classes = load_model(folder).classes
        run = doubts.run_with_suspects(folder)
        answered = self._answered(Location.parse(run.images), run.settings)
        rows = doubts.suspects(folder, self.count, answered)
        return Picks(
            rows=rows, classes=[*classes, *answered.classes], settings=run.settings, run=run
        )

    def of_predictions(
        self, table: Location, wanted: Sequence[str] | RandomSample, model: Location | None
    ) -> Picks:
        """`wanted` names the decisions whose images are shown, or asks for a random sample."""
        claim_file(self.file, table)
        settings = self.settings
        classes = None
        near = [table.parent, self.file]
        if model:
            predictor = load_model(model)
            settings = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
            classes = predictor.classes
            run = run_of_model(model, predictor.model_id, near)
        else:
            run = run_in(table.parent) or run_that_trained(doubts.model_id_in(table), near)
        nearby = Location.parse(run.images) if run else self.file.parent
        answered = self._answered(archive_of_predictions(table) or nearby, settings)
        sampled = None
        if isinstance(wanted, RandomSample):
            sampled = table.parent
            rows, predicted = doubts.sampled(table, wanted.since, self.count, settings)
        else:
            rows, predicted = doubts.undecided(table, wanted, self.count, settings.ingest, answered)
        offered = [*(classes or predicted), *answered.classes]
        return Picks(rows=rows, classes=offered, settings=settings, run=run, sampled=sampled)

    def of_index(
        self,
        location: Location,
        model: Location | None,
        names: Sequence[str],
        image_filter: ImageFilter | None,
    ) -> Picks:
        return query_latest(location, partial(self._of_index, location, model, names, image_filter))

    def _of_index(
        self,
        location: Location,
        model: Location | None,
        names: Sequence[str],
        image_filter: ImageFilter | None,
        index: Snapshot,
    ) -> Picks:
        claim_file(self.file, *index.folder.own_folders)
        seed = self.settings.seed
        predictor = None
        run = None
        if model:
            predictor = load_model(model)
            run = run_of_model(model, predictor.model_id, [location, self.file])
        answered = self._answered(Location.parse(str(index.ledger.images)), index.settings)
        if image_filter or self.labels:
            image_filter = image_filter or ImageFilter.of((), None)
            pool = picks.pool_among(index, image_filter, answered.locations, seed, self.engine)
        else:
            pool = picks.pool_of(index, seed)
        if names:
            rows = picks.pick_by_names(self.engine, index, pool, names, self.count, seed)
        else:
            runs = [location, run.out] if run else [location]
            rows = picks.pick(index, pool, predictor, runs, self.count, seed)
        classes = predictor.classes if predictor else [unquoted(name) for name in names]
        return Picks(
            rows=rows,
            classes=[*classes, *answered.classes],
            settings=index.settings,
            run=run or run_in(location),
            index=index,
            has_model=model is not None,
            are_guesses=bool(names),
        )

    def formatted(self, picked: Picks) -> bytes:
        """Return the CSV file or the page, whichever the file's name asks for."""
        folder = self.file.parent
        is_table = self.file.name.lower().endswith(".csv")
        if is_table and picked.sampled:
            return sample_csv(picked.rows, folder)
        if is_table:
            return review_csv(picked.rows, folder, are_guesses=picked.are_guesses)
        if picked.sampled:
            measure = command("evaluate", predictions=picked.sampled)
            steps = [Step("Then measure the model with it.", measure)]
            return review_page(picked.rows, picked.classes, picked.settings, folder, steps, SAMPLE)
        steps = training_steps(
            picked.run, picked.index, self.labels, folder, has_model=picked.has_model
        )
        return review_page(picked.rows, picked.classes, picked.settings, folder, steps)

    def _answered(self, images: Location, stored: Settings) -> Answered:
        options = with_given(stored.ingest, self.settings.ingest)
        return answered_in(self.labels, images, options, self.engine)


def answered_in(
    labels: Sequence[Location], images: Location, options: IngestOptions, engine: Engine
) -> Answered:
    """Read the tables of `--labels`, which are about the archive `images`."""
    if not labels:
        return Answered(pa.array([], pa.string()), [])
    archive = Archive.at(images)
    tables = [archive.label_table(table) for table in tables_at(labels)]

    def attempt() -> Answered:
        return Labels(engine=engine, archive=archive, options=options, tables=tables).answered()

    answered = engine.run(attempt, None)
    if any(map(is_tagged, answered.classes)):
        raise InputError(f"--labels gives images several tags. {picks.ONE_LABEL}")
    return answered


def archive_of_predictions(table: Location) -> Location | None:
    images = Ledger.open(table.parent / LEDGER, NoState).images
    return Location.parse(images) if images else None
