"""Reading an archive as `ingest` does, without Spark."""

from spark_bovw.archive.layout import Layout
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.storage import Location
from spark_bovw.vision.prepare import Preparation
from tests.support.images import encoded, stripes

PNG = encoded(stripes(0, 0))


def survey(path, **options):
    """Each entry's verdict, by image id."""
    options, archive = IngestOptions(**options), Archive.at(Location.parse(path))
    with Reader(archive.base, options) as reader:
        found = [entry for file in archive.few_files() for entry in reader.entries(file)]
        layout = Layout() if archive.is_manifest else Layout.of(found)
        found = [layout.labelled(entry, options) for entry in found]
        judged = [
            reader.attempt(e, lambda d: Preparation().pixels(d, colour=False))[0] for e in found
        ]
    return {entry.image_id: entry for entry in judged}


def labels(path, **options):
    return {i: (e.label, e.split) for i, e in survey(path, **options).items() if e.status == "ok"}


def reasons(path, **options):
    return {name: entry.reason for name, entry in survey(path, **options).items()}
