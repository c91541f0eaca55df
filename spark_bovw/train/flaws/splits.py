"""Which images are good. Only those are split, and every defect is a test image."""

from collections.abc import Sequence
from dataclasses import replace

from spark_bovw.archive.entries import is_tagged
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, equals, literal
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.flaws.normality import FLAWED, GOOD
from spark_bovw.train import splits


def with_splits(rows: Table, settings: Settings, history: splits.History) -> splits.SplitRows:
    rows, good = _with_good_class(rows, settings.decision.normal, history.overlaid)

    # Defects lose their label while the others are split. So does a defect's copy.
    is_defect = f"{IS_ACCEPTED} AND label IS NOT NULL AND NOT {equals('label', good)}"
    defects = rows.where(is_defect).select("hash", is_apart="true").distinct()
    rows = rows.join(defects, "hash", how="left")
    rows = rows.with_columns(apart=f"if(is_apart AND {IS_ACCEPTED}, label, NULL)")
    rows = rows.with_columns(label="if(apart IS NULL, label, NULL)").cache()
    apart = rows.totals(images="count(apart)").images

    others = splits.with_splits(rows, settings.split, settings.seed, history, fewest_classes=1)
    rows = others.rows.with_columns(
        label="coalesce(apart, label)",
        split="if(apart IS NULL, split, 'test')",
        tests="if(apart IS NULL, tests, CAST(1 AS bigint))",
    )
    counts = replace(others.counts, tests=[others.counts.tests[0] + apart])
    return splits.SplitRows(rows, counts, others.labelled + apart)


def _with_good_class(rows: Table, stated: str | None, overlaid: Table | None) -> tuple[Table, str]:
    """Return the rows and the good class's name. Unlabelled images may be labelled as good."""
    labelled = rows.where(f"{IS_ACCEPTED} AND label IS NOT NULL")
    by_class = labelled.group_by("label", is_trained="max(split = 'train')")
    found = by_class.top(MAX_CLASSES + 1, "label").rows()
    classes = [row.label for row in found]
    if len(classes) > MAX_CLASSES or any(map(is_tagged, classes)):
        raise InputError(f"a flaw model takes one label an image, of at most {MAX_CLASSES:,} kinds")
    unlabelled = rows.where(f"{IS_ACCEPTED} AND label IS NULL").count()

    trained = [row.label for row in found if row.is_trained]
    good = _likely_good_class(classes, trained, unlabelled) if stated is None else stated
    if good == FLAWED:
        raise InputError(f"the good images' class cannot be named {FLAWED!r}; rename it")

    filed = labelled if overlaid is None else labelled.join(overlaid, "image_id", how="anti")
    if unlabelled and not filed.count():
        log.info("ingest: the %s images with no label are taken as good", f"{unlabelled:,}")
        label = f"coalesce(label, if({IS_ACCEPTED}, {literal(good)}, NULL))"
        return rows.with_columns(label=label), good
    if good not in classes:
        raise InputError(
            f"no class is named {good!r}. Name the good one of {classes[:20]} with --set "
            "decision.normal=CLASS; or, if all images are good, --set ingest.label_from=no_folder"
        )
    log.info("ingest: the good images are those of the class %r", good)
    return rows, good


def _likely_good_class(classes: Sequence[str], trained: Sequence[str], unlabelled: int) -> str:
    """`trained` are the classes of the archive's own train split."""
    if len(trained) == 1:
        return trained[0]
    if len(classes) == 1 and not unlabelled:
        return classes[0]
    return GOOD
