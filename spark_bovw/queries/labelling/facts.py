"""What is known of each image besides the answers: other labels, and other commands' results."""

from collections.abc import Sequence
from functools import partial
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.answers import holds_answers
from spark_bovw.archive.label_tables.folders import tables_in
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Json
from spark_bovw.engine import Engine, equals, write_table
from spark_bovw.index.pictures import PUBLIC_FACTS
from spark_bovw.labels.sources import PREDICTED
from spark_bovw.queries.index_labels import labels_of_index
from spark_bovw.queries.labelling.catalogue import Catalogue
from spark_bovw.queries.select.rows import ImageFilter
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import files_of
from spark_bovw.train.opening import open_finished

OWN_FACTS = schema_of("image_id", "known_label", "known_split", PUBLIC_FACTS)
_SHOWN = ("taken", "topic", "name", "probability", "novelty", "decision", "copy_of")


def read_facts(
    engine: Engine, index: Location, labels: Location, results: Sequence[Location]
) -> pa.Table:
    """A row of `OWN_FACTS` and of the `results`' columns for each image, in no fixed order."""
    snapshot = open_finished(index)
    joining = ImageFilter.of(results, None)
    tables = [table for table in tables_in(labels) if not holds_answers(table.name)]
    joined = (table.joined_schema() for table in joining.tables.values())
    schema = schema_of(OWN_FACTS, *joined)
    stored = schema.set(schema.get_field_index("taken"), pa.field("taken", pa.string()))

    def read(folder: Location) -> pa.Table:
        rows = joining.joined(engine, snapshot)
        known = labels_of_index(engine, index, snapshot, tables).of_images(rows)
        known = known.where(f"NOT {equals('label_source', PREDICTED)}")
        known = known.select("location", known_label="label", known_split="split")
        rows = rows.join(known, "location", how="left")
        write_table(rows, snapshot.ledger.accepted, folder, stored, in_parts=True)
        return pa.concat_tables(file.read_table() for file in files_of(folder)).cast(schema)

    with TemporaryDirectory(prefix="spark-bovw-") as name:
        folder = Location.parse(name)
        return engine.run(partial(read, folder / "facts"), folder)


def aligned(facts: pa.Table, catalogue: Catalogue) -> pa.Table:
    """Put the facts in the order of the catalogue's rows."""
    places = pc.index_in(catalogue.images["image_id"], facts["image_id"].combine_chunks())
    return facts.drop_columns("image_id").take(places).combine_chunks()


def described(facts: Json) -> dict[str, str]:
    """Those of one image's facts that a person may want beside it, as text."""
    shown = {name: facts.get(name) for name in _SHOWN}
    if facts.get("width"):
        shown["size"] = f"{facts['width']:,} by {facts['height']:,} pixels"
    if facts.get("flags"):
        shown["flags"] = ", ".join(facts["flags"])
    return {
        name: f"{value:.2f}" if isinstance(value, float) else str(value)
        for name, value in shown.items()
        if value is not None
    }
