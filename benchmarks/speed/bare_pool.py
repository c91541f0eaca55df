"""`Model.predict` over tar shards on a process pool, with no Spark. It prints label counts."""

import json
import multiprocessing
import sys
import tarfile
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.support.timing import use_one_core
from spark_bovw import Model


def _labels(location: str, file: Path) -> Counter[str]:
    model, counts = Model.load(location), Counter[str]()
    with tarfile.open(file) as shard:
        images = (stream.read() for stream in map(shard.extractfile, shard) if stream)
        while batch := list(islice(images, 256)):
            counts.update(model.predict(batch))
    return counts


if __name__ == "__main__":
    location, folder = sys.argv[1:]
    with multiprocessing.Pool(initializer=use_one_core) as pool:
        parts = pool.map(partial(_labels, location), sorted(Path(folder).iterdir()), 1)
    print(json.dumps(sum(parts, Counter())))
