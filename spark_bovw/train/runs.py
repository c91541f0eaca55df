"""A finished run's folder, as the report and later runs read it.

`run.json` is written last. It holds the resolved settings and the label tables, and names each
stage's folder. While the next run replaces the folder's results, it is set aside as
`stages/earlier.json`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from spark_bovw.archive.label_tables.spreadsheet import paths_from
from spark_bovw.common.types import Json, Result
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Checkpoint
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.errors import DamagedFileError, InputError, StorageError
from spark_bovw.formats.runs import upgraded_run
from spark_bovw.index.folder import IN_RUN, IndexFolder, Snapshot, hashes_array
from spark_bovw.storage.location import FORMAT, Location, read_versioned
from spark_bovw.train.label_history import LabelTable
from spark_bovw.train.metrics import RunMetrics
from spark_bovw.train.models import load_codebooks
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
class Run:
    out: Location
    images: str
    base: Location
    """The folder that the inventory's paths are relative to."""
    settings: Settings
    stages: RunStages
    label_tables: Sequence[LabelTable] = ()
    groups: Location | None = None
    """The table of `duplicates` that `--groups` named."""

    @classmethod
    def read(cls, out: Location, name: str = RUN) -> "Run":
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
            stages=RunStages.from_json(values["stages"]),
            label_tables=[
                LabelTable(place(each["source"]), place(each["copy"])) for each in tables
            ],
            groups=place(values["groups"]),
        )

    @classmethod
    def last_in(cls, out: Location) -> "Run | None":
        """Return the last run that finished in `out`, even if a later one was then stopped."""
        for name in (RUN, SET_ASIDE):
            if (out / name).stat():
                return cls.read(out, name)
        return None

    def to_json(self) -> Json:
        def path(place: Location | None) -> str | None:
            """Relative to the run's folder, so that a whole project can move."""
            return paths_from(self.out)(str(place)) if place else None

        return {
            "format": FORMAT,
            "images": self.images,
            "base": str(self.base),
            "settings": self.settings.plain(),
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

    run: Run
    inventory: Location
    model: Location

    @classmethod
    def in_place(cls, out: Location) -> "Earlier | None":
        """Return the last run that finished in `out`, the folder that the new run writes."""
        run = Run.last_in(out)
        if run is None:
            return None
        inventory = run.stage_folder("ingest") / INVENTORY
        model = model_folder(run.stage_folder("train"), 0)
        return cls(run, inventory, model) if inventory.stat() and model.stat() else None

    @classmethod
    def elsewhere(cls, out: Location) -> "Earlier | None":
        return cls(Run.read(out), out / INVENTORY, out / MODEL) if (out / RUN).stat() else None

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


def open_index(location: Location) -> Snapshot:
    """Open an index or a run. A run of format 1, or without its stages, has only dictionaries."""
    if index := IndexFolder(location).read():
        return index
    folder = IndexFolder(location / IN_RUN)
    index = folder.read()
    run = Earlier.elsewhere(location)
    if index:
        # A later run may have described the images with other settings, and then stopped.
        if run and all(index.encodes(run.run.settings, name) for name in index.settings.channels):
            return replace(index, settings=run.run.settings)
        return index
    if run is None:
        raise InputError(f"{location} holds no index; spark-bovw index or run writes one")
    codebooks = load_codebooks(run.model)
    seen = dict.fromkeys(codebooks.dictionaries, hashes_array([]))
    return Snapshot(
        folder=folder,
        ledger=folder.ledger(),
        settings=run.run.settings,
        codebooks=codebooks,
        seen=seen,
    )


def open_finished(location: Location) -> Snapshot:
    """Open `--index` for a query. A run gives the whole archive's index, if it refers to one."""
    index = open_index(location)
    index.settings.refuse_flaws("--index")
    whole = index.state.stands_for
    if whole and not IndexFolder(index.folder.root / whole).internals.stat():
        raise InputError(f"{location} needs the index at {whole}; give its new place as --index")
    index = whole_index(index)
    if not index.is_described:
        raise InputError(
            f"{location} is unfinished or has no encodings; run the command that wrote it again"
        )
    if not index.ledger.accepted:
        raise InputError(f"{location} holds no images; spark-bovw index adds some")
    return index


def whole_index(index: Snapshot) -> Snapshot:
    """Return the whole archive's index if `index` covers only a run's labelled images."""
    if index.state.stands_for is None:
        return index
    return IndexFolder(index.folder.root / index.state.stands_for).read() or index


def asking(location: Location, question: Callable[[Snapshot], Result]) -> Result:
    """Call `question` on the latest snapshot. Retry if an update removes its files meanwhile."""
    while True:
        index = with_retries(partial(open_finished, location))
        try:
            return question(index)
        except (FileNotFoundError, DamagedFileError, StorageError) as error:
            if not all(each.is_latest() for each in (index.ledger, *index.lent)):
                continue
            if isinstance(error, FileNotFoundError):
                raise DamagedFileError(
                    f"{location} lacks a file; run the command that wrote it again ({error})"
                ) from error
            raise
