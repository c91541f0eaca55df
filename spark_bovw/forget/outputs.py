"""Finding spark-bovw's outputs in the named folders, at any depth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spark_bovw.engine.tasks import TEMPORARY
from spark_bovw.errors import InputError
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import NAMES, is_debris, our_names_among

LEFTOVERS = ("_journal", "_stages", TEMPORARY)
"""The working folders of unfinished jobs, which are safe to delete."""

_READ_BY_PEOPLE = (".csv", ".html")
_BY_HASH = ("encodings", "descriptors")


@dataclass(frozen=True)
class Output:
    folder: Location
    names: frozenset[str]
    """The names of the files and folders in `folder` that spark-bovw wrote."""
    loose: Sequence[Location]
    """The other pages and CSV files in `folder`."""

    def files(self) -> list[Location]:
        """List the output's files, except an index's many files of encodings and descriptors."""
        return [file for name in sorted(self.names) for file in _below(self.folder / name)]


def outputs_in(folders: Sequence[Location]) -> list[Output]:
    found: dict[Location, Output] = {}
    for folder in folders:
        if not ((stat := folder.stat()) and stat.is_folder):
            raise InputError(f"--from {folder} is not a folder")
        _refuse_a_part(folder)
        own = list(_walk(folder))
        if not own:
            raise InputError(f"--from {folder} holds nothing that spark-bovw wrote")
        found |= {each.folder.resolved(): each for each in own}
    return list(found.values())


def is_leftover(file: Location, output: Output) -> bool:
    path = f"/{file.path_from(output.folder)}"
    is_in_one = any(f"/{name}/" in path for name in (*LEFTOVERS, "_index/stages"))
    return is_in_one or PARTIAL.fullmatch(file.name) is not None


def is_in_a_ledger(file: Location, output: Output) -> bool:
    """Whether the file belongs to a ledger, whose files are never edited in place."""
    return "/ledger/" in f"/{file.path_from(output.folder)}"


def _refuse_a_part(folder: Location) -> None:
    """Refuse part of an output, since the rest would keep the images. A model is allowed."""
    if folder.name not in ("model", "models") and our_names_among(folder.parent, [folder.name]):
        raise InputError(f"--from {folder} is only part of an output; name {folder.parent}")


def _walk(folder: Location) -> Iterator[Output]:
    """Yield the outputs at or below a folder. Links to other folders are not followed."""
    known, below, loose = {name for names in NAMES.values() for name in names}, [], []
    candidates = []
    for child in folder.scan():
        candidates += [child.name] * (child.name in known)
        if child.is_folder and not is_debris(f"{child.name}/"):
            below.append(child.name)
        elif child.name.lower().endswith(_READ_BY_PEOPLE):
            loose.append(child.name)
    names = our_names_among(folder, candidates)
    if names or loose:
        yield Output(folder, names, [folder / name for name in sorted({*loose} - names)])
    for inner in (folder / name for name in sorted({*below} - names)):
        if inner.resolved() == folder.resolved() / inner.name:
            yield from _walk(inner)


def _below(place: Location) -> Iterator[Location]:
    if (found := place.stat()) and not found.is_folder:
        yield place
        return
    for child in place.children():
        if not child.is_folder:
            yield place / child.name
        elif not (place.name == "_index" and child.name in _BY_HASH):
            yield from _below(place / child.name)
