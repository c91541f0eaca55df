"""Which models hold an image as a support vector. Only training again can take that out."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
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
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import Packed, unpack
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.search.centres import nearest_centre
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model
from spark_bovw.train.runs import RUN, Run

_BATCH = 256
_TOLERANCE = 0.01  # the relative L1 distance by which an encoding may differ on another CPU


def warnings(
    outputs: Sequence[Output],
    found: Identified,
    indexes: Sequence[Snapshot],
    options: IngestOptions,
) -> Iterator[str]:
    """Yield a warning for each model that may hold the images. Call it before erasing them."""
    for number, output in enumerate(outputs):
        models = (file for file in output.files() if file.name == "model.json")
        folders = [file.parent for file in models if "classes" in file.read_json()]
        if is_run := (output.folder / RUN).stat() is not None:
            rows = found.in_output(number)
            hashes = {row.hash for row in rows if row.trains}
            groups = {output.folder: folders} if hashes else {}
        else:
            hashes, groups = set(found.images.hashes), {folder: [folder] for folder in folders}
        for place, some in groups.items():
            verdicts = [_holds(load_model(each), hashes, found, indexes, options) for each in some]
            is_unsure = any(None in each.values() for each in verdicts)
            is_unsure |= not is_run and bool(found.unknown) and any(map(_has_support, some))
            remedy = _command(output.folder) if is_run else "train again, and replace that model"
            if hashes and any(load_model(each).finds_flaws for each in some):
                yield f"the model in {place} may hold patches of the images as its words; {remedy}"
            elif held := {name for each in verdicts for name, is_held in each.items() if is_held}:
                count = f"{len(held):,} of the images"
                yield f"the model in {place} holds {count} as support vectors; {remedy}"
            elif is_unsure:
                yield (
                    f"the model in {place} may hold some of the images as support vectors, and "
                    f"neither their files nor their encodings are left to compare; {remedy}"
                )


def _has_support(folder: Location) -> bool:
    return bool(load_model(folder).classifier.support)


def _holds(
    model: Predictor,
    hashes: set[str],
    found: Identified,
    indexes: Sequence[Snapshot],
    options: IngestOptions,
) -> Mapping[str, bool | None]:
    """Map each hash to whether the image is a support vector, or to None if that is unknown."""
    if not (channel := next(iter(model.classifier.support), None)):
        return {}
    support, verdicts = unpack(model.classifier.support[channel]), dict.fromkeys(hashes)
    stores = [v.store_for(model.codebooks, [channel]) for each in indexes for v in each.versions()]
    encodings = _encodings(model.codebooks.only([channel]), hashes, found, stores, options)
    while some := dict(islice(encodings, _BATCH)):
        own = unpack(np.vstack([*some.values()]))
        gaps = np.abs(support[nearest_centre(own, support)] - own).sum(axis=1)
        verdicts |= zip(some, (gaps <= _TOLERANCE * np.abs(own).sum(axis=1)).tolist(), strict=True)
    return verdicts


def _encodings(
    codebooks: Codebooks,
    hashes: set[str],
    found: Identified,
    stores: Sequence[EncodingStore | None],
    options: IngestOptions,
) -> Iterator[tuple[str, Packed]]:
    """Yield each image's encoding in the one channel, from an index or else from its file."""
    (channel,), left = codebooks.recipe.channels, set(hashes)
    for row in (row for row in found.rows if row.chunk):
        for store in filter(None, stores):
            if row.hash in left:
                with suppress(DamagedFileError):
                    pointer = pa.table({"hash": [row.hash], "chunk": [row.chunk]})
                    yield row.hash, store.read(pointer, [channel])[channel]
                    left.remove(row.hash)
    files = {name: location for location, name in found.present.items() if name in left}
    rows = rows_at([*files.values()], options)
    with ItemReader(options) as reader:
        for number, name in enumerate(files):
            with suppress(InputError):
                yield name, encoded_again(codebooks, reader, rows[number : number + 1])[channel]


def _command(out: Location) -> str:
    run = Run.read(out)
    words = ["spark-bovw", "run", "--images", run.images]
    if run.stages.ingest.changes.label_changes and not run.label_tables:
        words += ["--labels", "TABLE"]  # The first release did not record its tables.
    command = shlex.join([*words, "--index", str(out), "--out", str(out)])
    return f"once their files are deleted, this trains without them: {command}"
