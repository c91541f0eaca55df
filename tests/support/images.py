"""Synthetic images that a classifier can tell apart, and archives of them in every form."""

import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image

CLASSES = ("across", "down", "slant")


def stripes(angle, seed, size=(56, 48), colour=False):
    random = np.random.default_rng(seed)
    y, x = np.mgrid[: size[1], : size[0]]
    angle += random.normal(0, 0.05)
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * random.uniform(0.6, 0.9))
    pixels = 128 + 70 * wave + random.normal(0, 20, wave.shape)
    if colour:
        pixels = pixels[..., None] * random.uniform(0.5, 1, 3)
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def collection(per_class=10, classes=CLASSES, seed=0):
    """Bytes by path, in class folders. Every third image has colour."""
    return {
        f"{name}/{number:03}.png": encoded(
            stripes(np.pi * label / len(classes), (seed, label, number), colour=number % 3 == 0)
        )
        for label, name in enumerate(classes)
        for number in range(per_class)
    }


def label_of(path):
    return path.split("/")[0]


def number_of(path):
    """An image's number within its class, in a `collection`."""
    return int(Path(path).stem)


def write_folder(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def spoil(*files):
    """Fill them with zeros, and keep their sizes and times: a job that opens one will show it."""
    for file in files:
        before = file.stat()
        file.write_bytes(bytes(before.st_size))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def write_tar(file, files):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w:gz" if file.suffix == ".gz" else "w") as archive:
        for path, data in files.items():
            header = tarfile.TarInfo(path)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return file


def write_zip(file, files):
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return file


def write_webdataset(folder, files):
    """Two shards, which repeat each other's names: one with .cls labels, and one with .json."""
    items = list(files.items())
    for shard, ending in enumerate(("cls", "json")):
        members = {}
        for number, (path, data) in enumerate(items[shard::2]):
            label = json.dumps({"label": label_of(path)}) if ending == "json" else label_of(path)
            members |= {f"v1.0/{number}.png": data, f"v1.0/{number}.{ending}": label.encode()}
        write_tar(folder / f"shard-{shard}.tar", members)
    return folder


def write_parquet(file, files):
    table = pa.table({"jpeg": list(files.values()), "label": list(map(label_of, files))})
    pq.write_table(table, file, row_group_size=7)
    return file


def write_hugging_face(file, files):
    names = sorted(set(map(label_of, files)))
    columns = {
        "image": [{"bytes": data, "path": None} for data in files.values()],
        "label": [names.index(label_of(path)) for path in files],
    }
    info = json.dumps({"info": {"features": {"label": {"names": names}}}})
    pq.write_table(pa.table(columns, metadata={"huggingface": info}), file)
    return file


def write_manifest(folder, files):
    write_folder(folder / "files", files)
    rows = "".join(f"files/{path},{label_of(path)}\n" for path in files)
    (folder / "list.csv").write_text(f"path,label\n{rows}", "utf-8")
    return folder / "list.csv"


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()
