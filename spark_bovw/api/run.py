"""A run: the training and evaluation of a model, and the folder that holds them."""

from collections.abc import Mapping
from functools import cached_property

from spark_bovw.api.arguments import (
    Config,
    Overrides,
    Place,
    Places,
    Saved,
    as_toml_values,
    label_tables,
    location_of,
    optional_location,
)
from spark_bovw.api.index import Index, archive_location
from spark_bovw.api.model import Model
from spark_bovw.api.overviews import Overview
from spark_bovw.api.predictions import Predictions
from spark_bovw.api.results import ResultTable, Summary
from spark_bovw.api.starting import config_name
from spark_bovw.engine.choice import choose_engine
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim
from spark_bovw.train import runs
from spark_bovw.train.stored_metrics import read_run_metrics


class Run(Saved):
    """A run's folder. Get one from `Run.train` or `Run.open`."""

    def __init__(
        self,
        location: Location,
        metrics: Summary | None = None,
        seconds: Mapping[str, float | None] | None = None,
    ) -> None:
        super().__init__(location)
        self._metrics = metrics
        self.seconds = seconds or {}
        """The time that `train` spent on each stage, or None for one that was finished already."""

    @classmethod
    def train(
        cls,
        images: Place,
        out: Place,
        config: Config = None,
        settings: Overrides = None,
        labels: Places = (),
        index: Place | None = None,
        *,
        groups: Place | None = None,
        fresh: bool = False,
        stage: str | None = None,
        master: str | None = None,
    ) -> "Run":
        """`spark-bovw run`: train and evaluate a model, going on from any earlier run in `out`.

        With `stage`, only that stage is run. Those before it must be finished.
        """
        from spark_bovw.queries.duplicates.table import finished_duplicates
        from spark_bovw.train.continuation import previous_run, settings_for_run
        from spark_bovw.train.job import RunRequest, run_stages
        from spark_bovw.train.stage_records import STAGES

        if stage is not None and stage not in STAGES:
            raise InputError(f"stage must be one of {', '.join(STAGES)}, not {stage!r}")
        archive = archive_location(images)
        folder = location_of(out)
        lender = optional_location(index)
        engine = choose_engine(master)
        previous = None if fresh else previous_run(folder)
        checked = settings_for_run(
            config_name(config, engine), as_toml_values(settings), folder, lender, previous
        )
        engine.stated_tasks = checked.spark.partitions
        copies = optional_location(groups) or _earlier_groups(previous)
        request = RunRequest(
            archive,
            folder,
            checked,
            labels=label_tables(labels),
            index=lender,
            copies=finished_duplicates(copies) if copies else None,
            previous=previous,
            first=stage or STAGES[0],
            last=stage or STAGES[-1],
        )
        done = run_stages(request, engine)
        seconds = {
            name: manifest.seconds if name in done.ran else None
            for name, manifest in done.manifests.items()
        }
        is_finished = request.last == STAGES[-1]
        return cls(folder, (folder / runs.METRICS).read_json() if is_finished else None, seconds)

    @classmethod
    def demo(cls, out: Place = "demo-output", *, master: str | None = None) -> "Run":
        """Train on a built-in set of handwritten digits."""
        from spark_bovw.train.demo import write_digits

        folder = location_of(out)
        claim(folder, "demo")
        claim(folder, "run")
        write_digits(folder / "digits")
        return cls.train(folder / "digits", folder, "fast", fresh=True, master=master)

    @classmethod
    def open(cls, path: Place) -> "Run":
        """Refer to the `out` of an earlier run. Nothing is read yet."""
        return cls(location_of(path))

    @property
    def metrics(self) -> Summary:
        """The values of `metrics.json`."""
        if self._metrics is None:
            runs.FinishedRun.read(self.location)  # This refuses a folder whose run is unfinished.
            self._metrics = (self.location / runs.METRICS).read_json()
        return self._metrics

    @property
    def overview(self) -> Overview:
        return [
            *read_run_metrics(self.location / runs.METRICS).rows(),
            ("model", str(self.location / runs.MODEL)),
            ("report", str(self.location / runs.REPORT)),
        ]

    @cached_property
    def model(self) -> Model:
        return Model.load(self.location)

    @cached_property
    def index(self) -> Index:
        """The run's images, as an index that can be searched, cleaned and reviewed."""
        return Index(self.location)

    @property
    def predictions(self) -> Predictions:
        """Those for the test images."""
        image = runs.FinishedRun.read(self.location).settings.image
        return Predictions(self.location, self.metrics, self.overview, image)

    def report(self) -> str:
        """Write `report.html` again, and return its path."""
        from spark_bovw.train.report.page import write_report

        stored = runs.FinishedRun.read(self.location)
        claim(self.location, "run")
        try:
            write_report(stored)
        except FileNotFoundError as error:
            raise InputError(
                f"{self.path} is incomplete; run spark-bovw run again to complete it ({error})"
            ) from error
        return str(self.location / runs.REPORT)

    def review(
        self,
        out: Place,
        *,
        count: int = 100,
        labels: Places = (),
        overwrite: bool = False,
        settings: Overrides = None,
    ) -> ResultTable:
        """`spark-bovw review --suspects`: show the training labels that the run finds doubtful."""
        from spark_bovw.api.reviews import start_review, write_review

        review = start_review(out, count, labels, settings)
        return write_review(review, review.of_suspects(self.location), overwrite=overwrite)

    def _repr_html_(self) -> str | None:
        from spark_bovw.api.previews import preview_html

        if not (self.location / runs.RUN).stat():
            return None  # Only some stages have run, and the notebook shows the plain `repr`.
        if not self.metrics["n_test"]:
            return preview_html("Run", self.overview)
        return self.predictions.html("Run")


def _earlier_groups(previous: runs.FinishedRun | None) -> Location | None:
    if previous is None or previous.groups is None:
        return None
    if not previous.groups.stat():
        raise InputError(
            f"the run in {previous.out} used --groups {previous.groups}, which is gone. Give its "
            "new place, or add --fresh to train without the earlier settings and labels"
        )
    return previous.groups
