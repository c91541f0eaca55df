"""Edited copies hidden among Caltech-101's photos."""

from collections.abc import Collection, Mapping
from itertools import combinations, cycle
from pathlib import Path

import imagehash
import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.exploring.indexes import PAGE, PRESETS, indexed
from benchmarks.support.commands import fresh, spark_bovw
from benchmarks.support.data import OBJECTS, WORK, write_files
from benchmarks.support.edits import EDITS, edited
from benchmarks.support.tables import Row, publish

_PHOTOS, _COPIES = 3000, 600
_BITS = 10  # of 64, in which pHash lets copies differ

Pairs = Collection[frozenset[str]]


def hide(folder: Path, seed: int = 0) -> dict[str, str]:
    """Write the archive, and give each copy's original."""
    files = OBJECTS.files
    chosen = [files[n] for n in np.random.default_rng(seed).permutation(len(files))[:_PHOTOS]]
    photos = {f"photos/{file.parent.name}-{file.name}": file.read_bytes() for file in chosen}
    copies = {
        f"{edit}/{Path(name).name}": name
        for name, edit in zip([*photos][:_COPIES], cycle(EDITS), strict=False)
    }
    made = {copy: edited(photos[name], copy.partition("/")[0]) for copy, name in copies.items()}
    write_files(folder, "", (photos | made).items())
    return copies


def _grouped(table: Path) -> Pairs:
    groups = pq.read_table(table).group_by("group").aggregate([("image_id", "list")])
    members = groups["image_id_list"].to_pylist()
    return {frozenset(pair) for group in members for pair in combinations(group, 2)}


def _by_phash(folder: Path) -> Pairs:
    names = [str(file.relative_to(folder)) for file in folder.glob("*/*")]
    bits = np.array([imagehash.phash(Image.open(folder / n)).hash.ravel() for n in names], "f")
    near = np.argwhere(np.triu(bits @ (1 - bits.T) + (1 - bits) @ bits.T <= _BITS, 1))
    return {frozenset((names[a], names[b])) for a, b in near}


def _row(title: str, pairs: Pairs, copies: Mapping[str, str]) -> Row:
    found = np.array([frozenset(pair) in pairs for pair in copies.items()])
    shares = (found[n :: len(EDITS)].mean() for n in range(len(EDITS)))
    originals = {frozenset(copies.get(name, name) for name in pair) for pair in pairs}
    others = sum(len(pair) == 2 for pair in originals)
    return title, f"{found.mean():.1%}", *(f"{share:.0%}" for share in shares), others


def duplicates() -> None:
    """The pages are kept, to look at the other pairs."""
    folder = WORK / "copies"
    copies, rows = hide(fresh("copies/images")), []
    for preset in PRESETS:
        indexed(folder / "images", folder / preset, preset)
        spark_bovw("duplicates", index=folder / preset, out=(out := fresh(f"copies/in-{preset}")))
        rows.append(_row(f"`{preset}`", _grouped(out / "duplicates"), copies))
    rows.append(_row("pHash", _by_phash(folder / "images"), copies))
    header = ["", "Found", *map(str.capitalize, EDITS), "Other pairs"]
    publish(PAGE, "duplicates", header, rows, timed=False)
