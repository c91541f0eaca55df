"""Which of a table's columns holds the path, the label, the split and the group."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from spark_bovw.archive.entries import MAYBE_UNTOUCHED, UNTOUCHED, as_label
from spark_bovw.archive.grouping import usual_group, usual_group_columns
from spark_bovw.archive.label_tables.label_studio import is_flat_export, label_columns
from spark_bovw.archive.label_tables.lists import labels_in, refuse_pairs_of_marks
from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.archive.names import is_named_like_image, split_named
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.spelling import plain_label, visible
from spark_bovw.common.uris import is_url
from spark_bovw.errors import InputError, NoSuchColumnError

Cells = Sequence[str]

EXPORTED = "exported_label"
"""In the tables that we export, the column that keeps the label as it was exported."""
SEPARATOR = "label_separator"
"""In those tables, the column that holds the separator between tags."""
NOT_TEXT = "\x1d"
"""The prefix that marks a workbook's cell as holding a date or a time."""
NOT_SHOWN = (
    f"no {EXPORTED} column shows whether a person changed it. Keep only the corrected rows, and "
    "only the columns path and label"
)
_OF_PREDICTIONS = (
    {"probability", "runner_up"},
    {"probability", "score", "true_label"},
    {"probability", "score", "model_id"},
)

_PATHS = (
    *("path", "filepath", "filepaths", "imagepath", "imgpath", "location", "filename", "file"),
    *("fname", "image", "imagename", "imagefile", "img", "imageid", "imgid", "id", "idcode"),
    *("url", "imageurl", "imgurl", "uri", "link"),
)
USUAL_LABELS = ("labels", "class", "classname", "category", "target")
_RARER_LABELS = ("choice", "choices", "tag", "tags")
_SPLITS = ("set", "subset", "dataset", "partition", "phase", "side")
_MARKS = dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "true", "x", "yes"), True)
_MARKS |= dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "false", "", "no"), False)


def plain_name(header: str) -> str:
    return re.sub(r"[\s_-]", "", visible(header)).lower()


def known_columns(header: Cells, options: IngestOptions) -> int:
    """How many of these cells are names that we look for."""
    stated = (plain_name(each) for each in (options.path_field, options.label_field) if each)
    return len(
        {*map(plain_name, header)} & {*_PATHS, *USUAL_LABELS, *stated, "label", "split", "group"}
    )


def may_give_labels(header: Cells, values: Sequence[Cells]) -> bool:
    """Whether the table seems to have labels, judging by its header and its first rows."""
    is_named = "label" in map(plain_name, header) or _label_names(header) or is_flat_export(header)
    return bool(is_named or _class_columns(range(len(header)), values, are_tags=False))


class _ColumnFinder:
    """Finds the number of each of a table's columns, from its header and its first rows."""

    def __init__(self, header: Cells, first: Sequence[Cells], options: IngestOptions) -> None:
        self.header = [plain_label(cell) for cell in header]
        self.names = [plain_name(cell) for cell in self.header]
        self.values = [[plain_label(row[n]) for row in first] for n in range(len(header))]
        self._options = options

    def path(self) -> int:
        name = self._options.path_field or _path_name(self.names, self.values)
        return self._required("path_field", name)

    def split(self) -> int | None:
        if (stated := self._named("split")) is not None:
            return stated
        likely = (n for n, name in enumerate(self.names) if name in _SPLITS)
        return next((n for n in likely if all(map(split_named, self.values[n]))), None)

    def label(self, path: int) -> int | None:
        field = self._options.label_field
        if not field:
            return None
        if field != "label":
            return self._required("label_field", field)
        if is_flat_export(self.header):
            likely = label_columns(self.header, self.values, path)
        elif "label" in self.names:
            likely = ["label"]
        else:
            likely = _label_names(self.header)
        if len(likely) > 1:
            raise InputError(f"set ingest.label_field to one of {_listed(likely)}")
        return self._named(likely[0]) if likely else None

    def group(self) -> int | None:
        field = self._options.group_field
        if field is None:
            return self._named("group")
        return self._required("group_field", field) if field else None

    def classes(self, taken: Collection[int | None]) -> list[int]:
        if not self._options.label_field:
            return []
        free = [
            n for n, name in enumerate(self.names) if n not in taken and name not in ("", *_PATHS)
        ]
        return _class_columns(free, self.values, are_tags=bool(self._options.label_separator))

    def usual_groups(self, taken: Collection[int | None]) -> list[int]:
        if self._options.group_field is not None:
            return []
        unused = (name for n, name in enumerate(self.header) if n not in taken)
        return [self.header.index(name) for name in usual_group_columns(unused)]

    def _named(self, name: str) -> int | None:
        plain = plain_name(name)
        if self.names.count(plain) > 1:
            raise InputError(f"two columns are named {name}; rename one of them")
        return self.names.index(plain) if plain in self.names else None

    def _required(self, setting: str, name: str | None) -> int:
        found = None if name is None else self._named(name)
        if found is None:
            raise NoSuchColumnError(
                f"no column is named {name or 'path'}; "
                f"set ingest.{setting} to one of {_listed(self.header)}"
            )
        return found


@dataclass(frozen=True, kw_only=True)
class Columns:
    header: Cells
    path: int
    label: int | None
    split: int | None
    group: int | None
    classes: Sequence[int] = ()
    """The columns of 0/1 marks, one for each class, in a table that has no label column."""
    has_tags: bool = False
    """Whether images may have several labels. A row that marks none then has no tag."""
    usual_groups: Sequence[int] = ()
    """The columns such as `patient_id`, which give the group of a row that has no other."""

    @classmethod
    def of(cls, header: Cells, first: Sequence[Cells], options: IngestOptions) -> "Columns":
        """Identify the columns from the header and the first rows."""
        finder = _ColumnFinder(header, first, options)
        path = finder.path()
        split = finder.split()
        label = finder.label(path)
        group = finder.group()
        if label is None:
            classes = finder.classes(taken=(path, split, group))
            has_several = any(sum(_is_marked(row[n]) for n in classes) > 1 for row in first)
        else:
            classes = []
            refuse_pairs_of_marks(finder.values[label])
            has_several = any(map(_holds_several, finder.values[label]))
        return cls(
            header=finder.header,
            path=path,
            label=label,
            split=split,
            group=group,
            classes=classes,
            has_tags=has_several or bool(options.label_separator),
            usual_groups=finder.usual_groups(taken=(path, label, *classes)),
        )

    @property
    def others(self) -> list[str]:
        """The names of the columns that might hold labels; empty if labels were found already."""
        used = (self.path, self.split, self.group)
        if self.label is not None or self.classes:
            return []
        return [name for n, name in enumerate(self.header) if name and n not in used]

    def label_of(self, row: Cells) -> str | None:
        """Return the row's label, or its `true_label` if the label is an uncorrected prediction."""
        origin = self.origin_of(row)
        label = self._label_in(row)
        truth = self._named(row, "true_label")
        if truth and origin == MAYBE_UNTOUCHED and label not in (None, truth):
            raise InputError(f"its label differs from its true_label, but {NOT_SHOWN}")
        label = truth if truth and origin == UNTOUCHED else label
        separator = self._named(row, SEPARATOR)
        return as_label(label.split(separator)) if label and separator else label

    def group_of(self, row: Cells) -> str | None:
        names = [self.header[n] for n in self.usual_groups]
        cells = [text_at(row, n) for n in self.usual_groups]
        return text_at(row, self.group) or usual_group(names, cells)

    def origin_of(self, row: Cells) -> str | None:
        """Return `UNTOUCHED` or `MAYBE_UNTOUCHED`, or None if a person gave the label."""
        if self.label is None or plain_name(self.header[self.label]) != "label":
            return None
        label = text_at(row, self.label)
        if EXPORTED in self._places:
            return UNTOUCHED if label == self._named(row, EXPORTED) else None
        # A table of predictions with no such column does not show which rows were corrected.
        holds_predictions = any(self._places.keys() >= each for each in _OF_PREDICTIONS)
        is_chosen = label == self._named(row, "runner_up")
        return MAYBE_UNTOUCHED if holds_predictions and not is_chosen else None

    @cached_property
    def _places(self) -> dict[str, int]:
        return {re.sub(r"[\s-]", "_", name.lower()): n for n, name in enumerate(self.header)}

    def _named(self, row: Cells, column: str) -> str | None:
        return text_at(row, self._places.get(column))

    def _label_in(self, row: Cells) -> str | None:
        marked = []
        for n in self.classes:
            if (mark := _MARKS.get(plain_label(row[n]).lower())) is None:
                raise InputError(f"the class column {self.header[n]} holds {row[n]!r}, not 0 or 1")
            if mark:
                marked.append(from_cell(self.header[n]))
        if self.classes and self.has_tags:
            return as_label(marked)
        if len(marked) > 1:
            raise InputError(
                f"both {marked[0]} and {marked[1]} are marked, but no row near the top has two; "
                "if these are tags, set ingest.label_separator to anything"
            )
        if marked:
            return marked[0]
        if self.label is None:
            return None
        if (listed := labels_in(visible(row[self.label]))) is None:
            return text_at(row, self.label)
        if self.has_tags or len(listed) > 1:
            return as_label(listed)
        return listed[0] if listed else None


def text_at(row: Cells, column: int | None) -> str | None:
    return None if column is None else from_cell(visible(row[column])) or None


def _holds_several(cell: str) -> bool:
    with suppress(InputError):  # It is refused later, by its line.
        return len(labels_in(cell) or ()) > 1
    return False


def _label_names(header: Cells) -> list[str]:
    """List the likely label columns, for a table that has none named `label`."""
    usual = [name for name in header if plain_name(name) in USUAL_LABELS]
    return usual or [name for name in header if plain_name(name) in _RARER_LABELS]


def _path_name(names: Cells, values: Sequence[Cells]) -> str | None:
    """Choose the path column by its name, preferring one that holds file names to one of ids."""
    if "path" in names:
        return "path"
    usual = [name for name in _PATHS if name in names]
    with_images = [
        name
        for name, cells in zip(names, values, strict=True)
        if 2 * sum(map(is_named_like_image, cells)) > len(cells)
    ]
    if with_images:
        likely = [name for name in usual if name in with_images]
        if not likely and len(with_images) == 1:
            likely = with_images
    else:
        links = [name for name in usual if any(map(is_url, values[names.index(name)]))]
        likely = links or usual
    return likely[0] if likely else None


def _class_columns(free: Sequence[int], values: Sequence[Cells], are_tags: bool) -> list[int]:
    """Return the columns of 0/1 marks, if most rows mark a class or the labels are tags.

    A stray cell in such a column is refused later, with its line number.
    """
    typed = {n: [cell.lower() in _MARKS for cell in values[n] if cell] for n in free}
    columns = [n for n in free if all(typed[n]) or 2 * sum(typed[n]) > len(typed[n])]
    rows = list(zip(*(values[n] for n in columns), strict=True))
    marked = sum(any(map(_is_marked, row)) for row in rows)
    return columns if len(columns) > 1 and (are_tags or 2 * marked > len(rows)) else []


def _is_marked(cell: str) -> bool:
    return _MARKS.get(plain_label(cell).lower(), False)


def _listed(names: Cells) -> str:
    return ", ".join(name.strip() for name in names[:20] if name.strip())
