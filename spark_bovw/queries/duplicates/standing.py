"""What each file stands for by its place in the archive: its label, and its companions.

An index knows nothing of these, and they can change while it does not. So the archive is listed.
"""

from spark_bovw.archive.listing import Archive
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.engine import Table, read_table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Index
from spark_bovw.index.listing import Listing
from spark_bovw.queries.duplicates.companions import LISTED, listed_beside, with_companions
from spark_bovw.storage.location import Location
from spark_bovw.train import labels
from spark_bovw.train.runs import INVENTORY

STANDING = schema_of(labels=list[str], is_stated=bool, has_companion=bool)
"""`labels` has what the archive and any run call the file. Tags are joined as in any label."""


def digested(batches: Batches) -> Batches:
    """Add `standing`, a digest of `STANDING`, which is stored to show later if that has changed."""
    for rows in batches:
        yield with_columns(rows, standing=[*map(digest, rows.select(STANDING.names).to_pylist())])


def with_standing(files: Table, images: Table, index: Index, given: Location) -> Table:
    """Add the columns of `STANDING` to some cached files of an index.

    `images` has all its accepted files. `given` is the folder that the user named: perhaps a run's.
    """
    listed, known = _listed(files, index)
    if (inventory := given / INVENTORY).stat():
        own = read_table(files.engine, inventory, schema_of("location", "label"))
        new = own.where("label IS NOT NULL").join(known, "location", "label", how="anti")
        known = known.union(new.with_columns(is_stated="true"))
    known = known.join(files, "location", how="semi").group_by(
        "location", labels="sort_array(array_agg(label))", is_stated="max(is_stated)"
    )
    accompanied = with_companions(listed, images).with_columns(has_companion="true")
    rows = files.join(known, "location", how="left").join(accompanied, "location", how="left")
    return rows.with_columns(
        is_stated="coalesce(is_stated, false)", has_companion="coalesce(has_companion, false)"
    )


def _listed(files: Table, index: Index) -> tuple[Table, Table]:
    """Rows of `LISTED` for the archive's files, and `location`, `label` and `is_stated`."""
    place, options = Location.parse(str(index.ledger.images)), index.settings.ingest
    count = index.ledger.accepted
    try:
        archive = Archive.at(place)
        entries, layout = labels.of_archive(Listing(files.engine, archive, options))
        entries = entries.select(*LISTED.names, "label").cache()
    except InputError as error:
        log.warning("the archive's labels cannot be read, so no file in it is spare: %s", error)
        return listed_beside(files, count), files.select(
            "location", label="location", is_stated="true"
        )
    is_stated = options.label_pattern or layout.tables or not layout.may_be_overruled(options)
    known = entries.where("label IS NOT NULL").select(
        "location", "label", is_stated=str(bool(is_stated))
    )
    listed = entries.select(*LISTED.names)
    if not archive.walk:  # A table names the images alone.
        listed = listed.union(listed_beside(files, count))
    return listed, known
