"""Listing an archive's entries in one process: all of them, or a sample if it is large."""

from collections import defaultdict
from itertools import islice
from posixpath import dirname, join, splitext

from spark_bovw.archive.entries import UNLISTED, Entry, SourceFile
from spark_bovw.archive.label_tables.rows import named_files
from spark_bovw.archive.layouts import sidecars
from spark_bovw.archive.layouts.sample_paths import TABLE_NAMES
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.cutting import may_have_parts, with_parts
from spark_bovw.archive.reader import Reader, is_container
from spark_bovw.common.sequences import evenly

# Past either of these counts, only a sample is listed.
FILES = 50_000
MEMBERS = 20_000
_SAMPLE = 4000
_FOLDERS = 1000
_CONTAINERS = 256


def sample(archive: Archive, options: IngestOptions) -> tuple[list[Entry], bool]:
    """Return entries, and whether they are all. A container that a table names is not opened."""
    files = archive.few_files(options, FILES)
    is_whole = files is not None
    if files is None:
        files = _some_rows(archive, options) if archive.is_manifest else _some_files(archive)
    with Reader(archive.base, options) as reader:
        entries, is_listed = _entries_of(reader, files, is_manifest=archive.is_manifest)
        entries, is_cut = _with_some_parts(reader, entries)
    return entries, is_whole and is_listed and is_cut


def _with_some_parts(reader: Reader, entries: list[Entry]) -> tuple[list[Entry], bool]:
    """Cut some of the sources into parts, and return whether those are all."""
    sources: dict[str, list[Entry]] = defaultdict(list)
    found = []
    for entry in entries:
        # A manifest's rows for a container do not say where its members lie.
        if entry.size and may_have_parts(entry, reader.options):
            sources[entry.whole.image_id].append(entry)
        else:
            found.append(entry)
    opened = evenly(list(sources.values()), _CONTAINERS)
    is_whole = len(opened) == len(sources)
    for rows in opened:
        parts = list(with_parts(reader, rows))
        share = MEMBERS // len(opened)
        is_whole = is_whole and len(parts) <= share
        found += evenly(parts, share)
    return found, is_whole


def _entries_of(
    reader: Reader, files: list[SourceFile], *, is_manifest: bool
) -> tuple[list[Entry], bool]:
    is_whole = True
    containers = [file for file in files if is_container(file)]
    loose = [e for file in files if not is_container(file) for e in reader.entries(file)]
    if is_manifest:
        return [*loose, *(row for file in containers for row in file.wanted or ())], is_whole
    entries = sidecars.Sidecars(reader.options.label_field, reader.raw).applied(loose)
    opened = evenly(containers, _CONTAINERS)
    total_size = max(1, sum(file.size for file in opened))
    for file in opened:
        share = max(1, MEMBERS * file.size // total_size)
        limit = max(share, MEMBERS // len(opened))
        members = list(islice(reader.entries(file, limit), limit + 1))
        if len(members) > limit or members[-1].reason == UNLISTED:
            is_whole = False
        entries += members
    return entries, is_whole and len(opened) == len(containers)


def _some_rows(archive: Archive, options: IngestOptions) -> list[SourceFile]:
    first = list(islice(archive.rows(options), FILES))
    rows = sorted(evenly(first, _SAMPLE), key=lambda row: row.file)
    return list(named_files(archive.location, archive.base, rows))


def _some_files(archive: Archive) -> list[SourceFile]:
    """Sample the first few files of many folders at each level, plus label files and tables."""
    assert archive.walk
    level = [""]
    files: dict[str, SourceFile] = {}
    while level:
        folders = evenly(sorted(level), _FOLDERS)
        level = []
        for folder in folders:
            for child in islice(archive.walk.children(folder), max(16, _SAMPLE // len(folders))):
                path = join(folder, child.name)
                if child.is_folder:
                    level.append(path)
                else:
                    files[path] = SourceFile.of(path, child)
    endings = {splitext(path)[1] for path in files} & set(sidecars.ENDINGS)
    wanted = {splitext(path)[0] + ending for path in files for ending in endings}
    wanted |= {join(folder, name) for folder in {"", *map(dirname, files)} for name in TABLE_NAMES}
    for path in wanted - files.keys():
        if (found := (archive.base / path).stat()) and not found.is_folder:
            files[path] = SourceFile.of(path, found)
    return sorted(files.values())
