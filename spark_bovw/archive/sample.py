"""Listing an archive's entries in one process: all of them, or a sample if it is large."""

from itertools import islice
from posixpath import dirname, join, splitext

from spark_bovw.archive.entries import UNLISTED, Entry, SourceFile
from spark_bovw.archive.label_tables.rows import named_files
from spark_bovw.archive.layouts import sidecars
from spark_bovw.archive.layouts.sample_paths import TABLE_NAMES
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader, is_container
from spark_bovw.common.sequences import evenly

FILES, MEMBERS = 50_000, 20_000  # Past these, it is a sample.
_SAMPLE, _FOLDERS, _CONTAINERS = 4000, 1000, 256


def sample(archive: Archive, options: IngestOptions) -> tuple[list[Entry], bool]:
    """Return entries, and whether they are all. A container that a table names is not opened."""
    files = archive.few_files(options, FILES)
    is_whole = files is not None
    if files is None:
        files = _some_rows(archive, options) if archive.is_manifest else _some_files(archive)
    with Reader(archive.base, options) as reader:
        containers = [file for file in files if is_container(file)]
        loose = [e for file in files if not is_container(file) for e in reader.entries(file)]
        if archive.is_manifest:
            return [*loose, *(row for file in containers for row in file.wanted or ())], is_whole
        entries = sidecars.Sidecars(options.label_field, reader.raw).applied(loose)
        for file in (opened := evenly(containers, _CONTAINERS)):
            share = max(1, MEMBERS * file.size // max(1, sum(each.size for each in opened)))
            limit = max(share, MEMBERS // len(opened))
            members = list(islice(reader.entries(file, limit), limit + 1))
            is_whole &= len(members) <= limit and members[-1].reason != UNLISTED
            entries += members
    return entries, is_whole and len(opened) == len(containers)


def _some_rows(archive: Archive, options: IngestOptions) -> list[SourceFile]:
    rows = sorted(evenly(list(islice(archive.rows(options), FILES)), _SAMPLE), key=lambda r: r.file)
    return list(named_files(archive.location, archive.base, rows))


def _some_files(archive: Archive) -> list[SourceFile]:
    """Sample the first few files of many folders at each level, plus label files and tables."""
    assert archive.walk
    level, files = [""], dict[str, SourceFile]()
    while level:
        folders, level = evenly(sorted(level), _FOLDERS), []
        for folder in folders:
            for child in islice(archive.walk.children(folder), max(16, _SAMPLE // len(folders))):
                if child.is_folder:
                    level.append(join(folder, child.name))
                else:
                    path = join(folder, child.name)
                    files[path] = SourceFile.of(path, child)
    endings = {ending for path in files if (ending := splitext(path)[1]) in sidecars.ENDINGS}
    wanted = {splitext(path)[0] + ending for path in files for ending in endings}
    wanted |= {join(folder, name) for folder in {"", *map(dirname, files)} for name in TABLE_NAMES}
    for path in wanted - files.keys():
        if (found := (archive.base / path).stat()) and not found.is_folder:
            files[path] = SourceFile.of(path, found)
    return sorted(files.values())
