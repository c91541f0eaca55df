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
    VIDEO: ("videos", "videos are left out; to use their frames, set ingest.frame_every=1"),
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
    rows: list[Entry] = []
    for table in (*beside, *label_tables):
        sampled, has_all = sample(table, options)
        rows += [Layout().labelled(row, options.for_tables) for row in sampled]
        is_whole = is_whole and has_all
    if rows and layout.may_be_overruled(options):
        layout = _under_tables(layout, entries, rows, options)
    found = _labelled(layout, entries, rows, options)
    videos = [entry for entry in found if _is_video(entry)]
    found = [entry.ignored(VIDEO) if _is_video(entry) else entry for entry in found]
    usable = [entry for entry in found if entry.status == OK]
    images = [entry for entry in usable if is_likely_image(entry)]
    if not images:
        images = [entry for entry in usable if entry.label is not None]
    folders = {layout.unlabelled_folder(entry, options) for entry in images if entry.label is None}
    return ArchiveSummary(
        archive=archive,
        layout=layout,
        options=options,
        counts=Counter((entry.split, entry.label) for entry in images),
        is_whole=is_whole,
        left_out=Counter(entry.reason or _UNNAMED for entry in set(found) - set(images)),
        unlabelled_folders=sorted(filter(None, folders)),
        labels_of_videos={entry.label for entry in videos if entry.label},
    )


def _under_tables(
    layout: Layout, entries: Sequence[Entry], rows: Sequence[Entry], options: IngestOptions
) -> Layout:
    """Return the layout as it is once the label tables' `rows` have had their say on folders."""
    labels = [layout.labelled(entry, options).label for entry in entries if is_likely_image(entry)]
    folders = {label for label in labels if label}
    unlabelled_rows = (row._replace(label=None) for row in rows)
    if not any(layout.labelled(row, options).label in folders for row in unlabelled_rows):
        return layout
    return layout.under_tables(folders, {row.label for row in rows if row.label})


def _labelled(
    layout: Layout, entries: Sequence[Entry], rows: Sequence[Entry], options: IngestOptions
) -> list[Entry]:
    """Label the entries by the layout, and lay the label tables' `rows` over them."""
    found = {entry.image_id: layout.labelled(entry, options) for entry in entries}
    for row in rows:
        own = found.get(row.image_id)
        is_outranked = own is not None and bool(own.label) and row.detail == UNTOUCHED
        if row.label is not None and not is_outranked:
            split = row.split or (own or layout.labelled(row, options)).split
            found[row.image_id] = row._replace(split=split)
    return list(found.values())


def _is_video(entry: Entry) -> bool:
    return entry.status == OK and not entry.declared and is_named_like_video(entry.image_id)


def _with_twins_judged(
    archive: Archive, entries: list[Entry], options: IngestOptions
) -> list[Entry]:
    """Mark PNG files as ignored, if a sample shows them to be masks of JPEGs of the same name."""
    twins = beside_photos(entries)
    with Reader(archive.base, options) as reader:
        if not are_mostly_masks(reader, sorted(twins, key=lambda entry: entry.file)):
            return entries
    return [entry.ignored(MASK) if entry in twins else entry for entry in entries]


def _split_order(split: str | None) -> tuple[int, str]:
    return _ORDER.index(split) if split in _ORDER else len(_ORDER), split or ""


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
        unnamed_split = "no split" if len(splits) > 1 else "images"
        for split in sorted(splits, key=_split_order):
            yield split or unnamed_split, self._describe_split(split)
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
            yield "split", "the archive has no labelled test set of its own, so run sets one aside"

    def check(self) -> None:
        """Raise or warn if the labels would give a wrong model. A sample is not checked."""
        if not self.is_whole or not self.has_labels:
            return
        tables = self.layout.other_tables
        splits = {split for split, _ in self.counts}
        if "validation" in splits and not self._classes("validation") and not self.options.layout:
            likely = [table for table in tables if "validation" in splits_in(table)]
            if likely:
                raise InputError(
                    f"the validation images have no labels, but {likely[0]} may hold them; give it "
                    "as --labels, or name the training images alone with ingest.layout, such as "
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
        ways = []
        if not self.archive.is_manifest:
            ways.append("put them in a folder for each class")
        elif others := self.archive.tables[0].columns(self.options).others:
            ways.append(f"set ingest.label_field to one of {', '.join(others)}")
        if self.layout.split_level == 0:
            ways.append("set 'ingest.layout={label}' if those splits are really classes")
        ways.append("take labels from names like cat.12.jpg with 'ingest.label_pattern={label}.#'")
        ways.append(f"give a table as --labels {' or '.join(self.layout.other_tables[:2])}".strip())
        ways.append("use --config flaws, if they all show good parts")
        return f"no image has a label. spark-bovw index needs none. To train, {'; or '.join(ways)}"

    @property
    def _has_tags(self) -> bool:
        return any(is_tagged(label) for _, label in self.counts)

    def _describe_split(self, split: str | None) -> str:
        total = sum(count for (own, _), count in self.counts.items() if own == split)
        unlabelled = self.counts.get((split, None), 0)
        parts = []
        if classes := self._classes(split):
            if self._has_tags:
                kinds = f"with {len(classes):,} tags"
            else:
                kinds = "in 1 class" if len(classes) == 1 else f"in {len(classes):,} classes"
            listed = [f"{printable(label)} {count:,}" for label, count in sorted(classes.items())]
            parts.append(f"{total - unlabelled:,} {kinds}: {', '.join(listed)}")
        if unlabelled:
            parts.append(f"{unlabelled:,} unlabelled")
        return "; ".join(parts)

    def _classes(self, split: str | None) -> Counter[str]:
        found: Counter[str] = Counter()
        for (own, label), count in self.counts.items():
            if label and own == split:
                found.update(dict.fromkeys(tags_of(label), count))
        return found
