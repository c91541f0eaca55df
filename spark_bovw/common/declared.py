"""The list of derived tables. A new query adds its line here.

They are named and not imported, so that a command loads them only if it needs to know them all.
"""

from pkgutil import resolve_name
from typing import Any

TABLES = [
    "spark_bovw.predict.table:PredictionTable",
    "spark_bovw.queries.duplicates.table:DuplicatesTable",
    "spark_bovw.queries.topics.table:TopicsTable",
    "spark_bovw.queries.audit.table:AuditTable",
]


def load_declarations() -> list[Any]:
    """Import the subclasses of `tables.table.DerivedTable`."""
    return [resolve_name(name) for name in TABLES]
