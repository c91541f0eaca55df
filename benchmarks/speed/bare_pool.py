"""A model over tar shards on a process pool, with no Spark. Usage: MODEL SHARDS [OUT]

It prints the counts of labels; or saves the encodings in OUT, and prints their number.
"""

import json
import multiprocessing
import sys
import tarfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.support import in_memory
from benchmarks.support.timing import use_one_core
from spark_bovw import Model
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model


def _batches(file: Path) -> Iterator[list[bytes]]:
    with tarfile.open(file) as shard:
        images = (stream.read() for stream in map(shard.extractfile, shard) if stream)
        while batch := list(islice(images, 256)):
            yield batch


def _labels(location: str, file: Path) -> Counter[str]:
    model = Model.load(location)
    return Counter(label for batch in _batches(file) for label in model.predict(batch))


def _encodings(location: str, out: str, file: Path) -> Counter[str]:
    codebooks = load_model(Location.parse(location)).codebooks
    counts = Counter[str]()
    for number, batch in enumerate(_batches(file)):
        target = Location.parse(out) / f"{file.stem}-{number}.npz"
        target.write_arrays(in_memory.encode(codebooks, batch))
        counts["described"] += len(batch)
    return counts


if __name__ == "__main__":
    location, folder, *out = sys.argv[1:]
    work = partial(_encodings, location, out[0]) if out else partial(_labels, location)
    with multiprocessing.Pool(initializer=use_one_core) as pool:
        parts = pool.map(work, sorted(Path(folder).iterdir()), 1)
    print(json.dumps(sum(parts, Counter())))
