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
    found = []
    for file in files:
        data = _unpacked(file)
        if any(trace in data for trace in wanted):
            found.append(str(file.relative_to(folder)))
    return found


def stored_values(folder, hashes):
    """The bytes of these images' encodings, vectors and descriptors."""
    values = set()
    for file in folder.rglob("*.parquet"):
        if not file.is_file():
            continue
        table = pq.read_table(file)
        if {"hash", "values"} <= set(table.column_names):
            values |= {row["values"] for row in table.to_pylist() if row["hash"] in hashes}
    return values


def _unpacked(file):
    if file.name.startswith("arrays-"):  # A model's arrays are checked on their own.
        return b""
    data = file.read_bytes()
    if file.suffix == ".parquet":
        cells = (
            cell for column in pq.ParquetFile(file).read().columns for cell in column.to_pylist()
        )
        data += b"\0".join(
            cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells
        )
    if file.suffix == ".npz":
        data += b"".join(array.tobytes() for array in np.load(file).values())
    return data
