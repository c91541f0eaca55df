"""Reading an archive as `ingest` does, without Spark."""

import re
from itertools import product

from spark_bovw.archive.inspection import inspect
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.storage.location import Location
from spark_bovw.vision.prepare import Preparation
from tests.support.images import encoded, stripes, write_folder

PNG = encoded(stripes(0, 0))


def reading(path, *tables, **options):
    archive = Archive.at(Location.parse(path))
    tables = [archive.label_table(Location.parse(table)) for table in tables]
    return inspect(archive, tables, IngestOptions(**options))


def counts(path, *tables, **options):
    """By "side/label", where either may be empty."""
    found = reading(path, *tables, **options).counts
    return {f"{side or ''}/{label or ''}": count for (side, label), count in found.items()}


def tree(folder, names):
    """An image at each of the paths, in which {a,b} stands for both."""
    return write_folder(folder, dict.fromkeys(expanded(names), PNG))


def expanded(names):
    for name in names.split():
        parts = [part.split(",") for part in re.split("[{}]", name)]
        yield from map("".join, product(*parts))


def survey(path, **options):
    """Each entry's verdict, by image id."""
    options = IngestOptions(**options)
    archive = Archive.at(Location.parse(path))
    with Reader(archive.base, options) as reader:
        found = [entry for file in archive.few_files(options) for entry in reader.entries(file)]
        layout = reading(path, **options.plain()).layout
        found = [layout.labelled(entry, options) for entry in found]
        attempts = [reader.attempt(entry, _decode) for entry in found]
    return {verdict.image_id: verdict for verdict, _ in attempts}


def _decode(data):
    return Preparation().pixels(data, colour=False)


def labels(path, **options):
    entries = survey(path, **options).values()
    return {each.image_id: (each.label, each.split) for each in entries if each.status == "ok"}


def reasons(path, **options):
    return {name: entry.reason for name, entry in survey(path, **options).items()}
