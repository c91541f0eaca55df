"""A finished run's folder, as the report and later runs read it.

`run.json` is written last. It holds the resolved settings and names each stage's folder. While the
next run in that folder is under way, it is set aside as `stages/earlier.json`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from spark_bovw.common.types import Json, Result
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Checkpoint
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.errors import DamagedFileError, InputError, StorageError
from spark_bovw.index.folder import IN_RUN, Index, IndexFolder, hashes_array
from spark_bovw.learning.metrics import accuracies
from spark_bovw.storage.location import FORMAT, Location, read_versioned
from spark_bovw.train.models import load_codebooks

RUN, METRICS, REPORT, MODEL = "run.json", "metrics.json", "report.html", "model"
INVENTORY, TEST_PREDICTIONS = "inventory.parquet", "test_predictions.parquet"
KERNEL_SAMPLE = "kernel_sample.npz"
SUSPECTS, SUSPECT_COLUMNS = "suspect_labels.csv", ("path", "label", "suggested")
SET_ASIDE = "stages/earlier.json"


@dataclass(frozen=True)
class Run:
    out: Location
    images: str
    base: Location
    """The folder that the inventory's paths are relative to."""
    settings: Settings
    manifests: dict[str, Json]

    @classmethod
    def read(cls, out: Location, name: str = RUN) -> "Run":
        if not (out / name).stat():
            raise InputError(f"{out} holds no finished run; spark-bovw run or evaluate leaves one")
        values = read_versioned(out / name)
        settings = Settings.model_validate(values["settings"])
        base = Location.parse(values["base"])
        return cls(out, values["images"], base, settings, values["stages"])

    def plain(self) -> Json:
        values = {"images": self.images, "base": str(self.base), "settings": self.settings.plain()}
        return {"format": FORMAT, **values, "stages": self.manifests}

    @cached_property
    def metrics(self) -> Json:
        metrics = read_versioned(self.out / METRICS)
        if metrics["format"] > 1:
            return metrics
        repeats = len(metrics["repeats"])  # Format 1 stored no intervals.
        return (
            accuracies([np.divide(metrics["confusion_matrix"], repeats) for _ in range(repeats)])
            | metrics
        )

    def stage_folder(self, stage: str) -> Location:
        return Checkpoint(self.out / "stages", stage, self.manifests[stage]["fingerprint"]).location


@dataclass(frozen=True)
class Earlier:
    """An earlier run, whose splits and kernel values a new run may reuse."""

    run: Run
    inventory: Location
    model: Location

    @classmethod
    def in_place(cls, out: Location) -> "Earlier | None":
        """Return the last run that finished in `out`, the folder that the new run writes."""
        for name in (RUN, SET_ASIDE):
            if (out / name).stat():
                run = Run.read(out, name)
                inventory = run.stage_folder("ingest") / INVENTORY
                model = model_folder(run.stage_folder("train"), 0)
                return cls(run, inventory, model) if inventory.stat() and model.stat() else None
        return None

    @classmethod
    def elsewhere(cls, out: Location) -> "Earlier | None":
        return cls(Run.read(out), out / INVENTORY, out / MODEL) if (out / RUN).stat() else None

    def stages(self, *names: str) -> list[Location]:
        """Return the folders of the named stages that still exist."""
        folders = (self.run.stage_folder(name) for name in names if name in self.run.manifests)
        return [folder for folder in folders if folder.stat()]


def model_folder(train_stage: Location, repeat: int) -> Location:
    return train_stage / f"repeat-{repeat}"


def set_aside(out: Location) -> None:
    with suppress(FileNotFoundError):
        (out / RUN).copy_to(out / SET_ASIDE)
        (out / RUN).delete()


def open_index(location: Location) -> Index:
    """Open an index or a run. A run of format 1, or without its stages, has only dictionaries."""
    if index := IndexFolder(location).read():
        return index
    folder = IndexFolder(location / IN_RUN)
    index, run = folder.read(), Earlier.elsewhere(location)
    if index:
        settings = run.run.settings if run else index.settings
        return replace(index, settings=settings)
    if run is None:
        raise InputError(f"{location} holds no index; spark-bovw index or run writes one")
    codebooks = load_codebooks(run.model)
    seen = dict.fromkeys(codebooks.dictionaries, hashes_array([]))
    return Index(folder, folder.ledger(), run.run.settings, codebooks, seen)


def open_finished(location: Location) -> Index:
    """Open `--index` for a query. A run gives the whole archive's index, if it refers to one."""
    index = open_index(location)
    index.settings.refuse_flaws("--index")
    if (whole := index.ledger.facts.get("stands_for")) and not (
        index.folder.root / whole / "_index"
    ).stat():
        raise InputError(f"{location} needs the index at {whole}; give its new place as --index")
    index = whole_index(index)
    if not index.is_described:
        raise InputError(
            f"{location} is unfinished or has no encodings; run the command that wrote it again"
        )
    if not index.ledger.accepted:
        raise InputError(f"{location} holds no images; spark-bovw index adds some")
    return index


def whole_index(index: Index) -> Index:
    """Return the whole archive's index if `index` covers only a run's labelled images."""
    whole = index.ledger.facts.get("stands_for")
    return (whole and IndexFolder(index.folder.root / whole).read()) or index


def asking(location: Location, question: Callable[[Index], Result]) -> Result:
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
