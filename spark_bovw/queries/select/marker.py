"""One job at a time writes a data set's folder.

A local folder is locked, so a second job is refused. A store has no lock that ends with a killed
job. There the later job takes over, by naming its selection in the folder's marker, and the earlier
one stops when it sees that. If it was too late, it marks the data set as unfinished.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.errors import InputError
from spark_bovw.queries.select.summary import SelectionSummary
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import SELECTION


@dataclass(frozen=True)
class Marker:
    """The hidden file that says which selection a folder holds, or is being given."""

    out: Location
    selection: str
    """A digest of all that the job writes. Two jobs that write the same cannot mix."""

    def begin(self) -> None:
        self._mark(self.selection)

    def check(self) -> None:
        if not self._is_ours():
            raise self._overtaken()

    @contextmanager
    def writing(self, receipt: Location, vouched: pa.Table) -> Iterator[None]:
        """Write a receipt, and then, in the block, the files that it vouches for."""
        self.check()
        receipt.write_table(vouched)
        try:
            yield
        finally:
            if not self._is_ours():
                # The other job may have removed the receipt, which the next needs to tidy up.
                receipt.write_table(vouched)
                self._mark(None)
                raise self._overtaken()

    def finish(self, summary: SelectionSummary) -> None:
        self.check()
        marker = summary.to_json() | {"selection": self.selection, "finished": True}
        (self.out / SELECTION).write_json(marker)

    def _mark(self, selection: str | None) -> None:
        marker = {"format": FORMAT, "selection": selection, "finished": False}
        (self.out / SELECTION).write_json(marker)

    def _is_ours(self) -> bool:
        return bool((self.out / SELECTION).read_json().get("selection") == self.selection)

    def _overtaken(self) -> InputError:
        return InputError(
            f"another select has written to {self.out} at the same time. When it has ended, run "
            "the one that you want again"
        )
