"""Settling the groups that we found by a usual name: a column such as `patient_id`, or a file's.

Nobody asked for those groups, so they never make a run fail: where they cannot be kept together,
the run says so. The user's own groups pass through as they are.
"""

from spark_bovw.archive.entries import MARK
from spark_bovw.archive.grouping import USUAL_NAME
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.console import log
from spark_bovw.engine import Table, count_of, equals, literal
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.learning.splitting import SplitOptions

_ORIGINAL = "Roboflow original"
_START = literal(f"(?i)^({USUAL_NAME}|{_ORIGINAL})=")
_EXPORTED = literal("([^/!]*)/([^/!]+)[.]rf[.][0-9a-f]{32}[.][A-Za-z]+$")
_IS_USED = f"{IS_ACCEPTED} AND label IS NOT NULL"
_SHOWN = 5


def with_roboflow_groups(rows: Table, options: IngestOptions) -> Table:
    """Group the augmented copies of one photo, which Roboflow names `STEM_jpg.rf.HASH.jpg`."""
    if options.group_field is not None:
        return rows
    path = "'/' || replace(image_id, '!', '/')"
    folder, stem = (f"regexp_extract({path}, {_EXPORTED}, {part})" for part in (1, 2))
    # Without a split's folder, a photo is known again on the other side of the archive's split.
    start = f"if({folder} IN ('', 'train', 'valid', 'test'), '', {folder} || '/')"
    original = f"'{_ORIGINAL}=' || {start} || nullif({stem}, '')"
    return rows.with_columns(group=f"coalesce(`group`, {original})")


def with_usual_groups(rows: Table, options: SplitOptions) -> Table:
    """Return the rows with the groups that the split is to keep together."""
    named = rows.with_columns(group_column=f"nullif(regexp_extract(`group`, {_START}, 1), '')")
    found = named.where(f"{_IS_USED} AND group_column IS NOT NULL").select("group_column")
    columns = [row.group_column for row in found.distinct().top(_SHOWN, "group_column").rows()]
    if not columns:
        return rows
    name = " or ".join(columns)
    # Two tables may spell the column differently, so only the values are compared.
    value = "substr(`group`, length(group_column) + 2)"
    named = named.with_columns(group=f"if(group_column IS NULL, `group`, {value})").cache()
    if options.trains_on_everything:
        return named.drop("group_column")
    tests, validations = named.where(_IS_USED).totals(
        tests=count_of("split = 'test'"), validations=count_of("split = 'validation'")
    )
    if tests or validations:
        named = _under_own_split(named, name, "test" if tests else "validation")
    else:
        named = _for_drawing(named, name)
    return named.drop("group_column")


def _under_own_split(rows: Table, name: str, held_out: str) -> Table:
    """The archive's split stands. Held-out images leave a group that is also in training."""
    sides = rows.where(f"{_IS_USED} AND group_column IS NOT NULL").group_by(
        "group",
        in_both=f"max(coalesce(split, 'train') = 'train') AND max({equals('split', held_out)})",
    )
    in_both = sides.where("in_both").cache()
    count, example = in_both.totals(count="count(*)", example="min(`group`)")
    if not count:
        log.info("groups: the archive's own split keeps each %s on one side", name)
        return rows
    log.warning(
        "CHECK THIS: the archive's own split has the same %s in both train and %s (%s of them, "
        "such as %r), so the figures may be too high. To keep each on one side, correct the "
        "split, or remove it so that one is drawn",
        name,
        held_out,
        f"{count:,}",
        example,
    )
    leaves = f"in_both AND {equals('split', held_out)}"
    rows = rows.join(in_both, "group", how="left")
    return rows.with_columns(group=f"if({leaves}, NULL, `group`)").drop("in_both")


def _for_drawing(rows: Table, name: str) -> Table:
    """A class that lies wholly in one group could not be on both sides, so it is not grouped.

    Images with tags are judged all together, since a rare set of tags need not be on both sides.
    """
    is_tagged = f"substr(label, 1, 1) = {literal(MARK)}"
    rows = rows.with_columns(stratum=f"if({is_tagged}, 'all images', label)")
    classes = rows.where(_IS_USED).group_by(
        "stratum",
        size="count(*)",
        is_one_group="count(group_column) = count(*) AND min(`group`) = max(`group`)",
    )
    classes = classes.cache()
    lone = classes.where("is_one_group").select("stratum", "is_one_group")
    total, count = classes.totals(total="count(*)", count=count_of("is_one_group"))
    if count < total:
        log.info(
            "groups: images with the same %s stay on one side of the split. To use another "
            "column, set ingest.group_field; for none, set ingest.group_field=''",
            name,
        )
    if count:
        log.warning(
            "%s of %s classes have only one %s (%s), which is therefore on both sides of the "
            "split, so their figures may be too high. Add images with another %s, or name a finer "
            "column in ingest.group_field",
            f"{count:,}",
            f"{total:,}",
            name,
            ", ".join(repr(row.stratum) for row in lone.top(_SHOWN, "stratum").rows()),
            name,
        )
    rows = rows.join(lone, "stratum", how="left")
    return rows.with_columns(group="if(is_one_group, NULL, `group`)").drop(
        "is_one_group", "stratum"
    )
