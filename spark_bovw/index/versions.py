"""Giving an index a version for a job's settings and dictionaries."""

from collections.abc import Mapping
from dataclasses import replace

from spark_bovw.common.randomness import content_id
from spark_bovw.config.settings import Settings
from spark_bovw.index.folder import IndexFolder, Learned, Snapshot
from spark_bovw.index.state import IndexState
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.ledger import Ledger
from spark_bovw.storage.location import Location


def commit_version(
    folder: IndexFolder,
    ledger: Ledger[IndexState],
    settings: Settings,
    vocabulary: Mapping[str, Learned],
    lender: Snapshot | None,
) -> Snapshot:
    """Store these dictionaries, and commit them as a version that describes no image yet.

    A channel that this index or the lender already has keeps its folder of encodings.
    """
    dictionaries = {name: vocabulary[name].dictionary for name in settings.channels}
    codebooks = Codebooks(settings.recipe, dictionaries)
    earlier = folder.read(ledger)
    own_versions = list(earlier.versions()) if earlier else []
    sources = [*own_versions, lender] if lender else own_versions
    encodings = _folders_of_encodings(codebooks, sources)
    vectors = [each.vectors for each in sources if each.has_folders(encodings) and each.vectors]
    index = Snapshot(
        folder=folder,
        ledger=ledger,
        settings=settings,
        codebooks=codebooks,
        seen={name: vocabulary[name].seen for name in settings.channels},
        lenders=_lenders(folder, earlier, lender),
        dictionaries=f"dictionaries-{content_id(None, codebooks.arrays())}.npz",
        encodings=encodings,
        vectors=vectors[0] if vectors else None,
    )
    _store_dictionaries(index)
    if any(each.has_folders(encodings) for each in own_versions):
        return index
    # Readers use the first version. One that is described stays first until this one is too.
    versions = list(ledger.state.versions)
    position = 1 if ledger.state.is_described else 0
    versions.insert(position, index.version)
    state = replace(ledger.state, versions=tuple(versions))
    return replace(index, ledger=ledger.commit_state(state))


def _folders_of_encodings(codebooks: Codebooks, sources: list[Snapshot]) -> dict[str, str]:
    """Name each channel's folder: the one that a source has for it, or else its identity."""
    known: dict[str, str] = {}
    for source in sources:
        known |= source.folders_by_identity()
    identities = {name: codebooks.identity(name) for name in codebooks.recipe.channels}
    return {name: known.get(identity, identity) for name, identity in identities.items()}


def _lenders(
    folder: IndexFolder, earlier: Snapshot | None, lender: Snapshot | None
) -> tuple[Location, ...]:
    if lender is None:
        return earlier.lenders if earlier else ()
    roots = (lender.folder / "encodings", *lender.lenders)
    return tuple(root for root in roots if root != folder / "encodings")


def _store_dictionaries(index: Snapshot) -> None:
    file = index.folder / index.dictionaries
    if not file.stat():
        seen = {f"{name}.seen": hashes for name, hashes in index.seen.items()}
        file.write_arrays(index.codebooks.arrays() | seen)
