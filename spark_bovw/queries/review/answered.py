"""What people have labelled already, by the tables that `review --labels` names."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import is_tagged
from spark_bovw.archive.label_tables.folders import tables_at
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import schema_of
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.listing import Listing
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.queries.review.picks import ONE_LABEL
from spark_bovw.storage.location import Location
from spark_bovw.train import labels

_LOCATIONS = schema_of("location")


@dataclass(frozen=True)
class Answered:
    locations: pa.Array
    """Of the images that a person has labelled. A prediction that nobody edited does not count."""
    classes: Sequence[str]

    @classmethod
    def read(
        cls, given: Sequence[Location], images: Location, options: IngestOptions, engine: Engine
    ) -> "Answered":
        """Read the tables as a run on the archive `images` does."""
        if not given:
            return cls(pa.array([], pa.string()), [])
        archive = Archive.at(images)
        tables = [archive.label_table(table) for table in tables_at(given)]

        def attempt() -> "Answered":
            listings = [Listing(engine, table, options) for table in tables]
            nothing = engine.table(FOUND.empty_table())
            nothing = nothing.with_columns(label_source=engine.null(pa.string()))
            stated, _ = labels.overlaid(nothing, listings)
            latest = stated.where("label IS NOT NULL AND NOT coalesce(is_guess, false)")
            names = latest.select("label").distinct().top(MAX_CLASSES, "label").rows()
            classes = [row.label for row in names]
            if any(map(is_tagged, classes)):
                raise InputError(f"--labels gives images several tags. {ONE_LABEL}")
            locations = latest.select("location").collect(_LOCATIONS)["location"]
            return cls(locations.combine_chunks(), classes)

        return engine.run(attempt, None)

    def others(self, rows: pa.Table) -> pa.Table:
        """Return the rows whose `location` no person has labelled."""
        return rows.filter(pc.invert(pc.is_in(rows["location"], self.locations)))
