"""A finished run's folder, as the report and later runs read it.

`run.json` is written last. It holds the resolved settings and the label tables, and names each
stage's folder. While the next run replaces the folder's results, it is set aside as
`stages/earlier.json`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from spark_bovw.archive.label_tables.spreadsheet import paths_from
from spark_bovw.common.types import Json, Result
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Checkpoint
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.errors import DamagedFileError, InputError, StorageError
from spark_bovw.index.folder import IN_RUN, IndexFolder, Snapshot, hashes_array
from spark_bovw.learning.metrics import accuracies
from spark_bovw.storage.location import FORMAT, Location, read_versioned
from spark_bovw.train.label_history import LabelTable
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
    label_tables: Sequence[LabelTable] = ()
    groups: Location | None = None
    """The table of `duplicates` that `--groups` named."""

    @classmethod
    def read(cls, out: Location, name: str = RUN) -> "Run":
        if not (out / name).stat():
            raise InputError(f"{out} holds no finished run; spark-bovw run or evaluate leaves one")
        values = read_versioned(out / name)
        settings = Settings.model_validate(values["settings"])
        base = Location.parse(values["base"])
        if "labels" not in values:
            values |= _inputs_among_options(values["stages"]["ingest"].get("options", []))

        def place(path: str | None) -> Location | None:
            return out / path if path else None

        tables = [
            LabelTable(place(each["source"]), place(each["copy"])) for each in values["labels"]
        ]
        groups = place(values["groups"])
        return cls(out, values["images"], base, settings, values["stages"], tables, groups)

    @classmethod
    def last_in(cls, out: Location) -> "Run | None":
        """Return the last run that finished in `out`, even if a later one was then stopped."""
        for name in (RUN, SET_ASIDE):
            if (out / name).stat():
                return cls.read(out, name)
        return None

    def plain(self) -> Json:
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
            "stages": self.manifests,
        }

    @property
    def labels(self) -> list[Location]:
        """Its label tables, as `--labels` would take them: later ones win."""
        return [table.location for table in self.label_tables]

    @property
    def folders_are_classes(self) -> bool | None:
        """Whether it took the archive's folders for classes; None if that was never in doubt."""
        ingested = self.manifests["ingest"]
        if "folders_are_classes" in ingested:
            answer: bool | None = ingested["folders_are_classes"]
            return answer
        # An earlier release did not say. With no label table, it had only the archive's labels.
        return None if ingested.get("label_changes") else True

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


def _inputs_among_options(options: Sequence[str]) -> Json:
    """Earlier releases stored `--labels` and `--groups` only as words of a command line."""
    pairs = list(pairwise(options))
    labels = [{"source": value, "copy": None} for flag, value in pairs if flag == "--labels"]
    return {"labels": labels, "groups": dict(pairs).get("--groups")}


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
        folders = (self.run.stage_folder(name) for name in names if name in self.run.manifests)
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
    index, run = folder.read(), Earlier.elsewhere(location)
    if index:
        # A later run may have described the images with other settings, and then stopped.
        if run and all(index.encodes(run.run.settings, name) for name in index.settings.channels):
            return replace(index, settings=run.run.settings)
        return index
    if run is None:
        raise InputError(f"{location} holds no index; spark-bovw index or run writes one")
    codebooks = load_codebooks(run.model)
    seen = dict.fromkeys(codebooks.dictionaries, hashes_array([]))
    return Snapshot(folder, folder.ledger(), run.run.settings, codebooks, seen)


def open_finished(location: Location) -> Snapshot:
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


def whole_index(index: Snapshot) -> Snapshot:
    """Return the whole archive's index if `index` covers only a run's labelled images."""
    whole = index.ledger.facts.get("stands_for")
    return (whole and IndexFolder(index.folder.root / whole).read()) or index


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
