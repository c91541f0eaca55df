"""Frames that a job holds between checking and describing them, so a video is decoded once."""

from dataclasses import dataclass

from spark_bovw.archive.entries import Entry, KeyedBytes
from spark_bovw.storage.location import Location

_USUAL_BYTES = 1 << 17


@dataclass(frozen=True)
class HeldFrames:
    """A frame that is missing here is read from its video again."""

    folder: Location

    def keep(self, frame: KeyedBytes) -> None:
        self._file(frame.key).write(frame)

    def entry_for(self, entry: Entry, key: str | None) -> Entry | None:
        """Where the frame would be held, if the entry is one."""
        if key is None or not (entry.part or "").startswith("t="):
            return None
        return Entry(str(self._file(key)), size=_USUAL_BYTES)

    def _file(self, key: str) -> Location:
        return self.folder / f"{key[:2]}/{key}.jpg"
