"""A stage's folder, and the manifest that marks it finished.

The folder is named by the stage's fingerprint, and results are deterministic. So whatever a killed
attempt left there can be kept, and two attempts alive at once write the same files.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError
from spark_bovw.store.models import FORMAT, read_versioned

Json = dict[str, Any]

_MANIFEST = "manifest.json"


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

    def has_earlier_result(self) -> bool:
        return bool(self.location.parent.children())

    def begin(self) -> None:
        """Discard a finished result that was damaged, and learn at once if writing will fail."""
        if (self / _MANIFEST).stat() and not self.manifest():
            self.location.delete()
        (self / ".started").write(b"")

    def commit(self, facts: Json, seconds: float) -> Json:
        """Write the manifest, and then drop the results of other settings or inputs."""
        files = self.files()
        manifest = {"format": FORMAT, "stage": self.stage, "fingerprint": self.fingerprint}
        manifest |= {"seconds": seconds, "files": digest(files), "bytes": sum(files.values())}
        (self / _MANIFEST).write_json(manifest | facts)
        for other in self.location.parent.children():
            if other.name != self.fingerprint:
                (self.location.parent / other.name).delete()
        return manifest | facts


def _walk(folder: Location, prefix: str) -> Iterator[tuple[str, int]]:
    for child in folder.children():
        if child.is_folder:
            yield from _walk(folder / child.name, f"{prefix}{child.name}/")
        elif child.name != _MANIFEST and not child.name.startswith("."):
            yield prefix + child.name, child.size
