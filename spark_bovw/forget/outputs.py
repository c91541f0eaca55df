"""Finding spark-bovw's outputs in the named folders, at any depth and through links."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from spark_bovw.common.console import log
from spark_bovw.engine.tasks import TEMPORARY
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.index.folder import IN_RUN, IndexFolder
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import all_names, is_debris, our_names_among
from spark_bovw.tables.table import AnyTable, declared_tables

LEFTOVERS = ("_journal", "_stages", TEMPORARY)
"""The working folders of unfinished jobs, which are safe to delete."""

_READ_BY_PEOPLE = (".csv", ".html", ".geojson")
_BY_HASH = ("encodings", "descriptors")
_OUR_PART = re.compile(r"part-\d{20}\.parquet")
_NOT_ENTERED = (".git", ".venv", ".snapshot", ".snapshots", ".zfs")


@dataclass(frozen=True, kw_only=True)
class Output:
    number: int
    """Its place in the survey."""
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

    def index_folders(self) -> list[IndexFolder]:
        roots = {"_index": self.folder, "stages": self.folder / IN_RUN}
        folders = [IndexFolder(root) for name, root in roots.items() if name in self.names]
        return [folder for folder in folders if (folder / "ledger").stat()]

    def derived_tables(self) -> list[AnyTable]:
        """The tables that take any of its names."""
        kinds = [kind for kind in declared_tables() if self.names & kind.owned_names().keys()]
        return [kind(self.folder) for kind in kinds]


@dataclass
class OutputSurvey:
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


def survey_of(folders: Sequence[Location]) -> OutputSurvey:
    walk = _SurveyWalk()
    for folder in folders:
        found = folder.stat()
        if not (found and found.is_folder):
            raise InputError(f"--from {folder} is not a folder")
        if _is_a_part(folder):
            raise InputError(f"--from {folder} is only part of an output; name {folder.parent}")
        if not walk.enter(folder, folder.resolved()):
            raise InputError(f"--from {folder} holds nothing that spark-bovw wrote")
    return walk.survey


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
    found = place.stat()
    if found and not found.is_folder:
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


@dataclass
class _FolderContents:
    """The children of a folder that matter."""

    folders: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    leftovers: list[Location] = field(default_factory=list)


class _SurveyWalk:
    """Fills a survey. A folder that several links lead to is entered once."""

    def __init__(self) -> None:
        self.survey = OutputSurvey()
        self._holds_ours: dict[Location, bool] = {}
        self._our_names = all_names()

    def enter(self, folder: Location, top: Location) -> bool:
        """Add what lies at or below a folder, and return whether there is anything.

        `top` is the resolved folder that the user named.
        """
        real = folder.resolved()
        if real in self._holds_ours:
            return self._holds_ours[real]
        contents = self._contents(folder)
        names = our_names_among(folder, (contents.folders | contents.files) & self._our_names)
        self._holds_ours[real] = self._add(folder, names, contents)
        for name in filter(_is_entered, sorted(contents.folders - names)):
            inner = folder / name
            target = inner.resolved()
            if top.path_from(target) is not None:  # It leads back up, to more than was named.
                continue
            if _leads_to_a_part(inner):
                self.survey.linked_parts.append(target)
            elif self.enter(inner, top):
                self._holds_ours[real] = True
        return self._holds_ours[real]

    def _contents(self, folder: Location) -> _FolderContents:
        contents = _FolderContents()
        for child in folder.scan():
            name = child.name
            if name == TEMPORARY or PARTIAL.fullmatch(name):
                contents.leftovers.append(folder / name)
            elif child.is_folder:
                contents.folders.add(name)
            elif child.modified is None and "." not in name:
                log.warning("%s is a broken link, so no output behind it is erased", folder / name)
            elif name in self._our_names or name.lower().endswith((*_READ_BY_PEOPLE, ".parquet")):
                contents.files.add(name)
        return contents

    def _add(self, folder: Location, names: frozenset[str], contents: _FolderContents) -> bool:
        """Add the folder's own files, of which `names` are ours. Return whether any matters."""
        survey = self.survey
        others = [folder / name for name in sorted(contents.files - names)]
        loose = [file for file in others if file.name.lower().endswith(_READ_BY_PEOPLE)]
        if names or loose:
            stored = [file for file in others if file.name.endswith((".json", ".parquet"))]
            output = Output(
                number=len(survey.outputs),
                folder=folder,
                names=names,
                loose=[file.resolved() if is_link(file) else file for file in loose],
                unrecognised=[file for file in stored if names and file.name in self._our_names],
            )
            survey.outputs.append(output)
        tables = list(filter(_is_like_ours, others))
        survey.tables += tables
        survey.leftovers += contents.leftovers
        own = [folder / name for name in sorted(names)]
        survey.linked_parts += [place.resolved() for place in own if _leads_to_a_part(place)]
        return bool(names or loose or tables or contents.leftovers)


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
