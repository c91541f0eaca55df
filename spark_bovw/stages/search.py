"""search: a faiss shard for each shelf of a large index that lacks one."""

import re

from spark_bovw.cluster.executors import Cluster
from spark_bovw.learning.search.nearest import build_shard
from spark_bovw.store.index import Index
from spark_bovw.store.vectors import Shelf, shelves_of

EXACT_ROWS = 100_000  # Up to here, comparing a query with every vector takes under 20 ms.
LEAST_VECTORS = 1024
_SHARD = re.compile(r"[0-9a-f]{16}\.faiss")


def run(cluster: Cluster, index: Index) -> None:
    shelves, folder = shelves_of(index), index.folder / "search"
    is_large = sum(shelf.rows for shelf in shelves) > EXACT_ROWS
    wanted = {s.shard.name: s for s in shelves if is_large and s.rows >= LEAST_VECTORS}
    present = {child.name for child in folder.children()}
    if lacking := [shelf for name, shelf in wanted.items() if name not in present]:
        cluster.map(_build, lacking)
    for name in filter(_SHARD.fullmatch, present - wanted.keys()):
        (folder / name).delete()


def _build(shelf: Shelf) -> None:
    if len(vectors := shelf.vectors()) >= LEAST_VECTORS:
        shelf.shard.write(build_shard(vectors))
