"""Edited copies hidden among Caltech-101's photos; and the tiles, which all look alike."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.exploring.indexes import PAGE, PRESETS, indexed
from benchmarks.support.commands import fresh, quietly, read_json, spark_bovw
from benchmarks.support.data import OBJECTS, TILES, write_files
from benchmarks.support.edits import EDITS, REARRANGED, edited
from benchmarks.support.tables import Row, publish
from benchmarks.support.timing import seconds, timed

_PHOTOS = 3000
_EACH = 100
_KINDS = [*EDITS, *REARRANGED]

Pairs = Collection[frozenset[str]]


def hide(folder: Path, seed: int = 0) -> dict[str, str]:
    """Write the archive, and give each copy's original."""
    files = OBJECTS.files
    chosen = [files[n] for n in np.random.default_rng(seed).permutation(len(files))[:_PHOTOS]]
    photos = {f"photos/{file.parent.name}-{file.name}": file.read_bytes() for file in chosen}
    copies = {
        f"{edit}/{Path(name).name}": name
        for name, edit in zip(photos, list(EDITS) * _EACH + list(REARRANGED) * _EACH, strict=False)
    }
    made = {copy: edited(photos[name], copy.partition("/")[0]) for copy, name in copies.items()}
    write_files(folder, "", (photos | made).items())
    return copies


def _grouped(table: Path) -> Pairs:
    groups = pq.read_table(table).group_by("group").aggregate([("image_id", "list")])
    members = groups["image_id_list"].to_pylist()
    return {frozenset(pair) for group in members for pair in combinations(group, 2)}


def _by_imagededup(method: str, images: Path) -> Pairs:
    out = images.with_name(f"{method}.json")
    quietly([sys.executable, "-m", "benchmarks.peer.dedup", method, str(images), str(out)])
    return {frozenset((name, each)) for name, near in read_json(out).items() for each in near}


def _grouped_row(title: str, pairs: Pairs, copies: Mapping[str, str]) -> Row:
    def share(kinds: Collection[str]) -> float:
        own = [copy for copy in copies if copy.partition("/")[0] in kinds]
        return float(np.mean([frozenset((copy, copies[copy])) in pairs for copy in own]))

    originals = {frozenset(copies.get(name, name) for name in pair) for pair in pairs}
    others = sum(len(pair) == 2 for pair in originals)
    return title, f"{share(EDITS):.1%}", *(f"{share([kind]):.0%}" for kind in _KINDS), others


def _spare_row(preset: str, table: Path, copies: Mapping[str, str], tiles: Path) -> Row:
    spare = _spares(table)

    def share(names: Collection[str]) -> str:
        return f"{np.mean([name in spare for name in names]):.1%}"

    def of(*kinds: str) -> list[str]:
        return [name for name in copies if name.partition("/")[0] in kinds]

    mere = ("resized", "thumbnail")
    others = of(*set(_KINDS) - {*mere, "recompressed"})
    shares = (share(each) for each in (*map(of, mere), others, list(copies.values())))
    pairs = _spares(tiles).items()
    crossed = sum(Path(name).parent != Path(kept).parent for name, kept in pairs)
    return f"`{preset}`", *shares, len(pairs), crossed


def _spares(table: Path) -> dict[str, str]:
    """For each spare image, the kept one that gives it."""
    rows = pq.read_table(table).to_pylist()
    return {row["image_id"]: row["copy_of"] for row in rows if not row["keep"]}


@dataclass(frozen=True)
class _Found:
    table: Path
    index_seconds: float
    seconds: float


def _find(images: Path, name: str, preset: str) -> _Found:
    index = fresh(f"copies/{name}-{preset}")
    out = fresh(f"copies/in-{name}-{preset}")
    index_seconds = seconds(partial(indexed, images, index, preset))
    own_seconds = seconds(partial(spark_bovw, "duplicates", index=index, out=out))
    return _Found(out / "duplicates", index_seconds, own_seconds)


def _in_two_updates(images: Path) -> Path:
    """The copies come in a later update than their originals."""
    index = fresh("copies/two-updates")
    out = fresh("copies/in-two-updates")
    for only in ({"only": "photos"}, {}):
        spark_bovw("index", images=images, out=index, **only)
        spark_bovw("duplicates", index=index, out=out)
    return out / "duplicates"


def duplicates() -> None:
    """The pages are kept, to look at the other pairs."""
    images = fresh("copies/images")
    copies = hide(images)
    grouped = []
    spare = []
    for preset in PRESETS:
        tiles = _find(TILES.folder, "tiles", preset)  # This also compiles the loops.
        found = _find(images, "photos", preset)
        both = f"{found.index_seconds:.0f} + {found.seconds:.0f}"
        grouped.append((*_grouped_row(f"`{preset}`", _grouped(found.table), copies), both))
        spare.append(_spare_row(preset, found.table, copies, tiles.table))
    others: dict[str, Callable[[], Pairs]] = {
        "`default`, in two updates": lambda: _grouped(_in_two_updates(images))
    }
    others |= {f"imagededup's {m}": partial(_by_imagededup, m, images) for m in ("CNN", "PHash")}
    for title, find in others.items():
        pairs, time = timed(find)
        grouped.append((*_grouped_row(title, pairs, copies), f"{time:.0f}"))
    header = ["", "The first six", *map(str.capitalize, _KINDS), "Other pairs", "Seconds"]
    publish(PAGE, "duplicates", header, grouped)
    header = ["Spare", "Half-size copies", "Thumbnails", "Other edits", "Originals"]
    publish(PAGE, "spares", [*header, "Tiles", "Tiles, under another label"], spare, timed=False)
