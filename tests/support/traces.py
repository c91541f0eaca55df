"""What a folder holds of some images, in any file and in any of the forms that we write."""

import hashlib

import numpy as np
import pyarrow.parquet as pq


def hash_of(data):
    return hashlib.sha256(data).hexdigest()[:32]


def files_with(folder, traces):
    """The files that hold any of these texts or bytes."""
    wanted = [each.encode() if isinstance(each, str) else each for each in traces]
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    found = (file for file in files for data in [_unpacked(file)] if any(w in data for w in wanted))
    return [str(file.relative_to(folder)) for file in found]


def stored_values(folder, hashes):
    """The bytes of these images' encodings, vectors and descriptors."""
    tables = (pq.read_table(file) for file in folder.rglob("*.parquet") if file.is_file())
    rows = (r for t in tables if {"hash", "values"} <= set(t.column_names) for r in t.to_pylist())
    return {row["values"] for row in rows if row["hash"] in hashes}


def _unpacked(file):
    data = file.read_bytes()
    if file.suffix == ".parquet":
        cells = (
            cell for column in pq.ParquetFile(file).read().columns for cell in column.to_pylist()
        )
        data += b"\0".join(
            cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells
        )
    if file.suffix == ".npz" and not file.name.startswith("arrays-"):  # Models are told apart.
        data += b"".join(array.tobytes() for array in np.load(file).values())
    return data if not file.name.startswith("arrays-") else b""
