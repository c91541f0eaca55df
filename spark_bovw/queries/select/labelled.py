"""The images that meet a condition, each with the best label that is known."""

from logging import INFO, WARNING

import pyarrow as pa

from spark_bovw.archive.entries import MARK, tags_of
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.engine import Engine, Table, count_of, equals, literal
from spark_bovw.index.folder import Snapshot
from spark_bovw.labels.known import Labels
from spark_bovw.labels.recorded import with_tags_as_label
from spark_bovw.labels.sources import ARCHIVE, PREDICTED, TABLE
from spark_bovw.queries.select.rows import ROWS, ImageFilter
from spark_bovw.queries.select.spares import with_labels_of_copies

OF_LABELS = schema_of("label", "best_label", "label_source", labels=list[str], disputed=bool)
"""The columns that a condition may use with no `--with`."""

_PREDICTION = schema_of("image_id", "label", labels=list[str])
_TAGS = schema_of("best", best_tags=list[str])
_IS_DISPUTED = "rival_labels > 1"
_SPLITS = "('train', 'validation', 'test')"


def is_tagged_in(column: str) -> str:
    return f"(substr({column}, 1, 1) = {literal(MARK)})"


def chosen_rows(
    engine: Engine, index: Snapshot, image_filter: ImageFilter, labels: Labels
) -> Table:
    """Return cached rows of `ROWS` and `KNOWN`, with `rival_labels` and `is_inherited`."""
    joined = image_filter.joined(engine, index).cache()
    facts = labels.of_images(joined)
    facts = facts.with_columns(given_group="`group`").drop("group")
    rows = _with_guesses(joined, image_filter).join(facts, "location")
    duplicates = image_filter.duplicates
    rows = with_labels_of_copies(rows, duplicates.folder if duplicates else None)
    # A new prediction also replaces one that an earlier model left in a table.
    is_guess = f"guess IS NOT NULL AND coalesce(label_source, '{PREDICTED}') = '{PREDICTED}'"
    rows = rows.with_columns(
        best=f"if({is_guess}, guess, label)",
        label_source=f"if({is_guess}, '{PREDICTED}', label_source)",
    ).cache()
    if image_filter.has_predictions:
        _warn_of_foreign_labels(rows)
    if image_filter.condition or image_filter.lists:
        every = rows
        rows = image_filter.matching(_for_condition(every, image_filter), index)
        if image_filter.uses({"disputed"}):
            _tell_of_disputes(every.join(rows, "image_id", how="anti"), "They are left out", INFO)
    return rows.select(
        *ROWS.names,
        "label_source",
        "rival_labels",
        "is_inherited",
        label="best",
        group="given_group",
        split=f"if(split IN {_SPLITS}, split, NULL)",
    ).cache()


def in_one_form(rows: Table) -> Table:
    """If any of the cached rows has tags, give all labels as tags; and likewise for splits.

    An image with no split among some that have one is a training image, as it is for `run`.
    """
    tagged, split = rows.totals(tagged=count_of(is_tagged_in("label")), split="count(split)")
    if tagged:
        as_tags = f"if({is_tagged_in('label')}, label, {literal(MARK)} || label)"
        rows = rows.with_columns(label=as_tags)
    if split:
        rows = rows.with_columns(split="coalesce(split, 'train')")
    return rows


def warn_of_copies_labels(rows: Table) -> None:
    _tell_of_disputes(rows, "To leave them out, add AND NOT disputed to --where", WARNING)
    count, example = rows.where("is_inherited").totals(count="count(*)", example="min(location)")
    if count:
        log.warning(
            "kept files that take the label of a spare copy, since they had none or a person gave "
            "the copy a different one: %s, such as %s",
            f"{count:,}",
            example,
        )


def _tell_of_disputes(rows: Table, outcome: str, level: int) -> None:
    disputed = rows.where(_IS_DISPUTED)
    if count := disputed.count():
        worst = disputed.select("location", "rival_labels").top(1, "rival_labels DESC", "location")
        (example,) = worst.rows()
        log.log(
            level,
            "images whose copies have different labels: %s, such as %s, with %d labels. %s",
            f"{count:,}",
            example.location,
            example.rival_labels,
            outcome,
        )


def _with_guesses(rows: Table, image_filter: ImageFilter) -> Table:
    """Move any prediction out of the way: to `guessed_label`, `guessed_tags`, and `guess`."""
    if not image_filter.has_predictions:
        return rows.with_columns(guess=rows.engine.null(pa.string()))
    guesses = rows.select(*_PREDICTION.names).apply(with_tags_as_label, _PREDICTION)
    rows = rows.join(guesses.select("image_id", guess="label"), "image_id")
    return rows.with_columns(guessed_label="label", guessed_tags="labels").drop("label", "labels")


def _for_condition(rows: Table, image_filter: ImageFilter) -> Table:
    """Add the columns of `OF_LABELS`. A prediction stays in `label` unless a person answered."""
    tags = rows.where(is_tagged_in("best")).select("best").distinct().apply(_listed, _TAGS)
    rows = rows.join(tags, "best", how="left").with_columns(disputed=_IS_DISPUTED)
    rows = rows.with_columns(best_label=f"if({is_tagged_in('best')}, NULL, best)")
    if not image_filter.has_predictions:
        return rows.with_columns(label="best_label", labels="best_tags")
    is_answered = equals("label_source", TABLE)
    return rows.with_columns(
        label=f"if({is_answered}, best_label, guessed_label)",
        labels=f"if({is_answered}, best_tags, guessed_tags)",
    )


def _listed(batches: Batches) -> Batches:
    for rows in batches:
        yield with_columns(rows, best_tags=[tags_of(label) for label in rows["best"].to_pylist()])


def _warn_of_foreign_labels(rows: Table) -> None:
    """Folders that are named for years or cameras would silently hide the predictions."""
    filed = rows.where(f"{equals('label_source', ARCHIVE)} AND NOT {is_tagged_in('best')}")
    guesses = rows.select(best=f"replace(guess, {literal(MARK)}, '')").distinct()
    example = filed.totals(example="min(best)").example
    if example is not None and not filed.join(guesses, "best", how="semi").count():
        log.warning(
            "the archive's own labels, such as %r, outrank the predictions, though the model gave "
            "none of them. If its folders are not classes, add --set ingest.label_from=no_folder",
            example,
        )
