"""Opening what `--index` names: an index, or a run, which has one among its stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from spark_bovw.common.types import Result
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.errors import DamagedFileError, InputError, StorageError
from spark_bovw.index.folder import IN_RUN, IndexFolder, Snapshot, hashes_array
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_codebooks
from spark_bovw.train.runs import Earlier


def open_index(location: Location) -> Snapshot:
    """Open an index or a run. A run of format 1, or without its stages, has only dictionaries."""
    if index := IndexFolder(location).read():
        return index
    folder = IndexFolder(location / IN_RUN)
    index = folder.read()
    run = Earlier.elsewhere(location)
    if index:
        # A later run may have described the images with other settings, and then stopped.
        if run and all(index.encodes(run.run.settings, name) for name in index.settings.channels):
            return replace(index, settings=run.run.settings)
        return index
    if run is None:
        raise InputError(f"{location} holds no index; spark-bovw index or run writes one")
    codebooks = load_codebooks(run.model)
    seen = dict.fromkeys(codebooks.dictionaries, hashes_array([]))
    return Snapshot(
        folder=folder,
        ledger=folder.ledger(),
        settings=run.run.settings,
        codebooks=codebooks,
        seen=seen,
    )


def open_finished(location: Location) -> Snapshot:
    """Open `--index` for a query. A run gives the whole archive's index, if it refers to one."""
    index = open_index(location)
    index.settings.refuse_flaws("--index")
    whole = index.state.stands_for
    if whole and not IndexFolder(index.folder.root / whole).internals.stat():
        raise InputError(f"{location} needs the index at {whole}; give its new place as --index")
    index = whole_index(index)
    if not index.is_described:
        raise InputError(
            f"{location} is unfinished or has no encodings; run the command that wrote it again"
        )
    if not index.ledger.accepted:
        raise InputError(f"{location} holds no images; spark-bovw index adds some")
    return index


def whole_index(index: Snapshot) -> Snapshot:
    """Return the whole archive's index if `index` covers only a run's labelled images."""
    if index.state.stands_for is None:
        return index
    return IndexFolder(index.folder.root / index.state.stands_for).read() or index


def query_latest(location: Location, question: Callable[[Snapshot], Result]) -> Result:
    """Call `question` on the latest snapshot. Retry if an update removes its files meanwhile."""
    while True:
        index = with_retries(partial(open_finished, location))
        try:
            return question(index)
        except (FileNotFoundError, DamagedFileError, StorageError) as error:
            if not all(each.is_latest() for each in (index.ledger, *index.lent)):
                continue
            if isinstance(error, FileNotFoundError):
                raise DamagedFileError(
                    f"{location} lacks a file; run the command that wrote it again ({error})"
                ) from error
            raise
