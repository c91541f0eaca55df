"""A finished run's folder, as the report reads it.

`run.json` is written last. It holds the resolved settings and names each stage's folder.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spark_bovw.common.storage import Location
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.store.models import FORMAT, read_versioned
from spark_bovw.store.stage_folders import Json

RUN, METRICS, REPORT = "run.json", "metrics.json", "report.html"
TEST_PREDICTIONS, KERNEL_SAMPLE = "test_predictions.parquet", "kernel_sample.npz"


@dataclass(frozen=True)
class Run:
    out: Location
    images: str
    base: Location
    """The folder that the inventory's paths are relative to."""
    settings: Settings
    manifests: dict[str, Json]

    @classmethod
    def read(cls, out: Location) -> "Run":
        if not (out / RUN).stat():
            raise InputError(f"{out} holds no finished run; spark-bovw run or evaluate leaves one")
        values = read_versioned(out / RUN)
        settings = Settings.model_validate(values["settings"])
        base = Location.parse(values["base"])
        return cls(out, values["images"], base, settings, values["stages"])

    def plain(self) -> dict[str, Any]:
        values = {"images": self.images, "base": str(self.base), "settings": self.settings.plain()}
        return {"format": FORMAT, **values, "stages": self.manifests}

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_versioned(self.out / METRICS)
