"""Where an archive's files are listed from: a folder, a manifest or one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from spark_bovw.archive import manifest
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.files import SourceFile
from spark_bovw.archive.named import named_files, read_labels
from spark_bovw.archive.walk import Walk
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError

PORTION = 10_000  # files that one process lists before it shares the work


@dataclass(frozen=True)
class Archive:
    location: Location
    base: Location
    """The folder that paths are relative to."""
    walk: Walk | None = None
    is_manifest: bool = False
    is_label_table: bool = False

    @classmethod
    def at(
        cls, images: Location, out: Location | None = None, outputs: frozenset[str] = frozenset()
    ) -> "Archive":
        """`outputs` are the names in `out` that are not to be listed."""
        if (found := images.stat()) is None:
            raise InputError(f"{images} does not exist")
        if out and images.resolved() == out.resolved():
            raise InputError("--out must differ from --images")
        if found.is_folder:
            return cls(images, images, Walk(images, out and out.resolved(), outputs))
        return cls(images, images.parent, None, images.name.lower().endswith(manifest.SUFFIXES))

    def label_table(self, table: Location) -> "Archive":
        """The images that a table labels, in this archive or outside it."""
        if (found := table.stat()) is None or found.is_folder:
            raise InputError(f"--labels {table} is not a file")
        return Archive(table, self.base, is_manifest=True, is_label_table=True)

    def rows(self) -> Iterator[Entry]:
        """A manifest's rows."""
        if self.is_label_table:
            return read_labels(self.location, self.base)
        return manifest.read_manifest(self.location)

    def few_files(self) -> list[SourceFile] | None:
        """Every file, by path; or None where they are too many for one process to hold."""
        if self.is_manifest:
            if len(rows := list(islice(self.rows(), PORTION))) == PORTION:
                return None
            rows.sort(key=lambda row: row.file)
            return list(named_files(self.location, self.base, rows))
        if self.walk is None:
            found = self.location.stat()
            return [SourceFile(self.location.name, found.size, found.modified)] if found else []
        if self.base.scheme:  # A store gives a folder in one piece, however wide it is.
            return None
        portion = list(islice(self.walk.portion([""], PORTION), PORTION))
        files = [each for each in portion if isinstance(each, SourceFile)]
        return sorted(files) if len(files) == len(portion) < PORTION else None
