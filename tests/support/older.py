"""An index's rows as they are in one from before edge widths and adjusted pictures."""

from spark_bovw.engine.choice import choose_engine
from spark_bovw.index.folder import IndexFolder
from spark_bovw.ledger.changes import edited
from spark_bovw.storage.location import Location


def without_newer_columns(index):
    folder = IndexFolder(Location.parse(index))
    engine = choose_engine()
    ledger = folder.ledger()
    engine.run(lambda: ledger.commit(edited(engine, ledger, _dropped)), folder / ".")
    return index


def _dropped(rows):
    return rows.drop_columns(["edge_width", "is_adjusted", "is_time_from_sidecar"])
