"""Where an archive's files are listed from: a folder, tables or one file."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, islice
from typing import Literal

from spark_bovw.archive.containers.parquet import image_columns
from spark_bovw.archive.delta import delta_table
from spark_bovw.archive.entries import OK, Entry, SourceFile
from spark_bovw.archive.label_tables.geojson import is_geojson
from spark_bovw.archive.label_tables.manifest import EXPORTS, SUFFIXES, Manifest, parts_of
from spark_bovw.archive.label_tables.rows import located, named_files
from spark_bovw.archive.lakes import refuse_other_tables
from spark_bovw.archive.layouts.sample_paths import is_likely_image
from spark_bovw.archive.only import is_below, places_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.archive.walk import Walk
from spark_bovw.errors import DamagedFileError, InputError, NoSuchColumnError
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location

PORTION = 10_000  # files that one process lists before it shares the work


@dataclass(frozen=True)
class Archive:
    location: Location
    base: Location
    """The folder that paths are relative to."""
    walk: Walk | None = None
    tables: tuple[Manifest, ...] = ()
    role: Literal["manifest", "labels", "beside"] | None = None
    """Whether the tables are the archive itself, came from `--labels`, or lie beside its images."""
    labelled: "Archive | None" = None
    """The archive that `--labels` is for."""
    only: tuple[str, ...] = ()
    """The places that `--only` names."""

    @classmethod
    def at(
        cls, images: Location, out: Location | None = None, outputs: frozenset[str] = frozenset()
    ) -> "Archive":
        """`outputs` are the names in `out` that are not to be listed."""
        if (found := images.stat()) is None:
            raise InputError(f"{images} does not exist")
        if out and images.resolved() == out.resolved():
            raise InputError("--out must differ from --images")
        if _is_table(images, is_folder=found.is_folder):
            is_apart = images.name.endswith(EXPORTS) and images.parent.name == "annotations"
            base = images.parent.parent if is_apart else images.parent  # as COCO lays them out
            return cls(images, base, tables=(Manifest(images),), role="manifest")
        if found.is_folder:
            return cls(images, images, Walk(images, out and out.resolved(), outputs))
        return cls(images, images.parent)

    def restricted(self, prefixes: Sequence[str]) -> "Archive":
        """Return the archive limited to the folders or files that `prefixes` name."""
        if prefixes and not (self.walk or self.is_manifest):
            raise InputError(
                f"--only names part of a folder or a table, and {self.location} is neither"
            )
        only = places_of(self.base, prefixes)
        return replace(self, walk=self.walk and replace(self.walk, only=only), only=only)

    @property
    def is_manifest(self) -> bool:
        return self.role is not None

    def label_table(self, table: Location) -> "Archive":
        """The images that a table labels, in this archive or outside it."""
        found = table.stat()
        if found is None:
            raise InputError(f"--labels {table} is not a file")
        is_table = _is_table(table, is_folder=found.is_folder)
        if found.is_folder and not is_table and not delta_table(table):
            refuse_other_tables(table)
            raise InputError(f"--labels {table} is not a file")
        return Archive(table, self.base, tables=(Manifest(table),), role="labels", labelled=self)

    def beside(self, tables: Sequence[Entry]) -> "Archive":
        """The images that some of this archive's own files label."""
        found = tuple(Manifest(self.base / e.file, e if e.member else None) for e in tables)
        return replace(self, location=found[0].file, tables=found, role="beside")

    def rows(self, options: IngestOptions) -> Iterator[Entry]:
        """Yield the tables' rows. Rows with no label are skipped, except in a manifest."""
        rows = chain.from_iterable(self._rows(table, options) for table in self.tables)
        return (r for r in rows if not self.only or is_below(r.location(self.base), self.only))

    def few_files(self, options: IngestOptions, limit: int = 0) -> list[SourceFile] | None:
        """Every file, by path; or None where they are too many for one process to hold."""
        limit = limit or PORTION
        if self.is_manifest:
            rows = list(islice(self.rows(options), limit))
            if len(rows) == limit:
                return None
            rows.sort(key=lambda row: row.file)
            return list(named_files(self.location, self.base, rows))
        if self.walk is None:
            found = self.location.stat()
            return [SourceFile.of(self.location.name, found)] if found else []
        portion = list(islice(self.walk.portion([""], limit), limit))
        files = [each for each in portion if isinstance(each, SourceFile)]
        return sorted(files) if len(files) == len(portion) < limit else None

    def _rows(self, table: Manifest, options: IngestOptions) -> Iterator[Entry]:
        if self.role == "manifest":  # Its labels override no others, and its paths stand as typed.
            rows = (row._replace(detail=None) for row in table.rows(options))
            return located(table, rows, [self.base], partial(self._images, table, options), None)
        starts = [table.file.parent]
        if self.role == "labels" and is_geojson(table.file):
            return iter(self._regions(table, options))
        if self.role == "labels":
            options = _for_labels(table, options)
            starts.append(self.base)
        elif not gives_labels(table, options):
            return self._groups_in(table, options)
        rows = (row for row in table.rows(options) if row.label is not None)
        return located(table, rows, starts, partial(self._images, table, options), self.base)

    def _regions(self, table: Manifest, options: IngestOptions) -> list[Entry]:
        from spark_bovw.archive.label_tables.regions import RegionTable

        starts = [table.file.parent, self.base]
        images = partial(self._images, table, options)
        return RegionTable(
            file=table.file,
            base=self.base,
            options=options,
            images=images,
            resolve=partial(located, table, starts=starts, images=images, base=self.base),
        ).rows()

    def _groups_in(self, table: Manifest, options: IngestOptions) -> Iterator[Entry]:
        """Yield the groups that a table with no labels gives. It may describe a larger archive."""
        if not gives_groups(table, options):
            return
        rows = (row._replace(split=None) for row in table.rows(options) if row.group)
        images = partial(self._images, table, options)
        found = located(table, rows, [table.file.parent], images, self.base)
        with ThreadPoolExecutor(THREADS) as pool:
            while some := list(islice(found, PORTION)):
                yield from compress(some, pool.map(lambda row: (self.base / row.file).stat(), some))

    def _images(self, table: Manifest, options: IngestOptions) -> Iterator[Entry]:
        """Yield the images to search when a table's paths are not found as typed."""
        archive = self.labelled or self
        folder = table.file.parent.path_from(self.base) if self.role == "beside" else ""
        files = archive.few_files(options) if not (archive.walk or archive.role) else None
        found = files or (archive.walk or Walk(self.base)).portion([folder or ""], 1 << 62)
        with Reader(self.base, options.without_labels) as reader:
            for file in (each for each in found if isinstance(each, SourceFile)):
                if not file.path.lower().endswith(".parquet"):
                    entries = reader.entries(file)
                    usable = (entry for entry in entries if entry.status == OK)
                    yield from (e for e in usable if is_likely_image(e) or options.cuts(e.image_id))


def gives_labels(table: Manifest, options: IngestOptions) -> bool:
    """Whether the table has labels. One found by its name may hold captions or other data."""
    with suppress(NoSuchColumnError):
        columns = table.columns(options)
        return columns.label is not None or bool(columns.classes)
    return False


def gives_groups(table: Manifest, options: IngestOptions) -> bool:
    """Whether a table that was found by its name says whose each image is."""
    with suppress(NoSuchColumnError):
        columns = table.columns(options)
        return table.member is None and (columns.group is not None or bool(columns.usual_groups))
    return False


def _for_labels(table: Manifest, options: IngestOptions) -> IngestOptions:
    """Choose the options for a `--labels` table, and refuse one that labels no image.

    The settings may name the archive's own columns, while this table has the usual ones.
    """
    usual = options.model_copy(update={"label_field": "label", "path_field": None})
    chosen = usual if not gives_labels(table, options) and gives_labels(table, usual) else options
    if not any(row.label is not None for row in table.rows(chosen)):
        others = ", ".join(table.columns(chosen).others)
        remedy = f"set ingest.label_field to one of {others}"
        raise InputError(
            f"{table} gives no image a label; "
            + (remedy if others else "it needs the columns path and label")
        )
    return chosen


def _is_table(place: Location, *, is_folder: bool) -> bool:
    name = place.name.lower()
    if name.endswith(".numbers"):
        raise InputError(f'{place} is a Numbers file; export it to Excel, or to "CSV UTF-8"')
    delta = delta_table(place) if is_folder else None
    if delta:
        return not image_columns(delta.schema)
    if is_folder and name.endswith(".parquet"):
        refuse_other_tables(place)
    parts = parts_of(place) if name.endswith(".parquet") else []
    if parts:
        with suppress(DamagedFileError):  # It is then a damaged container.
            return not image_columns(parts[0].read_schema())
    return name.endswith(SUFFIXES) and not is_folder
