"""Storing blocks of kernel values, and reusing those of an earlier run.

A block is a Parquet file with a row for each channel. `values` runs through `row_ids` x
`column_ids`, or through only the `places` in that order. None below the diagonal is stored.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.learning.kernels.base import Kernel, fuse
from spark_bovw.storage.location import Location, as_parquet

FOLDER = "blocks"

_SIDES = ("row_ids", "column_ids", "row_hashes", "column_hashes")


def block_files(stage: Location) -> list[Location]:
    return [
        stage / FOLDER / c.name for c in (stage / FOLDER).children() if c.name.startswith("block-")
    ]


class Stored(NamedTuple):
    file: Location
    keys: list[str]
    rows: pa.Array
    columns: pa.Array
    """`rows` and `columns` are the hashes of the images along the block's two sides."""


@dataclass(frozen=True)
class BlockWriter:
    """Writes blocks, and computes only the values that no `earlier` block has."""

    store: EncodingStore
    kernels: Mapping[str, Kernel]
    longest: int
    """The length of the longest encoding."""
    earlier: Sequence[Stored] = ()

    def reusing(self, stages: Iterable[Location]) -> "BlockWriter":
        found = []
        for file in (file for stage in stages for file in block_files(stage)):
            with suppress(FileNotFoundError, DamagedFileError):
                table = file.read_table(["key", "row_hashes", "column_hashes"])
                if "key" in table.column_names and (keys := table["key"].drop_null().to_pylist()):
                    sides = (table[name][0].values for name in _SIDES[2:])
                    found.append(Stored(file, keys, *(pa.array(s.to_pylist()) for s in sides)))
        return replace(self, earlier=found)

    def write(
        self, file: Location, down: pa.Table, across: pa.Table, places: Integers | None = None
    ) -> int:
        """Write the block of `down` by `across`, and return how many pairs were computed.

        Both tables have the columns of `POINTER` and an `image_id`.
        """
        values, pairs = self._known(down, across) if places is None else {}, 0
        for name, kernel in self.kernels.items():
            if places is None:
                pairs = max(pairs, self._complete(name, values[name], down, across))
            else:
                left, right = (
                    kernel.prepare(self.store.read(r, [name])[name]) for r in (down, across)
                )
                values[name] = kernel.pairs(left, right, *np.divmod(places, len(across)))
                pairs = len(places)
        count, texts = len(values), pa.list_(pa.string())
        sides = [rows[name].to_pylist() for name in ("image_id", "hash") for rows in (down, across)]
        columns = {
            "channel": list(values),
            "key": pa.array(
                [self._key(n) if places is None else None for n in values], pa.string()
            ),
            **{
                name: pa.array([side] * count, texts)
                for name, side in zip(_SIDES, sides, strict=True)
            },
            "places": pa.array([places] * count, pa.list_(pa.int64())),
            "values": pa.array([each.ravel() for each in values.values()], pa.list_(pa.float32())),
        }
        file.write(as_parquet(pa.table(columns), dense=["values"], group_rows=1))
        return pairs

    def _key(self, channel: str) -> str:
        """Return a key that is equal for channels whose kernel values are equal."""
        return digest(self.store.folders[channel], self.kernels[channel].plain())

    def _known(self, down: pa.Table, across: pa.Table) -> dict[str, Floats]:
        """Each channel's block, with NaN for what no earlier one has."""
        values = {
            name: np.full((len(down), len(across)), np.nan, np.float32) for name in self.kernels
        }
        for file, keys, *sides in self.earlier:
            shared = {name: keys.index(key) for name in values if (key := self._key(name)) in keys}
            for is_turned in (False, True) if shared else ():
                first, second = sides[:: -1 if is_turned else 1]
                (rows, old_rows), (columns, old_columns) = (
                    _found(down, first),
                    _found(across, second),
                )
                if len(rows) and len(columns):
                    with suppress(FileNotFoundError, DamagedFileError), file.parquet() as opened:
                        for name, number in shared.items():
                            old = opened.read_row_group(number, ["values"])[0][0].values.to_numpy()
                            old = old.reshape(len(sides[0]), -1)
                            old = (old.T if is_turned else old)[old_rows][:, old_columns]
                            values[name][np.ix_(rows, columns)] = old
        return values

    def _complete(self, name: str, values: Floats, down: pa.Table, across: pa.Table) -> int:
        """Fill in the NaNs: first the wholly unknown rows, and then the columns with gaps.

        Return how many pairs were computed.
        """
        pairs = 0
        for step in (np.all, np.any):
            rows = np.flatnonzero(step(is_lacking := np.isnan(values), axis=1))
            if len(columns := np.flatnonzero(is_lacking[rows].any(axis=0))):
                values[np.ix_(rows, columns)] = self._block(
                    name, down.take(rows), across.take(columns)
                )
                pairs += len(rows) * len(columns)
        return pairs

    def _block(self, name: str, down: pa.Table, across: pa.Table) -> Floats:
        """Compute a block. Only the shorter side's encodings are all in memory at once."""
        if len(down) < len(across):
            return self._block(name, across, down).T
        kernel = self.kernels[name]
        held = kernel.prepare(self.store.read(across, [name])[name])
        if down["hash"] == across["hash"]:
            return kernel.block(held, held)
        batches = self.store.batches(down, [name], self.longest)
        return np.vstack([kernel.block(kernel.prepare(each[name]), held) for each in batches])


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


class Blocks:
    """All blocks of a stage, read one at a time. Images are known by their place among the ids."""

    def __init__(self, stage: Location, ids: Sequence[str]) -> None:
        self._files, self._row_of = block_files(stage), {name: n for n, name in enumerate(ids)}

    def look_up(self, pairs: Integers, channels: Sequence[str]) -> Floats:
        """(pairs, channels): the similarity of each pair of rows (lower, higher)."""
        found = np.full((len(pairs), len(channels)), np.nan, np.float32)
        for rows, columns, values, stored in self._read():
            inside, places = places_of(rows, columns, pairs)
            if stored is not None:
                places = np.searchsorted(stored, places)
            found[inside] = np.column_stack([values[name][places] for name in channels])
        assert not np.isnan(found).any(), "a kernel block is missing"
        return found

    def fuse(self, wanted: Integers, weights: Mapping[str, float]) -> Floats:
        """The weighted sum of the channels between sorted rows, in float64."""
        gram = np.empty((len(wanted), len(wanted)))
        for rows, columns, values, _ in self._read():
            kept = np.ix_(np.isin(rows, wanted), np.isin(columns, wanted))
            down, across = np.isin(wanted, rows), np.isin(wanted, columns)
            parts = ((name, values[name].reshape(len(rows), -1)[kept]) for name in weights)
            fused = fuse(parts, weights, (down.sum(), across.sum()))
            gram[np.ix_(down, across)], gram[np.ix_(across, down)] = fused, fused.T
        return gram

    def _read(self) -> Iterator[tuple[Integers, Integers, dict[str, Floats], Integers | None]]:
        for table in (
            file.read_table(["channel", *_SIDES[:2], "places", "values"]) for file in self._files
        ):
            rows, columns = ([self._row_of[i] for i in table[n][0].as_py()] for n in _SIDES[:2])
            yield np.array(rows), np.array(columns), values_in(table), table["places"].to_numpy()[0]
