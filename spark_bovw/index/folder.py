"""An index on storage: an archive described once, with no label in any of it.

    images/  vectors/  summary.json     for users
    _index/index.json                   the settings, and the names of what follows
    _index/dictionaries-ID.npz
    _index/ledger/                      each file's verdict and hash, and the chunk of its encodings
    _index/departed/                    the chunks of images that have left, until a job succeeds
    _index/stages/                      the checkpoints of an update, until it succeeds
    _index/encodings/ID/                one channel's encodings; or the vectors, with their PCA
    _index/descriptors/ID/              only with extract.keep = "all"

What was described under other settings stays, and `index.json` names it under `earlier`: saved
models and other runs may need it, and going back to those settings then costs nothing.

A run keeps its own in `stages/index`. One made with `--index` borrows that index's encodings.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive import entries
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import content_id, digest
from spark_bovw.common.types import Array, Json
from spark_bovw.config.settings import Settings
from spark_bovw.index.describer import Describer
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.ledger import BOOKKEEPING, Ledger
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.storage.location import FORMAT, Location, read_versioned

IMAGES, VECTORS, SUMMARY = "images", "vectors", "summary.json"
IN_RUN = "stages/index"

_REACHING = schema_of("file", "member", size=int, offset=int, declared=bool)
INDEXED = schema_of(BOOKKEEPING, _REACHING, POINTER, signature=bytes)
_PUBLIC = ["image_id", "location", "hash", "status", "reason", "detail"]

_OURS = re.compile(r"[0-9a-f]{16}|dictionaries-[0-9a-f]{16}\.npz")


class Learned(NamedTuple):
    dictionary: Dictionary
    seen: Array
    """The content hashes of the images that it was learned from."""


@dataclass(frozen=True)
class IndexFolder:
    root: Location

    def __truediv__(self, name: str) -> Location:
        return self.root / "_index" / name

    @property
    def places(self) -> list[Location]:
        """Where no other file may be written."""
        return [self.root / name for name in (IMAGES, VECTORS, "_index")]

    @property
    def departed(self) -> Location:
        return self / "departed"

    def ledger(self) -> Ledger:
        return Ledger.open(self / "ledger")

    def kept_descriptors(self, settings: Settings) -> Location | None:
        if settings.extract.keep != "all":
            return None
        used = sorted(settings.used_descriptors)
        parts = used if any("." in name for name in used) else ()
        return self / "descriptors" / digest(settings.recipe.plain("channels"), *parts)

    def describer(self, base: Location, settings: Settings) -> Describer:
        return Describer(base, settings.ingest, settings.recipe, self.kept_descriptors(settings))

    def stored_settings(self) -> Settings | None:
        file = self / "index.json"
        return Settings.model_validate(read_versioned(file)["settings"]) if file.stat() else None

    def read(self) -> "Index | None":
        file = self / "index.json"
        return self.opened(read_versioned(file)) if file.stat() else None

    def opened(self, values: Json) -> "Index":
        settings = Settings.model_validate(values["settings"])
        arrays = (self / values["dictionaries"]).read_arrays()
        codebooks = Codebooks.from_arrays(settings.recipe, arrays)
        seen = {name: arrays[f"{name}.seen"] for name in settings.channels}
        lenders = tuple(self.root / lender for lender in values["lenders"])
        rest = [values[key] for key in ("encodings", "vectors", "finished")]
        rest.append(tuple(values.get("earlier", ())))
        return Index(self, settings, codebooks, seen, lenders, *rest)


@dataclass(frozen=True)
class Index:
    folder: IndexFolder
    settings: Settings
    codebooks: Codebooks
    seen: Mapping[str, Array]
    lenders: tuple[Location, ...] = ()
    """Other indexes' folders of encodings."""
    encodings: Mapping[str, str] = field(default_factory=dict)
    """Each channel's folder."""
    vectors: str | None = None
    finished: str | None = None
    """The id of the ledger, if all its images are described."""
    earlier: tuple[Json, ...] = ()
    """What `index.json` held under other settings, the latest first."""

    @classmethod
    def begin(
        cls,
        folder: IndexFolder,
        settings: Settings,
        vocabulary: Mapping[str, Learned],
        lender: "Index | None",
    ) -> "Index":
        """Commit these dictionaries. A channel that is here or lent keeps its files."""
        dictionaries = {name: vocabulary[name].dictionary for name in settings.channels}
        codebooks, earlier = Codebooks(settings.recipe, dictionaries), folder.read()
        own = list(earlier.versions()) if earlier else []
        sources = [*own, *filter(None, [lender])]
        known = {i: name for each in sources for i, name in each._folders_by_identity().items()}
        identities = {name: codebooks.identity(name) for name in settings.channels}
        encodings = {name: known.get(each, each) for name, each in identities.items()}
        folders = [*encodings.values()]
        alike = [each for each in sources if [*each.encodings.values()] == folders]
        index = cls(
            folder,
            settings,
            codebooks,
            {name: vocabulary[name].seen for name in settings.channels},
            lender.lent_to(folder) if lender else earlier.lenders if earlier else (),
            encodings,
            next((each.vectors for each in alike if each.vectors), None),
            earlier.finished if earlier and any(each is earlier for each in alike) else None,
            tuple(each._described() for each in own if [*each.encodings.values()] != folders),
        )
        return index.saved()

    def versions(self) -> Iterator["Index"]:
        """Itself, and then itself under its earlier settings, which may lack newer images."""
        yield self
        yield from map(self.folder.opened, self.earlier)

    @property
    def vocabulary(self) -> dict[str, Learned]:
        return {n: Learned(each, self.seen[n]) for n, each in self.codebooks.dictionaries.items()}

    @property
    def dictionaries_id(self) -> str:
        return content_id(None, self._arrays())

    @property
    def roots(self) -> tuple[Location, ...]:
        return self.folder / "encodings", *self.lenders

    @property
    def store(self) -> EncodingStore:
        channels = self.settings.channels.items()
        sparse = {name for name, channel in channels if channel.encoder.is_histogram}
        return EncodingStore(self.roots, self.encodings, sparse)

    def under(self, settings: Settings) -> "Index":
        """With the same dictionaries, for settings that differ only in what follows them."""
        codebooks = Codebooks(
            settings.recipe, {n: self.codebooks.dictionaries[n] for n in settings.channels}
        )
        return replace(self, settings=settings, codebooks=codebooks)

    def encodes(self, settings: Settings, channel: str) -> bool:
        own, wanted = self.settings, settings.encoding_settings(channel)
        return channel in own.channels and own.encoding_settings(channel) == wanted

    def store_for(self, codebooks: Codebooks, channels: Collection[str]) -> EncodingStore | None:
        """The encodings under a model's names for them; None unless it would give the same."""
        folders = self._folders_by_identity()
        identities = {name: codebooks.identity(name) for name in channels}
        if not folders.keys() >= {*identities.values()}:
            return None
        return EncodingStore(self.roots, {name: folders[i] for name, i in identities.items()})

    def lent_to(self, folder: IndexFolder) -> tuple[Location, ...]:
        return tuple(root for root in self.roots if root != folder / "encodings")

    def is_finished(self) -> bool:
        return self.finished == self.folder.ledger().id

    def saved(self, **changes: str | None) -> "Index":
        index, file = replace(self, **changes), self.folder / "index.json"  # type: ignore[arg-type]
        values = index._plain()
        if not (self.folder / values["dictionaries"]).stat():
            (self.folder / values["dictionaries"]).write_arrays(self._arrays())
        if not file.stat() or file.read_json() != values:
            file.write_json(values)
        return index

    def tidy(self) -> None:
        """Remove what no settings name, such as the vectors from before the PCA was refitted."""
        used = {
            name
            for each in (self._described(), *self.earlier)
            for name in (*each["encodings"].values(), each["vectors"], each["dictionaries"])
        }
        for folder in (self.folder / name for name in (".", "encodings")):
            for child in folder.children():
                if _OURS.fullmatch(child.name) and child.name not in used:
                    (folder / child.name).delete()

    def _folders_by_identity(self) -> dict[str, str]:
        """Identities are computed afresh, so that they survive settings that later versions add."""
        return {self.codebooks.identity(name): folder for name, folder in self.encodings.items()}

    def _arrays(self) -> dict[str, Array]:
        return self.codebooks.arrays() | {f"{name}.seen": each for name, each in self.seen.items()}

    def _plain(self) -> Json:
        earlier = {"earlier": list(self.earlier)} if self.earlier else {}
        return {"format": FORMAT, **self._described(), **earlier}

    def _described(self) -> Json:
        return {
            "settings": self.settings.plain(),
            "dictionaries": f"dictionaries-{self.dictionaries_id}.npz",
            "lenders": list(map(str, self.lenders)),
            "encodings": dict(self.encodings),
            "vectors": self.vectors,
            "finished": self.finished,
        }


def public_rows(indexed: pa.Table) -> pa.Table:
    return indexed.filter(pc.field("status") != entries.IGNORED).select(_PUBLIC)


def hashes_array(hashes: Sequence[str]) -> Array:
    return np.array(hashes, "S32")
