"""Finding an archive's layout, or refusing where two readings are plausible."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count, takewhile

from spark_bovw.archive.containers import container_stem
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.layouts.layout import Folders, Layout, folders_of, split_of_container
from spark_bovw.archive.layouts.sample_paths import (
    is_label_table,
    is_likely_image,
    is_named_after_container,
    is_other_table,
)
from spark_bovw.archive.names import is_filler, split_in
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import InputError


def detect(
    shown: Sequence[Entry], tables: Sequence[Entry], options: IngestOptions, *, is_overlaid: bool
) -> Layout:
    """Detect the layout from the archive's `sample_paths` and the `tables` that give labels."""
    files = [e for e in shown if not is_label_table(e) and not is_other_table(e)]
    images = _without_unlabelled(list(filter(is_likely_image, files)) or files, options)
    layout = Layout(
        "folder",
        tables=tuple(tables),
        other_tables=tuple(entry.image_id for entry in filter(is_other_table, shown)),
    )
    if options.label_pattern:
        layout = replace(layout, labels="name")
    elif tables or any(entry.label is not None for entry in images):
        layout = replace(layout, labels="stated")
    elif options.label_from == "no_folder":
        layout = replace(layout, labels=None)
    if options.layout:
        return layout
    inner = _wrapper({folders_of(entry).inside for entry in images if entry.member})
    above_splits = list(takewhile(lambda name: not split_in(name).split, inner))
    layout = replace(layout, inner=len(above_splits))
    layout = replace(layout, wrapper=_wrapper(_paths(layout, images)))
    layout = _with_splits(layout, images, needs_classes=options.label_from == "top_folder")
    if layout.labels != "folder":
        return layout
    if not layout.split_level:
        layout = replace(layout, fillers=_fillers(layout, images))
    classes = _names(_paths(layout, images), 0)
    if len(classes) < 2 and _has_container_classes(layout, images):
        return replace(layout, labels="container")
    is_lone = is_overlaid and len(classes) == 1 and options.label_from == "top_folder"
    return replace(layout, labels=None) if is_lone or not classes else layout


def _without_unlabelled(images: Sequence[Entry], options: IngestOptions) -> list[Entry]:
    """Drop the images in folders such as `no_label`, unless no other folder lies beside those."""

    def parents(entry: Entry, *, of_unlabelled: bool) -> set[Folders]:
        names = folders_of(entry).names
        return {
            names[:level]
            for level, name in enumerate(names)
            if options.is_unlabelled(name) == of_unlabelled
        }

    with_others = {parent for entry in images for parent in parents(entry, of_unlabelled=False)}
    return [entry for entry in images if with_others.isdisjoint(parents(entry, of_unlabelled=True))]


def _paths(layout: Layout, images: Iterable[Entry]) -> set[Folders]:
    return {layout.position(entry).folders for entry in images}


def _names(paths: Iterable[Folders], level: int) -> set[str]:
    return {path[level] for path in paths if len(path) > level}


def _wrapper(paths: Collection[Folders]) -> Folders:
    """Return the leading folders that all paths share, except a last one that may be a class."""

    def wraps(level: int) -> bool:
        holds_images = any(len(path) == level + 1 for path in paths)
        least_subfolders = 2 if holds_images else 1
        return len(_names(paths, level)) == 1 and len(_names(paths, level + 1)) >= least_subfolders

    return tuple(_names(paths, level).pop() for level in takewhile(wraps, count()))


def _with_splits(layout: Layout, images: Sequence[Entry], *, needs_classes: bool) -> Layout:
    paths = {path for path in _paths(layout, images) if path}
    needs_classes = needs_classes and layout.labels == "folder"
    for level in range(max(map(len, paths), default=0)):
        in_splits = {path for path in paths if len(path) > level and split_in(path[level]).split}
        others = paths - in_splits
        if len({split_in(path[level]).split for path in in_splits}) > 1:
            if _are_splits(layout, level, in_splits, others, needs_classes=needs_classes):
                return replace(layout, split_level=level)
        elif level == 0 and needs_classes:
            _check_lone_split(layout, in_splits, others)
    splits = {split_of_container(entry) for entry in images} - {None}
    return replace(layout, split_by_name=len(splits) > 1)


def _are_splits(
    layout: Layout,
    level: int,
    in_splits: set[Folders],
    others: set[Folders],
    *,
    needs_classes: bool,
) -> bool:
    names = sorted(_names(in_splits, level))
    has_classes = any(len(path) > level + 1 for path in in_splits)
    # bullet_train and test_tube differ in their other words, and seg_train and seg_test do not.
    other_words = {split_in(name).other_words for name in names}
    if has_classes or layout.labels != "folder":
        other_words.discard(())
    are_akin = len(other_words) <= 1
    if not are_akin and (level or not has_classes or not needs_classes):
        return False
    if are_akin and level == 0:
        return has_classes or not others or layout.labels != "folder"
    if not needs_classes or (are_akin and not has_classes and not others):
        return not others
    levels_above = [_names(in_splits, above) for above in range(level)]
    above = ["*" if len(folders) > 1 else folders.pop() for folders in levels_above]
    if has_classes:
        splits = "/".join([*above, "{split}", "{label}"])
    else:
        splits = "/".join([*above[:-1], "{label}", "{split}"])
    classes = "/".join(["{label}", *above[1:], "{split}"]) if level and not others else "{label}"
    raise _doubt(
        layout, f"the folders {', '.join(names)} may or may not be splits", splits, classes
    )


def _check_lone_split(layout: Layout, in_splits: set[Folders], others: set[Folders]) -> None:
    """Refuse a `train` folder that may be either a split or a class.

    Such a folder holds only folders, and lies beside one other folder or only flat ones.
    """
    is_train = all(split_in(path[0]).split == "train" and len(path) > 1 for path in in_splits)
    is_alone = len(_names(others, 0)) == 1 or all(len(path) == 1 for path in others)
    if is_train and len(_names(in_splits, 1)) > 1 and others and is_alone:
        name = min(_names(in_splits, 0))
        raise _doubt(layout, f"{name} may be a split or a class", f"{name}/{{label}}", "{label}")


def _doubt(layout: Layout, doubt: str, *patterns: str) -> InputError:
    start = "**/" if layout.inner else "".join(f"{name}/" for name in layout.wrapper)
    choices = " or ".join(f"--set 'ingest.layout={start}{pattern}'" for pattern in patterns)
    return InputError(f"{doubt}; say which with {choices}")


def _fillers(layout: Layout, images: Sequence[Entry]) -> dict[str | None, int]:
    """Count, for each split, the folder levels above its classes that carry no information.

    Examples are `seg_train/seg_train`, `val/images`, and a folder that every split has.
    """
    by_split: defaultdict[str | None, set[Folders]] = defaultdict(set)
    for entry in images:
        split, folders = layout.position(entry)
        parent = ("", *folders_of(entry).names)[-1 - len(folders)]
        by_split[split].add((parent, *folders))

    def says_nothing(paths: set[Folders], level: int) -> bool:
        deep = [path for path in paths if len(path) > level]
        return bool(deep) and all(is_filler(path[level], path[level - 1]) for path in deep)

    counts = {
        split: next(n for n in count() if not says_nothing(paths, n + 1))
        for split, paths in by_split.items()
    }
    shared = _wrapper(_paths(replace(layout, fillers=counts), images))
    return {split: number + len(shared) for split, number in counts.items()}


def _has_container_classes(layout: Layout, images: Sequence[Entry]) -> bool:
    """Whether each container is a class. Names that differ only in digits mean shards instead."""
    members = [e for e in images if e.member and not e.file.lower().endswith(".parquet")]
    stems = sorted({container_stem(entry.file) for entry in members})
    if len(stems) < 2 or layout.split_by_name:
        return False
    if all(map(is_named_after_container, members)):
        return True
    if len({re.sub(r"\d", "", stem) for stem in stems}) < 2:
        return False
    for entry in members:
        if match := re.search(r"([-_ .])\d+$", container_stem(entry.file)):
            number, separator = match.group(0, 1)
            _, _, ending = entry.file.rpartition(number)
            raise InputError(
                f"the number in {entry.file} may be a shard's, or part of a class; say which with "
                f"--set 'ingest.layout=**/{{label}}{separator}#.*' or "
                f"--set 'ingest.layout=**/{{label}}{ending}'"
            )
    return True
