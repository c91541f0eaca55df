"""An index on storage: an archive described once, with no label in any of it.

    images/  vectors/  summary.json     for users
    _index/ledger/                      each file's verdict and hash, and the chunk of its encodings
    _index/dictionaries-ID.npz
    _index/encodings/ID/                one channel's encodings; or the vectors, with their PCA
    _index/retained/                    lists of the encodings that no row points to
    _index/search/                      faiss files, and the vectors for a search by words
    _index/teachers/ID/                 the two towers that give the index its words
    _index/descriptors/ID/              only with extract.keep = "all"

A run keeps its own index in `stages/index`. One made with `--index` borrows that one's encodings.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spark_bovw.archive.parts.frames import HeldFrames
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import digest
from spark_bovw.common.records import from_json
from spark_bovw.common.types import Array
from spark_bovw.config.settings import Settings
from spark_bovw.errors import DamagedFileError
from spark_bovw.formats import indexes as earlier_format
from spark_bovw.index.describer import Describer
from spark_bovw.index.encodings import POINTER, EncodingStore, Root
from spark_bovw.index.pictures import NOTED
from spark_bovw.index.state import IndexState, IndexVersion, TextState
from spark_bovw.index.verdicts import BOOKKEEPING
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.ledger import Ledger
from spark_bovw.storage.location import Location

IMAGES = "images"
VECTORS = "vectors"
SUMMARY = "summary.json"
IN_RUN = "stages/index"

_REACHING = schema_of("file", "member", "part", offset=int, declared=bool)
INDEXED = schema_of(BOOKKEEPING, _REACHING, POINTER, NOTED, added=int)

_DICTIONARIES = re.compile(r"dictionaries-[0-9a-f]{16}\.npz")


class Learned(NamedTuple):
    dictionary: Dictionary
    seen: Array
    """The content hashes of the images that it was learned from. An erased image's is blank."""


@dataclass(frozen=True)
class IndexFolder:
    root: Location

    def __truediv__(self, name: str) -> Location:
        return self.internals / name

    @property
    def internals(self) -> Location:
        return self.root / "_index"

    @property
    def own_folders(self) -> list[Location]:
        """The index's own folders, in which no other file may be written."""
        return [self.root / name for name in (IMAGES, VECTORS, "_index")]

    def ledger(self) -> Ledger[IndexState]:
        ledger = Ledger.open(self / "ledger", IndexState)
        if ledger.state.versions:
            return ledger
        if state := earlier_format.read_state(self.internals, len(ledger.segments)):
            return replace(ledger, state=from_json(IndexState, state))
        return Ledger.open(self / "ledger", IndexState)  # It may have been converted just now.

    def encodings(self, ledger: Ledger[IndexState]) -> Root:
        return Root(self / "encodings", ledger.state.small_chunk_files)

    def dictionary_files(self) -> list[Location]:
        names = (child.name for child in self.internals.children())
        return [self / name for name in filter(_DICTIONARIES.fullmatch, names)]

    def descriptor_folders(self) -> list[Location]:
        return [self / "descriptors" / child.name for child in (self / "descriptors").children()]

    def kept_descriptors(self, settings: Settings) -> Location | None:
        if settings.extract.keep != "all":
            return None
        used = sorted(settings.used_descriptors)
        parts = used if any("." in name for name in used) else ()
        return self / "descriptors" / digest(settings.recipe.plain("channels"), *parts)

    def describer(
        self, base: Location, settings: Settings, frames: HeldFrames | None = None
    ) -> Describer:
        kept = self.kept_descriptors(settings)
        return Describer(base, settings.ingest, settings.recipe, kept, frames)

    def read(self, ledger: Ledger[IndexState] | None = None) -> "Snapshot | None":
        """Open the index at the given ledger's snapshot, or else the latest, if there is one."""
        ledger = ledger or self.ledger()
        if not ledger.state.versions:
            return None
        return self.read_version(ledger, ledger.state.versions[0])

    def read_version(self, ledger: Ledger[IndexState], version: IndexVersion) -> "Snapshot":
        settings = Settings.model_validate(version.settings)
        arrays = self._read_dictionaries(ledger, self / version.dictionaries)
        return Snapshot(
            folder=self,
            ledger=ledger,
            settings=settings,
            codebooks=Codebooks.from_arrays(settings.recipe, arrays),
            seen={name: arrays[f"{name}.seen"] for name in settings.channels},
            lenders=tuple(self.root / lender for lender in version.lenders),
            dictionaries=version.dictionaries,
            encodings=version.encodings,
            vectors=version.vectors,
        )

    def _read_dictionaries(self, ledger: Ledger, file: Location) -> dict[str, Array]:
        try:
            return file.read_arrays()
        except (FileNotFoundError, DamagedFileError) as error:
            if not ledger.is_latest():  # Another job has removed it, and the caller starts again.
                raise
            raise DamagedFileError(
                f"{file} is missing or damaged, and the encodings are useless without it. Restore "
                f"it from a backup, or delete {self.internals} and run the command that wrote it "
                "again, with its first options"
            ) from error


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """An index at one commit, or in a job's draft, under one of its versions. It never changes."""

    folder: IndexFolder
    ledger: Ledger[IndexState]
    settings: Settings
    codebooks: Codebooks
    seen: Mapping[str, Array]
    lenders: tuple[Location, ...] = ()
    """Other indexes' folders of encodings."""
    dictionaries: str = ""
    """The name of the file that holds the dictionaries."""
    encodings: Mapping[str, str] = field(default_factory=dict)
    """Each channel's folder."""
    vectors: str | None = None

    @property
    def state(self) -> IndexState:
        return self.ledger.state

    @property
    def version(self) -> IndexVersion:
        return IndexVersion(
            settings=self.settings.plain(),
            dictionaries=self.dictionaries,
            encodings=dict(self.encodings),
            vectors=self.vectors,
            lenders=[str(lender) for lender in self.lenders],
        )

    def versions(self) -> Iterator["Snapshot"]:
        """Yield this version, and then those with other settings, which may lack some images."""
        yield self
        for version in self._other_versions():
            yield self.folder.read_version(self.ledger, version)

    def state_when_described(self) -> IndexState:
        """The state that makes this the index's own version, with all images described."""
        versions = (self.version, *self._other_versions())
        return replace(self.state, versions=versions, is_described=True)

    def with_text(self, text: TextState | None) -> "Snapshot":
        return replace(self, ledger=replace(self.ledger, state=replace(self.state, text=text)))

    @property
    def is_described(self) -> bool:
        """Whether it has the encodings of all its snapshot's images."""
        return self.state.is_described and self.has_folders(self.state.versions[0].encodings)

    @property
    def base(self) -> Location:
        """The folder that its images' ids are relative to."""
        return Location.parse(self.state.base or str(self.ledger.images))

    @property
    def vocabulary(self) -> dict[str, Learned]:
        return {n: Learned(each, self.seen[n]) for n, each in self.codebooks.dictionaries.items()}

    @cached_property
    def lent(self) -> list[Ledger[IndexState]]:
        """The current ledgers of the indexes whose encodings this one borrows."""
        return [Ledger.open(lender.parent / "ledger", IndexState) for lender in self.lenders]

    @property
    def roots(self) -> tuple[Root, ...]:
        """Where to look for encodings: its own folder, and then its lenders'."""
        lent = zip(self.lenders, self.lent, strict=True)
        others = (Root(folder, ledger.state.small_chunk_files) for folder, ledger in lent)
        return self.folder.encodings(self.ledger), *others

    @property
    def store(self) -> EncodingStore:
        channels = self.settings.channels.items()
        sparse = {name for name, channel in channels if channel.encoder.is_histogram}
        return EncodingStore(self.roots, self.encodings, sparse)

    @property
    def vector_store(self) -> EncodingStore:
        assert self.vectors
        return EncodingStore(self.roots, {VECTORS: self.vectors})

    def under(self, settings: Settings) -> "Snapshot":
        """A copy with the same dictionaries, for settings that differ only in later stages."""
        codebooks = Codebooks(
            settings.recipe, {n: self.codebooks.dictionaries[n] for n in settings.channels}
        )
        return replace(self, settings=settings, codebooks=codebooks)

    def encodes(self, settings: Settings, channel: str) -> bool:
        """Whether it has this channel as these settings define it."""
        if channel not in self.settings.channels:
            return False
        return self.settings.encoding_settings(channel) == settings.encoding_settings(channel)

    def store_under(self, settings: Settings) -> EncodingStore | None:
        """The encodings of the latest version that has all these settings' channels, or None."""
        stores = (
            EncodingStore(self.roots, {name: each.encodings[name] for name in settings.channels})
            for each in self.versions()
            if each.encodings and all(each.encodes(settings, name) for name in settings.channels)
        )
        return next(stores, None)

    def store_for(self, codebooks: Codebooks, channels: Collection[str]) -> EncodingStore | None:
        """The stored encodings by a model's channel names, or None if the model's would differ."""
        folders = self.folders_by_identity()
        identities = {name: codebooks.identity(name) for name in channels}
        if not folders.keys() >= {*identities.values()}:
            return None
        return EncodingStore(self.roots, {name: folders[i] for name, i in identities.items()})

    def has_folders(self, encodings: Mapping[str, str]) -> bool:
        """Whether these are its channels' folders, whatever the channels are called."""
        return list(self.encodings.values()) == list(encodings.values())

    def folders_by_identity(self) -> dict[str, str]:
        """Map channel identities to folders. They are recomputed, as a release may add settings."""
        return {self.codebooks.identity(name): folder for name, folder in self.encodings.items()}

    def _other_versions(self) -> list[IndexVersion]:
        return [each for each in self.state.versions if not self.has_folders(each.encodings)]


def hashes_array(hashes: Sequence[str]) -> Array:
    return np.array(hashes, "S32")
