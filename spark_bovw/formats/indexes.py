"""An index of format 2, which kept its state in `_index/index.json`, beside its ledger."""

from spark_bovw.common.types import Json
from spark_bovw.formats.ledgers import read_parts
from spark_bovw.storage.location import FORMAT, Location, read_versioned

_STATE = "index.json"


def read_state(internals: Location, whole_parts: int) -> Json | None:
    """Return its state as a snapshot would store it; None if this is no index of format 2.

    `whole_parts` is the number of its ledger's parts that can be read.
    """
    if not (internals / _STATE).stat():
        return None
    stored = read_versioned(internals / _STATE)
    if "dictionaries" not in stored:
        return None
    ledger = read_parts(internals / "ledger")
    is_whole = ledger is not None and len(ledger.parts) == whole_parts
    is_described = is_whole and ledger is not None and stored["finished"] == ledger.id
    return {"versions": [stored, *stored.get("earlier", ())], "is_described": is_described}


def mark_as_converted(internals: Location) -> None:
    """Leave an `index.json` by which a release of format 2 refuses the folder."""
    (internals / _STATE).ensure_json({"format": FORMAT, "settings": {}})


def remove_checkpoints(internals: Location) -> None:
    """Remove what an unfinished job of format 2 has left."""
    (internals / "stages").delete()


def remove_list_of_parts(table: Location) -> None:
    """Format 2 listed the parts of each of the users' tables in a file."""
    (table / "_parts.json").delete()
