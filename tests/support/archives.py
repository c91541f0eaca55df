"""Reading an archive as `ingest` does, without Spark."""

from spark_bovw.archive.layout import with_labels
from spark_bovw.archive.listing import list_archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.storage import Location
from spark_bovw.vision.prepare import Preparation
from tests.support.images import encoded, stripes

PNG = encoded(stripes(0, 0))


def survey(path, **options):
    """Each entry's verdict, by image id."""
    options, listing = IngestOptions(**options), list_archive(Location.parse(path))
    with Reader(listing.base, options) as reader:
        found = [entry for file in listing.files for entry in reader.entries(file)]
        found = found if listing.is_manifest else list(with_labels(lambda: found, options))
        judged = [
            reader.attempt(e, lambda d: Preparation().pixels(d, colour=False))[0] for e in found
        ]
    return {entry.image_id: entry for entry in judged}


def labels(path, **options):
    return {i: (e.label, e.split) for i, e in survey(path, **options).items() if e.status == "ok"}


def reasons(path, **options):
    return {name: entry.reason for name, entry in survey(path, **options).items()}
