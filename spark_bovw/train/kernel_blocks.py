"""Storing blocks of kernel values, and reusing those of an earlier run.

A block is a Parquet file with a row for each channel. `values` runs through `row_ids` x
`column_ids`, or through only the `places` in that order. None below the diagonal is stored.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.learning.kernels.base import Kernel, fuse
from spark_bovw.storage.location import Location, as_parquet

FOLDER = "blocks"
_TEXTS = pa.list_(pa.string())


def block_files(stage: Location) -> list[Location]:
    folder = stage / FOLDER
    return [folder / each.name for each in folder.children() if each.name.startswith("block-")]


class _EarlierBlock(NamedTuple):
    file: Location
    keys: list[str]
    row_hashes: pa.Array
    column_hashes: pa.Array

    @classmethod
    def read(cls, file: Location) -> "_EarlierBlock | None":
        """Return None for a block with no keys: a partial one, or one of format 1."""
        table = file.read_table(["key", "row_hashes", "column_hashes"])
        keys = table["key"].drop_null().to_pylist() if "key" in table.column_names else []
        if not keys:
            return None
        rows = pa.array(table["row_hashes"][0].as_py())
        columns = pa.array(table["column_hashes"][0].as_py())
        return cls(file, keys, rows, columns)

    def copy_to(self, targets: Mapping[str, Floats], down: pa.Table, across: pa.Table) -> None:
        """Copy the values that it shares with a new block, whose channels are given by key."""
        shared = [key for key in targets if key in self.keys]
        if not shared:
            return
        ways = [
            (False, self.row_hashes, self.column_hashes),
            (True, self.column_hashes, self.row_hashes),
        ]
        for is_transposed, row_hashes, column_hashes in ways:
            rows, old_rows = _found(down, row_hashes)
            columns, old_columns = _found(across, column_hashes)
            if not (len(rows) and len(columns)):
                continue
            with self.file.parquet() as opened:
                for key in shared:
                    channel = opened.read_row_group(self.keys.index(key), ["values"])
                    old = channel["values"][0].values.to_numpy().reshape(len(self.row_hashes), -1)
                    if is_transposed:
                        old = old.T
                    targets[key][np.ix_(rows, columns)] = old[old_rows][:, old_columns]


@dataclass(frozen=True)
class BlockWriter:
    """Writes blocks, and computes only the values that no `earlier` block has."""

    store: EncodingStore
    kernels: Mapping[str, Kernel]
    longest: int
    """The length of the longest encoding."""
    earlier: Sequence[_EarlierBlock] = ()

    def reusing(self, stages: Iterable[Location]) -> "BlockWriter":
        found = []
        for stage in stages:
            for file in block_files(stage):
                with suppress(FileNotFoundError, DamagedFileError):
                    if block := _EarlierBlock.read(file):
                        found.append(block)
        return replace(self, earlier=found)

    def write(
        self, file: Location, down: pa.Table, across: pa.Table, places: Integers | None = None
    ) -> int:
        """Write the block of `down` by `across`, and return how many pairs were computed.

        Both tables have the columns of `POINTER` and an `image_id`.
        """
        keys: list[str | None]
        if places is None:
            values = self._known(down, across)
            pairs = max(self._complete(name, values[name], down, across) for name in values)
            keys = [self._key(name) for name in values]
        else:
            values = {name: self._at(name, down, across, places) for name in self.kernels}
            pairs = len(places)
            keys = [None] * len(values)

        def for_each_channel(column: pa.ChunkedArray) -> pa.Array:
            return pa.array([column.to_pylist()] * len(values), _TEXTS)

        columns = {
            "channel": list(values),
            "key": pa.array(keys, pa.string()),
            "row_ids": for_each_channel(down["image_id"]),
            "column_ids": for_each_channel(across["image_id"]),
            "row_hashes": for_each_channel(down["hash"]),
            "column_hashes": for_each_channel(across["hash"]),
            "places": pa.array([places] * len(values), pa.list_(pa.int64())),
            "values": pa.array([each.ravel() for each in values.values()], pa.list_(pa.float32())),
        }
        file.write(as_parquet(pa.table(columns), dense=["values"], group_rows=1))
        return pairs

    def _key(self, channel: str) -> str:
        """Return a key that is equal for channels whose kernel values are equal."""
        return digest(self.store.folders[channel], self.kernels[channel].plain())

    def _known(self, down: pa.Table, across: pa.Table) -> dict[str, Floats]:
        """Each channel's block, with NaN for what no earlier one has."""
        shape = (len(down), len(across))
        keys = {name: self._key(name) for name in self.kernels}
        by_key = {key: np.full(shape, np.nan, np.float32) for key in keys.values()}
        for block in self.earlier:
            with suppress(FileNotFoundError, DamagedFileError):
                block.copy_to(by_key, down, across)
        return {name: by_key[key] for name, key in keys.items()}

    def _complete(self, name: str, values: Floats, down: pa.Table, across: pa.Table) -> int:
        """Fill in the NaNs: first the wholly unknown rows, and then the columns with gaps.

        Return how many pairs were computed.
        """
        pairs = 0
        for step in (np.all, np.any):
            is_lacking = np.isnan(values)
            rows = np.flatnonzero(step(is_lacking, axis=1))
            columns = np.flatnonzero(is_lacking[rows].any(axis=0))
            if len(columns):
                computed = self._block(name, down.take(rows), across.take(columns))
                values[np.ix_(rows, columns)] = computed
                pairs += len(rows) * len(columns)
        return pairs

    def _block(self, name: str, down: pa.Table, across: pa.Table) -> Floats:
        """Compute a block. Only the shorter side's encodings are all in memory at once."""
        if len(down) < len(across):
            return self._block(name, across, down).T
        kernel = self.kernels[name]
        held = self._prepared(name, across)
        if down["hash"] == across["hash"]:
            return kernel.block(held, held)
        batches = self.store.batches(down, [name], self.longest)
        return np.vstack([kernel.block(kernel.prepare(each[name]), held) for each in batches])

    def _at(self, name: str, down: pa.Table, across: pa.Table, places: Integers) -> Floats:
        """Compute a block's values at some places only."""
        rows, columns = np.divmod(places, len(across))
        left = self._prepared(name, down)
        right = self._prepared(name, across)
        return self.kernels[name].pairs(left, right, rows, columns)

    def _prepared(self, name: str, images: pa.Table) -> Array:
        return self.kernels[name].prepare(self.store.read(images, [name])[name])


def _found(rows: pa.Table, hashes: pa.Array) -> tuple[Integers, Integers]:
    """Which of the rows are among the hashes, and where."""
    places = pc.index_in(rows["hash"], hashes)
    return np.flatnonzero(places.is_valid()), places.drop_null().to_numpy()


def places_of(rows: Integers, columns: Integers, pairs: Integers) -> tuple[Integers, Integers]:
    """Which of the pairs (lower, higher) fall in a block, and their places there."""
    left, right = pairs.T
    inside = (rows[0] <= left) & (left <= rows[-1]) & (columns[0] <= right) & (right <= columns[-1])
    places = np.searchsorted(rows, left[inside]) * len(columns)
    return np.flatnonzero(inside), places + np.searchsorted(columns, right[inside])


def values_in(table: pa.Table) -> dict[str, Floats]:
    """A block's values by channel."""
    return dict(zip(table["channel"].to_pylist(), table["values"].to_numpy(), strict=True))


class _Block(NamedTuple):
    rows: Integers
    columns: Integers
    values: dict[str, Floats]
    places: Integers | None
    """None if the block is whole."""


class Blocks:
    """All blocks of a stage, read one at a time. Images are known by their place among the ids."""

    def __init__(self, stage: Location, ids: Sequence[str]) -> None:
        self._files = block_files(stage)
        self._row_of = {name: n for n, name in enumerate(ids)}

    def look_up(self, pairs: Integers, channels: Sequence[str]) -> Floats:
        """(pairs, channels): the similarity of each pair of rows (lower, higher)."""
        found = np.full((len(pairs), len(channels)), np.nan, np.float32)
        for block in map(self._read, self._files):
            inside, places = places_of(block.rows, block.columns, pairs)
            if block.places is not None:
                places = np.searchsorted(block.places, places)
            found[inside] = np.column_stack([block.values[name][places] for name in channels])
        assert not np.isnan(found).any(), "a kernel block is missing"
        return found

    def fuse(self, wanted: Integers, weights: Mapping[str, float]) -> Floats:
        """The weighted sum of the channels between sorted rows, in float64."""
        gram = np.empty((len(wanted), len(wanted)))
        for block in map(self._read, self._files):
            kept = np.ix_(np.isin(block.rows, wanted), np.isin(block.columns, wanted))
            down = np.isin(wanted, block.rows)
            across = np.isin(wanted, block.columns)
            shape = (len(block.rows), len(block.columns))
            parts = ((name, block.values[name].reshape(shape)[kept]) for name in weights)
            fused = fuse(parts, weights, (down.sum(), across.sum()))
            gram[np.ix_(down, across)] = fused
            gram[np.ix_(across, down)] = fused.T
        return gram

    def _read(self, file: Location) -> _Block:
        table = file.read_table(["channel", "row_ids", "column_ids", "places", "values"])
        return _Block(
            rows=np.array([self._row_of[name] for name in table["row_ids"][0].as_py()]),
            columns=np.array([self._row_of[name] for name in table["column_ids"][0].as_py()]),
            values=values_in(table),
            places=table["places"].to_numpy()[0],
        )
