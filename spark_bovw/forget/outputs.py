"""Finding spark-bovw's outputs in the named folders, at any depth and through links."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from spark_bovw.common.console import log
from spark_bovw.engine.tasks import TEMPORARY
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import NAMES, is_debris, our_names_among

LEFTOVERS = ("_journal", "_stages", TEMPORARY)
"""The working folders of unfinished jobs, which are safe to delete."""

_READ_BY_PEOPLE = (".csv", ".html")
_BY_HASH = ("encodings", "descriptors")
_OUR_NAMES = frozenset(name for names in NAMES.values() for name in names)
_OUR_PART = re.compile(r"part-\d{20}\.parquet")
_NOT_ENTERED = (".git", ".venv", ".snapshot", ".snapshots", ".zfs")


@dataclass(frozen=True)
class Output:
    folder: Location
    names: frozenset[str]
    """The names of the files and folders in `folder` that spark-bovw wrote."""
    loose: Sequence[Location]
    """The other pages and CSV files in `folder`; for a link, its target."""
    unrecognised: Sequence[Location]
    """The JSON and Parquet files beside ours that have our names, but not our content."""

    def files(self) -> list[Location]:
        """List the output's files, except an index's many files of encodings and descriptors."""
        return [file for name in sorted(self.names) for file in files_below(self.folder / name)]


@dataclass
class Survey:
    """All that the named folders hold of ours."""

    outputs: list[Output] = field(default_factory=list)
    leftovers: list[Location] = field(default_factory=list)
    """Half-written files and temporary folders that lie outside the outputs."""
    tables: list[Location] = field(default_factory=list)
    """Parquet files like ours that lie outside the outputs, such as a copy of one part."""
    linked_parts: list[Location] = field(default_factory=list)
    """Parts of outputs that links lead to."""

    def partly_reached(self) -> list[Location]:
        """List the outputs of which a link leads to one part, and nothing to the rest."""
        reached = {(each.folder / name).resolved() for each in self.outputs for name in each.names}
        folders = {part.parent for part in self.linked_parts}
        return [
            folder
            for folder in sorted(folders, key=str)
            if any((folder / name).resolved() not in reached for name in _names_in(folder))
        ]


def survey_of(folders: Sequence[Location]) -> Survey:
    survey, visited = Survey(), dict[Location, bool]()
    for folder in folders:
        if not ((stat := folder.stat()) and stat.is_folder):
            raise InputError(f"--from {folder} is not a folder")
        if _is_a_part(folder):
            raise InputError(f"--from {folder} is only part of an output; name {folder.parent}")
        if not _walk(folder, folder.resolved(), survey, visited):
            raise InputError(f"--from {folder} holds nothing that spark-bovw wrote")
    return survey


def is_leftover(file: Location, output: Output) -> bool:
    path = f"/{file.path_from(output.folder)}"
    is_in_one = any(f"/{name}/" in path for name in (*LEFTOVERS, "_index/stages"))
    return is_in_one or PARTIAL.fullmatch(file.name) is not None


def is_in_a_ledger(file: Location, output: Output) -> bool:
    """Whether the file belongs to a ledger, whose files are never edited in place."""
    return "/ledger/" in f"/{file.path_from(output.folder)}"


def is_link(place: Location) -> bool:
    return place.resolved() != place.parent.resolved() / place.name


def files_below(place: Location) -> Iterator[Location]:
    if (found := place.stat()) and not found.is_folder:
        yield place
        return
    for child in place.children():
        inner = place / child.name
        if not child.is_folder:
            yield inner
        elif place.name == "_index" and child.name in _BY_HASH:
            continue
        elif place.resolved().path_from(inner.resolved()) is None:  # A link may lead back up.
            yield from files_below(inner)


def _is_a_part(folder: Location) -> bool:
    """Whether this is part of an output, whose rest would keep the images. A model stands alone."""
    if folder.name in ("model", "models") or not folder.stat():
        return False
    return bool(our_names_among(folder.parent, [folder.name]))


def _leads_to_a_part(place: Location) -> bool:
    if not is_link(place) or not _is_a_part(place.resolved()):
        return False
    return next(files_below(place), None) is not None  # Any empty folder passes for ours.


def _names_in(folder: Location) -> frozenset[str]:
    return our_names_among(folder, [child.name for child in folder.scan()])


def _walk(folder: Location, named: Location, survey: Survey, visited: dict[Location, bool]) -> bool:
    """Add what lies at or below a folder to the survey. Returns whether there is anything."""
    real = folder.resolved()
    if real in visited:
        return visited[real]
    visited[real] = False
    folders, files, leftovers = set[str](), set[str](), list[Location]()
    for child in folder.scan():
        if child.name == TEMPORARY or PARTIAL.fullmatch(child.name):
            leftovers.append(folder / child.name)
        elif child.is_folder:
            folders.add(child.name)
        elif child.modified is None and "." not in child.name:
            log.warning(
                "%s is a broken link, so no output behind it is erased", folder / child.name
            )
        elif child.name in _OUR_NAMES or child.name.lower().endswith(
            (*_READ_BY_PEOPLE, ".parquet")
        ):
            files.add(child.name)
    names = our_names_among(folder, (folders | files) & _OUR_NAMES)
    output = _output(folder, names, sorted(files - names))
    tables = [folder / name for name in sorted(files - names) if _is_like_ours(folder / name)]
    if names or output.loose:
        survey.outputs.append(output)
    survey.leftovers += leftovers
    survey.tables += tables
    for name in sorted(names):
        if _leads_to_a_part(folder / name):
            survey.linked_parts.append((folder / name).resolved())
    visited[real] = bool(names or output.loose or leftovers or tables)
    for inner in (folder / name for name in sorted(folders - names) if _is_entered(name)):
        target = inner.resolved()
        if named.path_from(target) is not None:  # It leads back up, to more than was named.
            continue
        if _leads_to_a_part(inner):
            survey.linked_parts.append(target)
        elif _walk(inner, named, survey, visited):
            visited[real] = True
    return visited[real]


def _output(folder: Location, names: frozenset[str], others: Sequence[str]) -> Output:
    loose = [folder / name for name in others if name.lower().endswith(_READ_BY_PEOPLE)]
    targets = [file.resolved() if is_link(file) else file for file in loose]
    stored = (name for name in others if name.endswith((".json", ".parquet")))
    unrecognised = [folder / name for name in stored if names and name in _OUR_NAMES]
    return Output(folder, names, targets, unrecognised)


def _is_entered(name: str) -> bool:
    """Hidden folders are searched too, but not those of version control or of the system."""
    return name not in _NOT_ENTERED and not is_debris(f"{name.lstrip('.')}/")


def _is_like_ours(file: Location) -> bool:
    if not file.name.endswith(".parquet"):
        return False
    try:
        return {"image_id", "location"} <= {*file.read_schema().names}
    except (DamagedFileError, FileNotFoundError):
        return _OUR_PART.fullmatch(file.name) is not None
