"""Labels and splits from where images lie, once the archive's layout is known.

A container counts as if it were unpacked where it lies. A label that the archive states outright,
in a column, a table or a label file, comes before any folder's name.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from posixpath import basename
from typing import Literal, NamedTuple

from spark_bovw.archive.containers import container_stem
from spark_bovw.archive.entries import MASK, OK, Entry, as_label, is_tagged, tags_of
from spark_bovw.archive.masks import hint
from spark_bovw.archive.names import composed, in_name, in_path, split_in
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.spelling import visible

Folders = tuple[str, ...]

_LABELS = {
    "folder": "a folder for each class",
    "container": "a container for each class",
    "stated": "labels in columns, tables or label files",
    "name": "labels from file names",
    None: "no classes in folders",
}
_OVERRULED = (
    "the folders are not classes, as --labels uses none of their names (if they are, set "
    "'ingest.layout={label}')"
)


class EntryFolders(NamedTuple):
    outside: Folders
    """Those that lead to the file."""
    inside: Folders
    """Those inside the file, if it is a container."""

    @property
    def names(self) -> Folders:
        return self.outside + self.inside


class Position(NamedTuple):
    """Where an entry lies in a layout."""

    split: str | None
    folders: Folders
    """Those that may name its class."""


@dataclass(frozen=True)
class Layout:
    labels: Literal["folder", "container", "stated", "name"] | None = "stated"
    inner: int = 0
    """How many folders wrap everything in the containers."""
    wrapper: Folders = ()
    """The folders that wrap everything else."""
    split_level: int | None = None
    """Below the wrapper, the level of the folders that name the splits."""
    split_by_name: bool = False
    fillers: Mapping[str | None, int] = field(default_factory=dict)
    """For each split, the number of folder levels between it and its classes."""
    tables: tuple[Entry, ...] = ()
    """The tables of labels, or only of groups, that were found beside the images."""
    other_tables: tuple[str, ...] = ()
    """The paths of a few other files that may be tables, and are not read."""
    is_overruled: bool = False
    """Label tables have shown that the folders' names are not classes."""
    masks: frozenset[str] = frozenset()
    """The parts of paths, such as `masks/`, that a sample of files has shown to mean masks."""

    def may_be_overruled(self, options: IngestOptions) -> bool:
        """Whether it is only a guess that the folders, or the containers, name classes."""
        is_guess = options.label_from == "top_folder" and not options.layout
        return is_guess and self.labels in ("folder", "container")

    def under_tables(self, names: Collection[str], stated: Collection[str]) -> "Layout":
        """Stop taking folders for classes if the label tables use none of their `names`.

        Folders named for years are an example. `stated` has all the tables' labels. It is empty if
        they label no image in those folders, and so say nothing about them.
        """
        labels = {tag.strip().casefold() for label in stated for tag in tags_of(label)}
        folders = {tag.strip().casefold() for name in names for tag in tags_of(name)}
        if not stated or labels & folders:
            return self
        return replace(self, labels=None, is_overruled=True)

    def labelled(self, entry: Entry, options: IngestOptions) -> Entry:
        """Return the entry with the label, split and group from its path, or ignored as a mask."""
        if self.masks and entry.status == OK and hint(entry) in self.masks:
            return entry.ignored(MASK)
        if options.layout:
            found = in_path(options.layout, "/".join(filter(None, (entry.file, entry.member))))
            if options.is_unlabelled(found.get("label", "")):
                del found["label"]
        else:
            found = self._found(entry, options)
        if options.label_pattern:
            found |= in_name(options.label_pattern, basename(entry.member or entry.file))
        split = found.get("split")
        if split:
            split = split_in(split).split or split
        label = found.get("label") or entry.label
        if label:
            label = composed(visible(label)) or None
        if label and options.label_separator and not is_tagged(label):
            label = as_label(label.split(options.label_separator))
        return entry._replace(
            label=label,
            split=entry.split or split,
            group=entry.group or found.get("group"),
        )

    def position(self, entry: Entry) -> Position:
        outside, inside = folders_of(entry)
        folders = (outside + inside[self.inner :])[len(self.wrapper) :]
        split = split_of_container(entry) if self.split_by_name else None
        level = self.split_level
        if level is not None and len(folders) > level:
            split = split_in(folders[level]).split
            folders = folders[:level] + folders[level + 1 :]
        return Position(split, folders[self.fillers.get(split, 0) :])

    def unlabelled_folder(self, entry: Entry, options: IngestOptions) -> str | None:
        """Return a folder such as `no_label` at or above the entry's class level, if there is one.

        A deeper one does not count: `cats/unsorted` holds cats.
        """
        return self._unlabelled_folder(entry, self.position(entry).folders, options)

    def _unlabelled_folder(
        self, entry: Entry, class_folders: Folders, options: IngestOptions
    ) -> str | None:
        names = folders_of(entry).names
        below = len(class_folders)
        if self.labels == "container":
            names = (container_stem(entry.file),)
        elif below > 1 and options.label_from == "top_folder":
            names = names[: 1 - below]
        return next((n for n in names if n not in self.wrapper and options.is_unlabelled(n)), None)

    def summary(self, options: IngestOptions) -> str:
        if options.layout:
            return f"as ingest.layout says, {options.layout}"
        parts = []
        if self.wrapper:
            parts.append(f"under {'/'.join(self.wrapper)}/")
        if self.split_level is not None:
            parts.append("splits in folders")
        if self.split_by_name:
            parts.append("splits in the containers' names")
        tables = ", ".join(table.image_id for table in self.tables[:3])
        if self.is_overruled:
            parts.append(_OVERRULED)
        elif not tables:
            parts.append(_LABELS[self.labels])
        elif self.labels in ("stated", "name"):
            parts.append(f"labels in {tables}")
        else:
            parts += [_LABELS[self.labels], f"groups in {tables}"]
        return "; ".join(parts)

    def _found(self, entry: Entry, options: IngestOptions) -> dict[str, str]:
        split, folders = self.position(entry)
        found = {"split": split} if split else {}
        if self._unlabelled_folder(entry, folders, options):
            return found
        if self.labels == "folder" and folders:
            found["label"] = folders[0] if options.label_from == "top_folder" else folders[-1]
        if self.labels == "container" and entry.member:
            found["label"] = container_stem(entry.file)
        return found


def folders_of(entry: Entry) -> EntryFolders:
    outside = entry.file.split("/")[:-1]
    inside = (entry.member or "").split("/")[:-1]
    return EntryFolders(tuple(outside), tuple(inside))


def split_of_container(entry: Entry) -> str | None:
    """Return the split in a shard's name, such as train-00000-of-00002.parquet or a_test_01.tar."""
    return None if entry.member is None else split_in(basename(entry.file)).split
