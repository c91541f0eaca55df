"""Which models hold an image as a support vector. Only training again can take that out."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from spark_bovw.archive.items import ItemReader
from spark_bovw.archive.locating import rows_at
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.forget.identity import Identified
from spark_bovw.forget.outputs import Output
from spark_bovw.index.describer import encoded_again
from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import Packed, unpack
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.search.centres import nearest_centre
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model
from spark_bovw.train.runs import RUN, FinishedRun

_BATCH = 256
_TOLERANCE = 0.01  # the relative L1 distance by which an encoding may differ on another CPU


def warnings(
    outputs: Sequence[Output],
    found: Identified,
    indexes: Sequence[Snapshot],
    options: IngestOptions,
) -> Iterator[str]:
    """Yield a warning for each model that may hold the images. Call it before erasing them."""
    finder = _SupportFinder(found, indexes, options)
    for output in outputs:
        files = [file for file in output.files() if file.name == "model.json"]
        folders = [file.parent for file in files if "classes" in file.read_json()]
        if not (output.folder / RUN).stat():
            for folder in folders:
                remedy = "train again, and replace that model"
                hashes = set(found.images.hashes)
                if finding := finder.finding([folder], hashes, has_unknown=bool(found.unknown)):
                    yield f"the model in {folder} {finding}; {remedy}"
        elif hashes := {row.hash for row in found.rows_in(output) if row.hash and row.trains}:
            remedy = _command(output.folder)
            if finding := finder.finding(folders, hashes, has_unknown=False):
                yield f"the model in {output.folder} {finding}; {remedy}"


@dataclass(frozen=True)
class _SupportFinder:
    found: Identified
    indexes: Sequence[Snapshot]
    options: IngestOptions

    def finding(
        self, folders: Sequence[Location], hashes: set[str], *, has_unknown: bool
    ) -> str | None:
        """Say what some models hold of the images. `has_unknown` is for images without a hash."""
        held: set[str] = set()
        is_unsure = False
        for folder in folders:
            model = load_model(folder)
            if hashes and model.holds_patches:
                return "may hold patches of the images as its words"
            if model.classifier.support:
                verdicts = self._are_support(model, hashes)
                held |= {each for each, is_support in verdicts.items() if is_support}
                is_unsure = is_unsure or has_unknown or verdicts.keys() < hashes
        if held:
            return f"holds {len(held):,} of the images as support vectors"
        if is_unsure:
            return (
                "may hold some of the images as support vectors, and neither their files nor "
                "their encodings are left to compare"
            )
        return None

    def _are_support(self, model: Predictor, hashes: set[str]) -> dict[str, bool]:
        """Whether each image is a support vector, for those whose encodings can be had."""
        channel = next(iter(model.classifier.support))
        support = unpack(model.classifier.support[channel])
        encodings = self._encodings(model.codebooks, channel, hashes)
        verdicts: dict[str, bool] = {}
        while some := dict(islice(encodings, _BATCH)):
            own = unpack(np.vstack(list(some.values())))
            gaps = np.abs(support[nearest_centre(own, support)] - own).sum(axis=1)
            is_same = gaps <= _TOLERANCE * np.abs(own).sum(axis=1)
            verdicts.update(zip(some, is_same.tolist(), strict=True))
        return verdicts

    def _encodings(
        self, codebooks: Codebooks, channel: str, hashes: set[str]
    ) -> Iterator[tuple[str, Packed]]:
        """Yield each image's encoding in the channel, from an index or else from its file."""
        versions = [version for index in self.indexes for version in index.versions()]
        stores = list(filter(None, (each.store_for(codebooks, [channel]) for each in versions)))
        left = set(hashes)
        for row in self.found.rows:
            for store in stores:
                if row.chunk and row.hash is not None and row.hash in left:
                    with suppress(DamagedFileError):
                        pointer = pa.table({"hash": [row.hash], "chunk": [row.chunk]})
                        yield row.hash, store.read(pointer, [channel])[channel]
                        left.remove(row.hash)
        files = {each: location for location, each in self.found.present.items() if each in left}
        rows = rows_at(list(files.values()), self.options)
        codebooks = codebooks.only([channel])
        with ItemReader(self.options) as reader:
            for number, each in enumerate(files):
                with suppress(InputError):
                    yield each, encoded_again(codebooks, reader, rows.slice(number, 1))[channel]


def _command(out: Location) -> str:
    run = FinishedRun.read(out)
    words = ["spark-bovw", "run", "--images", run.images]
    if run.stages.ingest.changes.label_changes and not run.label_tables:
        words += ["--labels", "TABLE"]  # The first release did not record its tables.
    command = shlex.join([*words, "--index", str(out), "--out", str(out)])
    return f"once their files are deleted, this trains without them: {command}"
