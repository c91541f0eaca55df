"""A finished run's folder, as the report and later runs read it.

`run.json` is written last. It holds the resolved settings and the label tables, and names each
stage's folder. While the next run replaces the folder's results, it is set aside as
`stages/earlier.json`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from spark_bovw.archive.label_tables.spreadsheet import paths_from
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Checkpoint
from spark_bovw.errors import InputError
from spark_bovw.formats.runs import upgraded_run
from spark_bovw.storage.location import FORMAT, FORMAT_WITH_PARTS, Location, read_versioned
from spark_bovw.train.label_history import LabelTable
from spark_bovw.train.metrics import RunMetrics
from spark_bovw.train.stage_records import RunStages
from spark_bovw.train.stored_metrics import read_run_metrics

RUN = "run.json"
METRICS = "metrics.json"
REPORT = "report.html"
MODEL = "model"
INVENTORY = "inventory.parquet"
TEST_PREDICTIONS = "test_predictions.parquet"
KERNEL_SAMPLE = "kernel_sample.npz"
SUSPECTS = "suspect_labels.csv"
SUSPECT_COLUMNS = ("path", "label", "suggested")
SET_ASIDE = "stages/earlier.json"


@dataclass(frozen=True, kw_only=True)
class FinishedRun:
    out: Location
    images: str
    base: Location
    """The folder that the inventory's paths are relative to."""
    settings: Settings
    asked: Settings | None = None
    """With `auto`: the settings from which `settings` were chosen."""
    stages: RunStages
    label_tables: Sequence[LabelTable] = ()
    groups: Location | None = None
    """The table of `duplicates` that `--groups` named."""

    @classmethod
    def read(cls, out: Location, name: str = RUN) -> "FinishedRun":
        if not (out / name).stat():
            raise InputError(f"{out} holds no finished run; spark-bovw run or evaluate leaves one")
        values = upgraded_run(read_versioned(out / name))

        def place(path: str | None) -> Location | None:
            return out / path if path else None

        tables = values["labels"]
        return cls(
            out=out,
            images=values["images"],
            base=Location.parse(values["base"]),
            settings=Settings.model_validate(values["settings"]),
            asked=Settings.model_validate(values["asked"]) if "asked" in values else None,
            stages=RunStages.from_json(values["stages"]),
            label_tables=[
                LabelTable(place(each["source"]), place(each["copy"])) for each in tables
            ],
            groups=place(values["groups"]),
        )

    @classmethod
    def last_in(cls, out: Location) -> "FinishedRun | None":
        """Return the last run that finished in `out`, even if a later one was then stopped."""
        for name in (RUN, SET_ASIDE):
            if (out / name).stat():
                return cls.read(out, name)
        return None

    def to_json(self) -> Json:
        def path(place: Location | None) -> str | None:
            """Relative to the run's folder, so that a whole project can move."""
            return paths_from(self.out)(str(place)) if place else None

        asked = {"asked": self.asked.plain()} if self.asked else {}
        return {
            "format": FORMAT_WITH_PARTS if self.settings.ingest.cutting else FORMAT,
            "images": self.images,
            "base": str(self.base),
            "settings": self.settings.plain(),
            **asked,
            "labels": [{"source": path(t.source), "copy": path(t.copy)} for t in self.label_tables],
            "groups": path(self.groups),
            "stages": self.stages.to_json(),
        }

    @property
    def labels(self) -> list[Location]:
        """Its label tables, as `--labels` would take them: later ones win."""
        return [table.location for table in self.label_tables]

    @property
    def folders_are_classes(self) -> bool | None:
        """Whether it took the archive's folders for classes; None if that was never in doubt."""
        return self.stages.ingest.folders_are_classes

    @cached_property
    def metrics(self) -> RunMetrics:
        return read_run_metrics(self.out / METRICS)

    def stage_folder(self, stage: str) -> Location:
        fingerprint = self.stages.by_name()[stage].fingerprint
        return Checkpoint(self.out / "stages", stage, fingerprint).location


@dataclass(frozen=True)
class Earlier:
    """An earlier run, whose splits and kernel values a new run may reuse."""

    run: FinishedRun
    inventory: Location
    model: Location

    @classmethod
    def in_place(cls, out: Location) -> "Earlier | None":
        """Return the last run that finished in `out`, the folder that the new run writes."""
        run = FinishedRun.last_in(out)
        if run is None:
            return None
        inventory = run.stage_folder("ingest") / INVENTORY
        model = model_folder(run.stage_folder("train"), 0)
        return cls(run, inventory, model) if inventory.stat() and model.stat() else None

    @classmethod
    def elsewhere(cls, out: Location) -> "Earlier | None":
        return (
            cls(FinishedRun.read(out), out / INVENTORY, out / MODEL) if (out / RUN).stat() else None
        )

    def stages(self, *names: str) -> list[Location]:
        """Return the folders of the named stages that still exist."""
        folders = (self.run.stage_folder(name) for name in names)
        return [folder for folder in folders if folder.stat()]


def model_folder(train_stage: Location, repeat: int) -> Location:
    return train_stage / f"repeat-{repeat}"


def set_aside(out: Location) -> None:
    with suppress(FileNotFoundError):
        (out / RUN).copy_to(out / SET_ASIDE)
        (out / RUN).delete()
