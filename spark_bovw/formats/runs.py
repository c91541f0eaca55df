"""`run.json` as earlier releases wrote it."""

from itertools import pairwise

from spark_bovw.common.types import Json


def upgraded_run(stored: Json) -> Json:
    """Add what `run.json` has today. Label tables and groups were words of a command line."""
    if "labels" in stored:
        return stored
    ingested = dict(stored["stages"]["ingest"])
    # With no label table, a run had only the archive's own labels.
    had_tables = bool(ingested.get("label_changes"))
    ingested["folders_are_classes"] = None if had_tables else True
    options = list(pairwise(ingested.get("options", ())))
    return stored | {
        "labels": [
            {"source": value, "copy": None} for flag, value in options if flag == "--labels"
        ],
        "groups": dict(options).get("--groups"),
        "stages": stored["stages"] | {"ingest": ingested},
    }
