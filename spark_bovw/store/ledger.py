"""What `predict` has scored so far, so that a rerun opens only new or changed files.

The ledger is a folder of tables. Tasks add one for each chunk, and a finished job folds them into
one. Each row says which version of which file it came from, and how many rows that file has.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.listing import SourceFile
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location

_MAY_PASS = ["missing", "forbidden"]  # These can end while the file's size and time stay the same.


class Ledger:
    """`context` identifies the settings under which rows are interchangeable."""

    def __init__(self, out: Location, context: str, files: Sequence[SourceFile]) -> None:
        self.folder = out / "ledger"
        self.files = files
        self._paths = pa.array([file.path for file in files])
        self._sources = pa.array([f"{context}:{file.version}:{file.path}" for file in files])
        self._earlier = [c.name for c in self.folder.children() if not c.name.startswith(".")]

    def current_rows(self, model_id: str, *, any_model: bool) -> pa.Table | None:
        """One row for each image whose file is unchanged, this model's where there is a choice."""
        tables = []
        for name in self._earlier:
            # Another attempt may have folded it away. A damaged table's images are scored again.
            with suppress(FileNotFoundError, pa.ArrowInvalid):
                tables.append((self.folder / name).read_table())
        if not tables:
            return None
        rows = pa.concat_tables(tables)
        is_own = pc.equal(rows["model_id"], model_id).to_numpy()
        usable = pc.is_in(rows["source"], self._sources).to_numpy() & (is_own | any_model)
        usable &= ~pc.is_in(rows["reason"], pa.array(_MAY_PASS)).to_numpy()
        order = np.r_[np.flatnonzero(usable & is_own), np.flatnonzero(usable & ~is_own)]
        ids = rows["image_id"].combine_chunks().take(order)
        return rows.take(order[pc.index_in(ids.unique(), ids).to_numpy()])

    def unfinished_files(self, rows: pa.Table | None) -> list[SourceFile]:
        if rows is None:
            return list(self.files)
        numbers = pc.index_in(rows["source"], self._sources).to_numpy()
        expected = np.full(len(self.files), -1)
        expected[numbers] = rows["rows_in_source"].to_numpy()
        found = np.bincount(numbers, minlength=len(self.files))
        return [self.files[number] for number in np.flatnonzero(found != expected).tolist()]

    def with_sources(self, entries: pa.Table) -> pa.Table:
        """Add the bookkeeping columns to all entries of some files."""
        numbers = pc.index_in(entries["file"], self._paths).to_numpy()
        entries = entries.append_column("source", self._sources.take(numbers))
        return entries.append_column("rows_in_source", pa.array(np.bincount(numbers)[numbers]))

    def fold(self, rows: pa.Table, added: Sequence[str]) -> None:
        """Replace what was there at the start, and the `added` tables, by these rows."""
        (self.folder / "all.parquet").write_table(rows)
        for name in {*self._earlier, *added} - {"all.parquet"}:
            (self.folder / name).delete()


def record(folder: Location, rows: pa.Table) -> str:
    """Add one chunk's rows to a ledger. Returns the table's name."""
    name = f"{digest(rows.select(['image_id', 'source', 'model_id']).to_pydict())}.parquet"
    (folder / name).write_table(rows)
    return name
