"""A table that is kept as a log: segments that never change, and snapshots that name the live ones.

An index, `predict` and `duplicates` each keep one, so that a job pays only for what changed.
"""

from spark_bovw.ledger.changes import edited, mirrored, rewritten
from spark_bovw.ledger.public import PublicTable
from spark_bovw.ledger.reading import matching, rows_of
from spark_bovw.ledger.segments import Segment
from spark_bovw.ledger.state import Ledger, NoState
