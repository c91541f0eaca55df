"""Delta tables, with the deletion vectors that `deltalake` reads but does not write."""

import base64
import json
import struct
import uuid
import zlib

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

WITH_VECTORS = {"delta.enableDeletionVectors": "true"}
MAPPED = {"delta.columnMapping.mode": "name"}

_BASE85 = base64.b85encode(b"".join(n.to_bytes(4) for n in range(85)))[4::5]
_Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def write_delta(folder, columns, **options):
    write_deltalake(folder, pa.table(columns), **options)
    return DeltaTable(folder)


def actions_of(folder, kind, version=0):
    lines = (folder / f"_delta_log/{version:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(folder, *actions):
    version = len(list((folder / "_delta_log").glob("*.json")))
    (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def hide_rows(folder, added, rows, prefix=""):
    """Give a file a deletion vector: a 64-bit Roaring bitmap of one array container."""
    bitmap = struct.pack("<IQI", 1681511377, 1, 0)
    bitmap += struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    name = uuid.uuid4()
    (folder / prefix).mkdir(exist_ok=True)
    (folder / prefix / f"deletion_vector_{name}.bin").write_bytes(
        b"\1" + len(bitmap).to_bytes(4) + bitmap + zlib.crc32(bitmap).to_bytes(4)
    )
    encoded = base64.b85encode(name.bytes).translate(bytes.maketrans(_BASE85, _Z85))
    vector = {"storageType": "u", "pathOrInlineDv": prefix + encoded.decode(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(rows)}
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(folder, {"remove": removed}, {"add": added | {"deletionVector": vector}})
