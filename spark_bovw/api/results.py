"""Tables of results, for Arrow, pandas, Spark and a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from spark_bovw.api.arguments import Saved
from spark_bovw.errors import InputError
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.tables import files_of, read_batches

if TYPE_CHECKING:
    import pandas as pd

    from spark_bovw.api.overviews import Overview
    from spark_bovw.api.previews import Gallery

Summary = Mapping[str, Any]
"""The values of a JSON file that the manual describes."""
PartReader = Callable[[], Iterable[pa.Table]]
"""Reads one part of a table, here or on an executor. It gives at least one batch."""


class Tabular(ABC):
    """Rows about images. They are read only when they are asked for."""

    @abstractmethod
    def _parts(self) -> Sequence[PartReader]: ...

    def _batches(self) -> Iterator[pa.Table]:
        for read in self._parts():
            yield from read()

    def to_arrow(self) -> pa.Table:
        """All rows, in this process's memory."""
        return pa.concat_tables(self._batches(), promote_options="default")

    def to_pandas(self) -> "pd.DataFrame":
        """All rows, in this process's memory."""
        return self.to_arrow().to_pandas()

    def to_spark(self) -> Any:
        """A DataFrame in the active Spark session, or in a new local one. Executors read it."""
        from spark_bovw.engine.spark.frames import data_frame, users_session

        session = users_session()  # Its properties may hold the credentials of the store.
        return data_frame(session, self._parts())


class ResultTable(Saved, Tabular):
    """What `audit`, `duplicates`, `topics`, `select`, `review` or `export` wrote."""

    def __init__(
        self,
        location: Location,
        *,
        title: str,
        summary: Summary,
        overview: "Overview",
        parts: Callable[[], Sequence[PartReader]],
        gallery: Callable[[Iterable[pa.Table]], "Gallery"],
    ) -> None:
        """`gallery` chooses the thumbnails from the table's batches."""
        super().__init__(location)
        self.summary = summary
        self.overview = overview
        self._title = title
        self._list_parts = parts
        self._gallery = gallery

    def _parts(self) -> Sequence[PartReader]:
        return self._list_parts()

    def _repr_html_(self) -> str:
        from spark_bovw.api.previews import preview_html

        return preview_html(self._title, self.overview, self._gallery(self._batches()))


def stored_parts(table: Location) -> list[PartReader]:
    """The parts of a Parquet table, which is one file or a finished folder of files."""
    found = table.stat()
    if found is None or (found.is_folder and not (table / SUCCESS).stat()):
        raise InputError(f"{table} is missing or unfinished; run the job that writes it again")
    return [partial(read_batches, file) for file in files_of(table)]


def held_parts(rows: pa.Table) -> list[PartReader]:
    """The one part of a table that is in memory."""
    return [partial(iter, [rows])]
