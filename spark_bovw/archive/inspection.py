"""What was understood of an archive: its layout, its splits, and its classes with their counts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from spark_bovw.archive.companions import with_raw_twins_ignored
from spark_bovw.archive.delta import delta_table
from spark_bovw.archive.entries import (
    DAMAGED,
    MASK,
    OK,
    RAW_TWIN,
    UNTOUCHED,
    VIDEO,
    Entry,
    is_tagged,
    tags_of,
)
from spark_bovw.archive.layouts.detection import detect
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.layouts.mask_samples import are_mostly_masks, confirmed_hints
from spark_bovw.archive.layouts.sample_paths import (
    is_label_table,
    is_likely_image,
    sample_paths,
    splits_in,
)
from spark_bovw.archive.listing import Archive, gives_groups, gives_labels
from spark_bovw.archive.masks import beside_photos, hint
from spark_bovw.archive.names import is_named_like_video
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.archive.sample import sample
from spark_bovw.common.alarms import warn_of_one_class, warn_of_unshared_classes
from spark_bovw.common.console import log, printable
from spark_bovw.errors import InputError

Counts = Mapping[tuple[str | None, str | None], int]
"""The number of images for each pair of split and label."""

_ORDER = ("train", "validation", "test")
_TRIED_TABLES = 20
_UNNAMED = "unnamed"
_LEFT_OUT = {
    "missing": ("missing", "that are named but not there"),
    MASK: ("masks", "are left out; to use them as images, set ingest.masks=keep"),
    RAW_TWIN: ("raw files", "are left out, since each has a JPEG of the same name"),
    VIDEO: ("videos", "videos are left out; to use them, save frames as images"),
    "debris": ("debris", "hidden files, thumbnails or files in recycle bins are left out"),
    DAMAGED: ("damaged", "containers are cut short or damaged; what can be read of them is used"),
    _UNNAMED: ("other files", "are not named like images; each is used if its content is one"),
}


def layout_of(
    archive: Archive, shown: Sequence[Entry], options: IngestOptions, *, is_overlaid: bool
) -> Layout:
    """Detect the layout from `shown`, the entries that `sample_paths` chose."""
    tables = [entry for entry in shown if is_label_table(entry) and options.label_field]
    tried = archive.beside(tables[:_TRIED_TABLES]).tables if tables else ()
    labelling = tables if any(gives_labels(table, options) for table in tried) else []
    if not labelling and not any(gives_groups(table, options) for table in tried):
        tables = []
    images = [entry for entry in shown if is_likely_image(entry) and entry.status == OK]
    found = confirmed_hints(archive.base, images, options)
    photos = [entry for entry in shown if not (is_likely_image(entry) and hint(entry) in found)]
    if any(entry.member for entry in images) and delta_table(archive.base):
        # Its folders are partitions, or have random names.
        options = options.model_copy(update={"label_from": "no_folder"})
    layout = detect(photos, labelling, options, is_overlaid=is_overlaid)
    return replace(layout, masks=found, tables=tuple(tables))


def inspect(
    archive: Archive, label_tables: Sequence[Archive], options: IngestOptions
) -> "ArchiveSummary":
    """Summarise the archive in this process. Only a few images are decoded, to detect masks."""
    entries, is_whole = sample(archive, options)
    layout = Layout()
    if not archive.is_manifest:
        entries = with_raw_twins_ignored(entries)
        layout = layout_of(archive, sample_paths(entries), options, is_overlaid=bool(label_tables))
        entries = _with_twins_judged(archive, entries, options)
    beside = [archive.beside(layout.tables)] if layout.tables else []
    samples = [sample(table, options) for table in (*beside, *label_tables)]
    is_whole &= all(has_all for _, has_all in samples)
    rows = [Layout().labelled(row, options.for_tables) for some, _ in samples for row in some]
    if rows and layout.may_be_overruled(options):
        named = [layout.labelled(e, options).label for e in entries if is_likely_image(e)]
        names = {name for name in named if name}
        meets = any(
            layout.labelled(row._replace(label=None), options).label in names for row in rows
        )
        layout = layout.under_tables(names, {row.label for row in rows if row.label and meets})
    found = {entry.image_id: layout.labelled(entry, options) for entry in entries}
    for row in rows:
        own = found.get(row.image_id)
        if row.label is not None and not (own and own.label and row.detail == UNTOUCHED):
            split = row.split or (own or layout.labelled(row, options)).split
            found[row.image_id] = row._replace(split=split)
    videos = [entry for entry in found.values() if _is_video(entry)]
    found |= {entry.image_id: entry.ignored(VIDEO) for entry in videos}
    usable = [entry for entry in found.values() if entry.status == OK]
    images = list(filter(is_likely_image, usable)) or [e for e in usable if e.label is not None]
    others = Counter(entry.reason or _UNNAMED for entry in {*found.values()} - {*images})
    folders = {layout.unlabelled_folder(e, options) for e in images if e.label is None}
    counts = Counter((entry.split, entry.label) for entry in images)
    return ArchiveSummary(
        archive,
        layout,
        options,
        counts,
        is_whole,
        left_out=others,
        unlabelled_folders=sorted(filter(None, folders)),
        labels_of_videos={entry.label for entry in videos if entry.label},
    )


def _is_video(entry: Entry) -> bool:
    return entry.status == OK and not entry.declared and is_named_like_video(entry.image_id)


def _with_twins_judged(
    archive: Archive, entries: list[Entry], options: IngestOptions
) -> list[Entry]:
    """Mark PNG files as ignored, if a sample shows them to be masks of JPEGs of the same name."""
    twins = beside_photos(entries)
    with Reader(archive.base, options) as reader:
        is_so = are_mostly_masks(reader, sorted(twins, key=lambda entry: entry.file))
    return [e.ignored(MASK) if is_so and e in twins else e for e in entries]


@dataclass(frozen=True)
class ArchiveSummary:
    archive: Archive
    layout: Layout
    options: IngestOptions
    counts: Counts
    """Counts of the files that are named like images, before any is decoded."""
    is_whole: bool = True
    left_out: Mapping[str, int] = field(default_factory=dict)
    """The number of files that are not in `counts`, for each reason."""
    unlabelled_folders: Sequence[str] = ()
    labels_of_videos: Collection[str] = ()

    @property
    def has_labels(self) -> bool:
        return any(label is not None for _, label in self.counts)

    def rows(self) -> Iterator[tuple[str, str]]:
        is_listed = self.archive.is_manifest and not self.options.layout
        yield "layout", "a table of images" if is_listed else self.layout.summary(self.options)
        if not self.is_whole:
            yield "sampled", f"the archive is large; these are {sum(self.counts.values()):,} of it"
        splits = {split for split, _ in self.counts}
        for split in sorted(splits, key=lambda s: (_ORDER.index(s) if s in _ORDER else 3, s or "")):
            classes, unlabelled = self._classes(split), self.counts.get((split, None), 0)
            listed = [f"{printable(label)} {count:,}" for label, count in sorted(classes.items())]
            kinds = f"in {len(classes):,} class" + "es" * (len(classes) != 1)
            kinds = f"with {len(classes):,} tags" if self._has_tags else kinds
            images = sum(n for (s, label), n in self.counts.items() if s == split) - unlabelled
            parts = [f"{images:,} {kinds}: {', '.join(listed)}"]
            parts = parts * bool(classes) + [f"{unlabelled:,} unlabelled"] * bool(unlabelled)
            yield split or ("no split" if len(splits) > 1 else "images"), "; ".join(parts)
        if self.unlabelled_folders and self.layout.labels in ("folder", "container"):
            names = ", ".join(map(printable, self.unlabelled_folders))
            yield "no class", f"{names}; if that is a class, set 'ingest.unlabelled_folders=[]'"
        for reason, (name, text) in _LEFT_OUT.items():
            if count := self.left_out.get(reason):
                yield name, f"{count:,} {text}"
        if empty := sorted({*self.labels_of_videos} - {label for _, label in self.counts}):
            names = ", ".join(map(printable, empty))
            verb = "has" if len(empty) == 1 else "have"
            yield "only videos", f"{names} {verb} no images, and cannot be learned"
        if self.has_labels and not any(map(self._classes, _ORDER[1:])):
            yield (
                "split",
                "no test or validation image has a label, so any test images are drawn at random",
            )

    def check(self) -> None:
        """Raise or warn if the labels would give a wrong model. A sample is not checked."""
        if not self.is_whole or not self.has_labels:
            return
        tables, splits = self.layout.other_tables, {split for split, _ in self.counts}
        if "validation" in splits and not self._classes("validation") and not self.options.layout:
            for table in (table for table in tables if "validation" in splits_in(table)):
                raise InputError(
                    f"the validation images have no labels, but {table} may hold them; give it as "
                    "--labels, or name the training images alone with ingest.layout, such as "
                    "'train/{label}'"
                )
        if tables and any(label is None for _, label in self.counts):
            log.warning(
                "these tables are not read unless you give them as --labels: %s", ", ".join(tables)
            )
        held_out = self._classes("test") or self._classes("validation")
        warn_of_unshared_classes(self._classes("train"), held_out)
        totals: Counter[str] = sum(map(self._classes, splits), Counter())
        if len(totals) > 1 and not self._has_tags:
            warn_of_one_class(totals, "labelled images")

    def without_labels(self) -> str:
        """Return the message for an archive with no labels, which lists ways to give some."""
        archive, ways = self.archive, ["put them in a folder for each class"]
        if archive.is_manifest:
            others = archive.tables[0].columns(self.options).others
            ways = [f"set ingest.label_field to one of {', '.join(others)}"] * bool(others)
        if self.layout.split_level == 0:
            ways.append("set 'ingest.layout={label}' if those splits are really classes")
        ways.append("take labels from names like cat.12.jpg with 'ingest.label_pattern={label}.#'")
        ways.append(f"give a table as --labels {' or '.join(self.layout.other_tables[:2])}".strip())
        ways.append("use --config flaws, if they all show good parts")
        return f"no image has a label. spark-bovw index needs none. To train, {'; or '.join(ways)}"

    @property
    def _has_tags(self) -> bool:
        return any(is_tagged(label) for _, label in self.counts)

    def _classes(self, split: str | None) -> Counter[str]:
        found: Counter[str] = Counter()
        for (own, label), count in self.counts.items():
            found.update(dict.fromkeys(tags_of(label) if label and own == split else (), count))
        return found
