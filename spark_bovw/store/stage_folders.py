"""A stage's folder, and the manifest that marks it finished.

The folder is named by the stage's fingerprint, and results are deterministic. So two attempts alive
at once write the same files.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.store.formats import FORMAT, read_versioned

_MANIFEST = "manifest.json"
_FINGERPRINT = re.compile("[0-9a-f]{16}")


@dataclass(frozen=True)
class StageFolder:
    out: Location
    stage: str
    fingerprint: str

    @property
    def location(self) -> Location:
        return self.out / "stages" / self.stage / self.fingerprint

    def __truediv__(self, name: str) -> Location:
        return self.location / name

    def files(self) -> dict[str, int]:
        """The size of each whole data file."""
        return dict(_walk(self.location, ""))

    def manifest(self) -> Json | None:
        """The manifest, if the stage finished and its files are as it left them."""
        try:
            manifest = read_versioned(self / _MANIFEST)
        except (FileNotFoundError, InputError):
            return None
        return manifest if manifest.get("files") == digest(self.files()) else None

    def others(self) -> list[Location]:
        """The results of other settings or inputs."""
        names = filter(_FINGERPRINT.fullmatch, (c.name for c in self.location.parent.children()))
        return [self.location.parent / name for name in names if name != self.fingerprint]

    def begin(self) -> None:
        """Outdate the others, discard a damaged result, and learn at once if writing will fail."""
        if (self / _MANIFEST).stat() and not self.manifest():
            self.location.delete()
        (self / ".started").write(b"")
        for other in self.others():
            (other / _MANIFEST).delete()

    def commit(self, facts: Json, seconds: float) -> Json:
        files = self.files()
        manifest = {"format": FORMAT, "stage": self.stage, "fingerprint": self.fingerprint}
        manifest |= {"seconds": seconds, "files": digest(files), "bytes": sum(files.values())}
        (self / _MANIFEST).write_json(manifest | facts)
        return manifest | facts

    def remove_others(self, keep: Collection[Location] = ()) -> None:
        for other in self.others():
            if other not in keep:
                other.delete()


def _walk(folder: Location, prefix: str) -> Iterator[tuple[str, int]]:
    for child in folder.children():
        if child.is_folder:
            yield from _walk(folder / child.name, f"{prefix}{child.name}/")
        elif child.name != _MANIFEST and not child.name.startswith("."):
            yield prefix + child.name, child.size
