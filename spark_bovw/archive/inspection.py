"""What was understood of an archive: its layout, its splits, and its classes with their counts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from spark_bovw.archive.entries import OK, UNTOUCHED, Entry, is_tagged, tags_of
from spark_bovw.archive.layouts.detection import detect
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.layouts.sample_paths import (
    is_label_table,
    is_likely_image,
    sample_paths,
    splits_in,
)
from spark_bovw.archive.listing import Archive, gives_labels
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.sample import sample
from spark_bovw.common.alarms import warn_of_one_class, warn_of_unshared_classes
from spark_bovw.common.console import log, printable
from spark_bovw.errors import InputError

Counts = Mapping[tuple[str | None, str | None], int]
"""By split and label."""

_ORDER = ("train", "validation", "test")
_TRIED_TABLES = 20


def layout_of(
    archive: Archive, shown: Sequence[Entry], options: IngestOptions, *, is_overlaid: bool
) -> Layout:
    """From the archive's `sample_paths`."""
    tables = [entry for entry in shown if is_label_table(entry) and options.label_field]
    tried = archive.beside(tables[:_TRIED_TABLES]).tables if tables else ()
    if not any(gives_labels(table, options) for table in tried):
        tables = []
    return detect(shown, tables, options, is_overlaid=is_overlaid)


def inspect(
    archive: Archive, label_tables: Sequence[Archive], options: IngestOptions
) -> "ArchiveSummary":
    """In this process, opening no image."""
    entries, is_whole = sample(archive, options)
    layout = Layout()
    if not archive.is_manifest:
        layout = layout_of(archive, sample_paths(entries), options, is_overlaid=bool(label_tables))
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
        if not (own and own.label and row.detail == UNTOUCHED):
            split = row.split or (own or layout.labelled(row, options)).split
            found[row.image_id] = row._replace(split=split)
    usable = [entry for entry in found.values() if entry.status == OK]
    images = list(filter(is_likely_image, usable)) or [e for e in usable if e.label is not None]
    missing = sum(entry.reason == "missing" for entry in found.values())
    counts = Counter((entry.split, entry.label) for entry in images)
    return ArchiveSummary(archive, layout, options, counts, is_whole, missing)


@dataclass(frozen=True)
class ArchiveSummary:
    archive: Archive
    layout: Layout
    options: IngestOptions
    counts: Counts
    """Of the files that are named like images, before any is decoded."""
    is_whole: bool = True
    missing: int = 0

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
        if self.missing:
            yield "missing", f"{self.missing:,} that are named but not there"
        if self.has_labels and not any(map(self._classes, _ORDER[1:])):
            yield (
                "split",
                "no test or validation image has a label, so part of each class will be held out",
            )

    def check(self) -> None:
        """Refuse or warn of what would make a wrong model. A sample cannot show that."""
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
            log.warning("these are not read, unless given as --labels: %s", ", ".join(tables))
        held_out = self._classes("test") or self._classes("validation")
        warn_of_unshared_classes(self._classes("train"), held_out)
        totals: Counter[str] = sum(map(self._classes, splits), Counter())
        if len(totals) > 1 and not self._has_tags:
            warn_of_one_class(totals, "labelled images")

    def without_labels(self) -> str:
        """What to tell of an archive that has none."""
        archive, ways = self.archive, ["put them in a folder for each class"]
        if archive.is_manifest:
            others = archive.tables[0].columns(self.options).others
            ways = [f"set ingest.label_field to one of {', '.join(others)}"] * bool(others)
        if self.layout.split_level == 0:
            ways.append("set 'ingest.layout={label}' if those splits are really classes")
        ways.append("take labels from names like cat.12.jpg with 'ingest.label_pattern={label}.#'")
        ways.append(f"give a table as --labels {' or '.join(self.layout.other_tables[:2])}".strip())
        return f"no image has a label. spark-bovw index needs none. To train, {'; or '.join(ways)}"

    @property
    def _has_tags(self) -> bool:
        return any(is_tagged(label) for _, label in self.counts)

    def _classes(self, split: str | None) -> Counter[str]:
        found: Counter[str] = Counter()
        for (own, label), count in self.counts.items():
            found.update(dict.fromkeys(tags_of(label) if label and own == split else (), count))
        return found
