"""A task that lists a folder. Workers can import it from here."""

import pyarrow as pa


def names_in(folder):
    yield pa.table({"name": [child.name for child in folder.children()]})
