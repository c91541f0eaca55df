"""The tables that users read, which are made from a ledger, a part for each segment.

A part is named by what it was made from, so it never changes, and a listing shows what is lacking.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.engine import Engine
from spark_bovw.formats.indexes import remove_list_of_parts
from spark_bovw.storage.endings import is_cut
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.tables import remove_parts

Maker = Callable[[], pa.Table]


@dataclass(frozen=True)
class PublicTable:
    folder: Location

    def part(self, origin: str) -> Location:
        """The file for a part. `origin` is a digest of all that decides the part's rows."""
        return self.folder / f"part-{int(origin, 16):020}.parquet"

    def update(self, engine: Engine, makers: Mapping[str, Maker]) -> None:
        """Write missing or cut parts, and remove others. A change marks the table unfinished."""
        wanted = {self.part(origin).name: make for origin, make in makers.items()}
        present = {child.name for child in self.folder.scan() if child.name.startswith("part-")}
        lacking = [
            (self.folder / name, make)
            for name, make in wanted.items()
            if name not in present or is_cut(self.folder / name)
        ]
        if lacking or present != wanted.keys():
            self.mark_unfinished()
            if lacking:
                engine.map(_write, lacking)
            remove_parts(self.folder, wanted.keys())
            remove_list_of_parts(self.folder)

    def mark_unfinished(self) -> None:
        (self.folder / SUCCESS).delete()

    def mark_finished(self) -> None:
        if not (self.folder / SUCCESS).stat():
            (self.folder / SUCCESS).write(b"")


def _write(part: tuple[Location, Maker]) -> None:
    file, make = part
    file.write_table(make(), dense=["vector"])
