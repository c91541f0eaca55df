"""The files of an archive, with their sizes and times. Only a manifest is opened."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from posixpath import join
from typing import NamedTuple

from spark_bovw.archive import manifest
from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.names import is_debris, run_internals
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location, Stat
from spark_bovw.errors import InputError

_THREADS = 32  # Listing waits on storage, not on the CPU.


class SourceFile(NamedTuple):
    path: str
    size: int
    modified: int | None
    wanted: tuple[Entry, ...] | None = None
    """A manifest's rows for this file; without a manifest, everything in it is wanted."""

    @property
    def exists(self) -> bool:
        return self.modified is not None

    @property
    def version(self) -> str:
        """Changes when the file does, or the choice of its members."""
        members = [entry.member for entry in self.wanted or () if entry.member is not None]
        return f"{self.size}:{self.modified}" + (f":{digest(members)}" if members else "")


@dataclass(frozen=True)
class Listing:
    base: Location
    """The folder that paths are relative to."""
    files: list[SourceFile]

    @property
    def is_manifest(self) -> bool:
        return self.files[0].wanted is not None

    @property
    def fingerprint(self) -> str:
        return digest(
            [digest(self.files[at : at + 4096]) for at in range(0, len(self.files), 4096)]
        )


def list_archive(images: Location, skip: Location | None = None) -> Listing:
    """Every file, sorted by path. The folder `skip`, the job's own output, is left out."""
    found = images.stat()
    if found is None:
        raise InputError(f"{images} does not exist")
    if images == skip:
        raise InputError("--out must differ from --images")
    if found.is_folder:
        listing = Listing(images, _walk(images, skip))
    elif images.name.lower().endswith(manifest.SUFFIXES):
        if found.size > manifest.MAX_BYTES:
            raise InputError(f"{images} exceeds a manifest's limit of {manifest.MAX_BYTES:,} bytes")
        listing = Listing(images.parent, _named_files(images))
    else:
        listing = Listing(images.parent, [SourceFile(images.name, found.size, found.modified)])
    if not listing.files:
        raise InputError(f"{images} holds no images")
    if listing.is_manifest and not any(file.exists for file in listing.files):
        raise InputError(
            f"{images}: every image is missing, such as {listing.base / listing.files[0].path}; "
            "paths are relative to the manifest"
        )
    return listing


def _walk(root: Location, skip: Location | None) -> list[SourceFile]:
    def visit(folder: str) -> list[Stat]:
        location = root / folder
        if location == skip or _is_loop(location):
            return []
        try:
            children = location.children()
        except PermissionError:
            if is_debris(folder):
                return []
            raise
        internal = run_internals({child.name for child in children})
        return [child for child in children if child.name not in internal]

    files, folders = [], [""]
    with ThreadPoolExecutor(_THREADS) as pool:
        while level := folders:
            folders = []
            for folder, children in zip(level, pool.map(visit, level), strict=True):
                for child in children:
                    if child.is_folder:
                        folders.append(join(folder, child.name))
                    else:
                        files.append(
                            SourceFile(join(folder, child.name), child.size, child.modified)
                        )
    return sorted(files)


def _is_loop(folder: Location) -> bool:
    """Whether a local folder is a link to one that the path has already passed through."""
    if folder.scheme or not Path(folder.path).is_symlink():
        return False
    return any(parent.samefile(folder.path) for parent in Path(folder.path).parents)


def _named_files(location: Location) -> list[SourceFile]:
    rows: dict[str, list[Entry]] = defaultdict(list)
    for entry in manifest.read_manifest(location):
        rows[entry.file].append(entry)

    def examine(path: str) -> SourceFile:
        found = (location.parent / path).stat()
        if found and found.is_folder:
            raise InputError(f"{location}: {path} is a folder; each row must name one image")
        wanted = tuple(sorted(rows[path], key=lambda entry: entry.image_id))
        if found is None:
            return SourceFile(path, 0, None, wanted)
        if container_kind(path) and wanted[0].member is None:
            raise InputError(f"{location}: {path} holds many files; name one as {path}!NAME")
        return SourceFile(path, found.size, found.modified, wanted)

    paths = sorted(rows)
    with ThreadPoolExecutor(_THREADS) as pool:  # in slices, as each call in flight costs memory
        slices = (paths[at : at + 4096] for at in range(0, len(paths), 4096))
        return [file for part in slices for file in pool.map(examine, part)]
