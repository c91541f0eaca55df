"""Fitting on images that a Python program holds. They become a temporary archive first."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.temporary import private_folder
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.index.job import learn_codebooks
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.splitting import SplitOptions
from spark_bovw.storage.location import Location
from spark_bovw.train.job import RunRequest, run_stages
from spark_bovw.train.models import load_model

_FILE_ROWS = 256
_FILE_BYTES = 1 << 26
_STAGED = schema_of(image=pa.large_binary(), label=str)

Example = Sequence[bytes | str | None]
"""An image's bytes, and perhaps its label."""


@dataclass(frozen=True)
class Staging:
    folder: Location

    @classmethod
    @contextmanager
    def below(cls, parent: Location | None) -> Iterator["Staging"]:
        """Stage in a new folder under `parent` or a temporary folder, and remove it afterwards."""
        with ExitStack() as held:
            parent = parent or Location.parse(held.enter_context(private_folder()))
            folder = parent / f"spark-bovw-{uuid.uuid4().hex}"
            held.callback(folder.delete)
            yield cls(folder)

    def write(self, examples: Iterable[Example], partition: int = 0) -> int:
        """Write the examples, and return their number. Their order is kept, as triplets need it."""
        count = 0
        for number, batch in enumerate(_batches(examples)):
            columns = list(map(list, zip(*batch, strict=True)))
            table = pa.table(columns, schema=pa.schema([*_STAGED][: len(columns)]))
            (self._images / f"{partition:06}-{number:06}.parquet").write_table(
                table, dense=["image"]
            )
            count += len(batch)
        return count

    def fit_predictor(self, settings: Settings, engine: Engine) -> Predictor:
        """The whole method, trained on every example."""
        request = RunRequest(self._images, self.folder / "out", _for_staged(settings), last="train")
        run_stages(request, engine)
        return load_model(request.out)

    def fit_codebooks(self, settings: Settings, engine: Engine) -> Codebooks:
        return learn_codebooks(self._images, self.folder / "out", _for_staged(settings), engine)

    @property
    def _images(self) -> Location:
        return self.folder / "images"


def _for_staged(settings: Settings) -> Settings:
    """Return the settings without a test split or the options for reading the user's archive."""
    settings.refuse_flaws("an estimator")
    kept = {"max_pixels", "max_bytes", "max_rejected_fraction", "limit", "label_separator"}
    ingest = IngestOptions(**settings.ingest.model_dump(include=kept))
    return settings.model_copy(update={"ingest": ingest, "split": SplitOptions(test_fraction=0)})


def _batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
    batch = []
    size = 0
    for example in examples:
        batch.append(example)
        size += len(example[0] or b"")
        if len(batch) == _FILE_ROWS or size >= _FILE_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
