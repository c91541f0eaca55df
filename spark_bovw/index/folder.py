"""An index on storage: an archive described once, with no label in any of it.

    images/  vectors/  summary.json     for users
    _index/ledger/                      each file's verdict and hash, and the chunk of its encodings
    _index/dictionaries-ID.npz
    _index/encodings/ID/                one channel's encodings; or the vectors, with their PCA
    _index/retained/                    lists of the encodings that no row points to
    _index/search/                      faiss files, and the vectors for a search by words
    _index/teachers/ID/                 the two towers that give the index its words
    _index/descriptors/ID/              only with extract.keep = "all"
    _index/index.json                   format 2's settings; or a mark that keeps that release out

The ledger's snapshot also has the `versions`: each is some settings, with the names of their
dictionaries and encodings. The first is the index's own. The others stay, since saved models and
runs may need them, and going back to their settings then costs nothing.

Its other facts are `is_described`, whether the first version has every image's encodings; `base`;
`lists`, the archive, once all of it has been listed; `grown`, `tail` and `checked`, for
`chunks.py`; `words`, for `words.py`; and in a run, `stands_for`: the index that has the unlabelled
images that it left out.

A run keeps its own index in `stages/index`. One made with `--index` borrows that one's encodings.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import content_id, digest
from spark_bovw.common.types import Array, Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.describer import Describer
from spark_bovw.index.encodings import POINTER, EncodingStore, Root
from spark_bovw.index.pictures import NOTED
from spark_bovw.index.verdicts import BOOKKEEPING
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.ledger import Ledger
from spark_bovw.storage.location import Location, read_versioned

IMAGES, VECTORS, SUMMARY = "images", "vectors", "summary.json"
IN_RUN = "stages/index"

_REACHING = schema_of("file", "member", offset=int, declared=bool)
INDEXED = schema_of(BOOKKEEPING, _REACHING, POINTER, NOTED, added=int)

_VERSION = ("settings", "dictionaries", "lenders", "encodings", "vectors")
_DICTIONARIES = re.compile(r"dictionaries-[0-9a-f]{16}\.npz")


class Learned(NamedTuple):
    dictionary: Dictionary
    seen: Array
    """The content hashes of the images that it was learned from. An erased image's is blank."""


@dataclass(frozen=True)
class IndexFolder:
    root: Location

    def __truediv__(self, name: str) -> Location:
        return self.root / "_index" / name

    @property
    def places(self) -> list[Location]:
        """The index's own folders, in which no other file may be written."""
        return [self.root / name for name in (IMAGES, VECTORS, "_index")]

    def ledger(self) -> Ledger:
        """Open the ledger. The facts of a format 2 index are converted to those of format 3."""
        ledger = Ledger.open(self / "ledger")
        if "versions" in ledger.facts or not (self / "index.json").stat():
            return ledger
        if "dictionaries" not in (old := read_versioned(self / "index.json")):
            return Ledger.open(self / "ledger")  # It has just been upgraded.
        versions = [{key: each[key] for key in _VERSION} for each in (old, *old.get("earlier", ()))]
        is_described = old["finished"] == ledger.facts.get("format_2_id", "")
        return replace(ledger, facts={"versions": versions, "is_described": is_described})

    def encodings(self, ledger: Ledger) -> Root:
        return Root(self / "encodings", ledger.facts.get("grown", {}))

    def dictionary_files(self) -> list[Location]:
        names = (child.name for child in (self / ".").children())
        return [self / name for name in filter(_DICTIONARIES.fullmatch, names)]

    def descriptor_folders(self) -> list[Location]:
        return [self / "descriptors" / child.name for child in (self / "descriptors").children()]

    def kept_descriptors(self, settings: Settings) -> Location | None:
        if settings.extract.keep != "all":
            return None
        used = sorted(settings.used_descriptors)
        parts = used if any("." in name for name in used) else ()
        return self / "descriptors" / digest(settings.recipe.plain("channels"), *parts)

    def describer(self, base: Location, settings: Settings) -> Describer:
        return Describer(base, settings.ingest, settings.recipe, self.kept_descriptors(settings))

    def read(self, ledger: Ledger | None = None) -> "Snapshot | None":
        """Open the index at the given ledger's snapshot, or else the latest, if there is one."""
        ledger = ledger or self.ledger()
        return self.opened(ledger, found[0]) if (found := ledger.facts.get("versions")) else None

    def opened(self, ledger: Ledger, version: Json) -> "Snapshot":
        settings = Settings.model_validate(version["settings"])
        arrays = self._read_dictionaries(ledger, self / version["dictionaries"])
        codebooks = Codebooks.from_arrays(settings.recipe, arrays)
        seen = {name: arrays[f"{name}.seen"] for name in settings.channels}
        lenders = tuple(self.root / lender for lender in version["lenders"])
        names = (version[key] for key in ("dictionaries", "encodings", "vectors"))
        return Snapshot(self, ledger, settings, codebooks, seen, lenders, *names)

    def _read_dictionaries(self, ledger: Ledger, file: Location) -> dict[str, Array]:
        try:
            return file.read_arrays()
        except (FileNotFoundError, DamagedFileError) as error:
            if not ledger.is_latest():  # Another job has removed it, and the caller starts again.
                raise
            raise DamagedFileError(
                f"{file} is missing or damaged, and the encodings are useless without it. Restore "
                f"it from a backup, or delete {self / '.'} and run the command that wrote it "
                "again, with its first options"
            ) from error


@dataclass(frozen=True)
class Snapshot:
    """One snapshot of an index, under one of its versions."""

    folder: IndexFolder
    ledger: Ledger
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

    @classmethod
    def begin(
        cls,
        folder: IndexFolder,
        ledger: Ledger,
        settings: Settings,
        vocabulary: Mapping[str, Learned],
        lender: "Snapshot | None",
    ) -> "Snapshot":
        """Store these dictionaries, and commit them as a version that describes no image yet.

        A channel that this index or the lender already has keeps its folder of encodings.
        """
        dictionaries = {name: vocabulary[name].dictionary for name in settings.channels}
        codebooks, earlier = Codebooks(settings.recipe, dictionaries), folder.read(ledger)
        own = list(earlier.versions()) if earlier else []
        sources = [*own, *filter(None, [lender])]
        known = {i: name for each in sources for i, name in each._folders_by_identity().items()}
        identities = {name: codebooks.identity(name) for name in settings.channels}
        encodings = {name: known.get(each, each) for name, each in identities.items()}
        alike = [each for each in sources if each._has(encodings)]
        index = cls(
            folder,
            ledger,
            settings,
            codebooks,
            {name: vocabulary[name].seen for name in settings.channels},
            lender.lent_to(folder) if lender else earlier.lenders if earlier else (),
            f"dictionaries-{content_id(None, codebooks.arrays())}.npz",
            encodings,
            next((each.vectors for each in alike if each.vectors), None),
        )
        if not (file := folder / index.dictionaries).stat():
            file.write_arrays(codebooks.arrays() | {f"{n}.seen": s for n, s in index.seen.items()})
        if any(each._has(encodings) for each in own):
            return index
        versions = [*ledger.facts.get("versions", ())]
        versions.insert(int(ledger.facts.get("is_described", False)), index.version)
        return replace(index, ledger=ledger.noting(ledger.facts | {"versions": versions}))

    @property
    def version(self) -> Json:
        values = self.settings.plain(), self.dictionaries, [*map(str, self.lenders)]
        return dict(zip(_VERSION, (*values, dict(self.encodings), self.vectors), strict=True))

    def versions(self) -> Iterator["Snapshot"]:
        """Yield this version, and then those with other settings, which may lack some images."""
        yield self
        yield from (self.folder.opened(self.ledger, each) for each in self._others())

    def as_own(self) -> Json:
        """The ledger facts that make this the current version, with all images described."""
        return {"versions": [self.version, *self._others()], "is_described": True}

    @property
    def is_described(self) -> bool:
        """Whether it has the encodings of all its snapshot's images."""
        facts = self.ledger.facts
        return bool(facts.get("is_described")) and self._has(facts["versions"][0]["encodings"])

    @property
    def base(self) -> Location:
        """The folder that its images' ids are relative to."""
        return Location.parse(self.ledger.facts.get("base") or str(self.ledger.images))

    @property
    def vocabulary(self) -> dict[str, Learned]:
        return {n: Learned(each, self.seen[n]) for n, each in self.codebooks.dictionaries.items()}

    @cached_property
    def lent(self) -> list[Ledger]:
        """The current ledgers of the indexes whose encodings this one borrows."""
        return [Ledger.open(lender.parent / "ledger") for lender in self.lenders]

    @property
    def roots(self) -> tuple[Root, ...]:
        folders = (IndexFolder(lender.parent.parent) for lender in self.lenders)
        lent = (f.encodings(ledger) for f, ledger in zip(folders, self.lent, strict=True))
        return self.folder.encodings(self.ledger), *lent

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
        own, wanted = self.settings, settings.encoding_settings(channel)
        return channel in own.channels and own.encoding_settings(channel) == wanted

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
        folders = self._folders_by_identity()
        identities = {name: codebooks.identity(name) for name in channels}
        if not folders.keys() >= {*identities.values()}:
            return None
        return EncodingStore(self.roots, {name: folders[i] for name, i in identities.items()})

    def lent_to(self, folder: IndexFolder) -> tuple[Location, ...]:
        roots = self.folder / "encodings", *self.lenders
        return tuple(root for root in roots if root != folder / "encodings")

    def _has(self, encodings: Mapping[str, str]) -> bool:
        return [*self.encodings.values()] == [*encodings.values()]

    def _others(self) -> list[Json]:
        return [v for v in self.ledger.facts.get("versions", ()) if not self._has(v["encodings"])]

    def _folders_by_identity(self) -> dict[str, str]:
        """Map channel identities to folders. They are recomputed, as a release may add settings."""
        return {self.codebooks.identity(name): folder for name, folder in self.encodings.items()}


def hashes_array(hashes: Sequence[str]) -> Array:
    return np.array(hashes, "S32")
