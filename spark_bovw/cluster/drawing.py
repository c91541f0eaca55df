"""Drawing a stratified split of a DataFrame, with a seeded hash and windows.

Copies and the user's groups form *units*, which stay on one side. Within each class the
units are put in a seeded order that depends on their content, not their names, and the first fill
the quota. So another image displaces one at most; and none, where the others' sides are pinned.
"""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.cluster.components import components
from spark_bovw.cluster.executors import Cluster
from spark_bovw.learning.splitting import SplitOptions

_CLASS, _UNIT = "OVER (PARTITION BY repeat, label)", "OVER (PARTITION BY repeat, unit)"
_SO_FAR = "OVER (PARTITION BY repeat, label ORDER BY place, unit ROWS UNBOUNDED PRECEDING)"


def with_units(
    cluster: Cluster, images: DataFrame, copies: DataFrame | None, *, linked: bool
) -> DataFrame:
    """A unit is named by the last of its groups; or with none, by its images' last hash.

    `copies` has the `hash` and the `group` of near copies.
    """
    images = images.withColumn("unit", sql.coalesce(sql.concat(sql.lit("group:"), "group"), "hash"))
    if not linked and copies is None:
        return images
    edges = images.select("hash", "unit")
    if copies is not None:
        last = sql.max("hash").over(Window.partitionBy("group"))
        edges = edges.union(copies.select("hash", last))
    units = components(cluster, edges).toDF("hash", "unit")
    return cluster.keep(images.drop("unit").join(units, "hash"))


def draw_sides(images: DataFrame, options: SplitOptions, seed: int) -> DataFrame:
    """Adds `trains` and `tests` to images with a `label`, a `unit` and perhaps a `pinned` side.

    A *cell* is the n images of one unit and one class, in one repeat. A unit is taken only if each
    of its cells may be. Images pinned as "new" train, and count to no quota.
    """
    side = "'train'" if options.train_per_class else "'test'"
    quota = options.train_per_class or f"greatest(bround(size * {options.test_fraction}D), 1)"
    steps = [
        [f"explode(sequence(0, {options.repeats - 1})) AS repeat"],
        [
            f"xxhash64('{seed}', repeat, unit) AS place",
            f"max(if(repeat = 0 OR pin = 'new', pin, NULL)) {_UNIT} AS unit_pin",
            f"sum(n) {_UNIT} = 1 AS is_single",
        ],
        [
            f"sum(if(unit_pin <=> 'new', 0, n)) {_CLASS} AS size",
            f"min(unit_pin <=> 'test') {_CLASS} AS only_tests",
        ],
        # A class that has only an earlier run's test images is drawn afresh.
        [f"if(max(only_tests) {_UNIT}, NULL, unit_pin) AS pinned"],
        [
            "pinned IS NULL AS is_free",
            f"least({quota}, size - 1) - sum(if(pinned <=> {side}, n, 0)) {_CLASS} AS room",
        ],
        [
            f"min(is_free AND n <= room) {_UNIT} AS may_fit",
            f"min(is_free AND n < size) {_UNIT} AS is_part",
        ],
        [
            f"sum(if(may_fit, n, 0)) {_SO_FAR} AS so_far",
            f"is_part AND count_if(is_part) {_SO_FAR} = 1 AS is_first_part",
        ],
        [f"min(may_fit AND so_far <= room) {_UNIT} AS fits"],
        # Single images fill the room that the first units leave.
        ["is_free AND is_single AND NOT fits AS is_spare"],
        [f"count_if(is_spare) {_SO_FAR} + sum(if(fits, n, 0)) {_CLASS} <= room AS has_room"],
        [f"pinned <=> {side} OR fits OR (is_spare AND has_room) AS is_taken"],
        # A class that still has none takes its first unit that is not the whole of any class.
        [f"is_taken OR (is_first_part AND NOT max(is_taken) {_CLASS}) AS is_drawn"],
    ]
    cells = images.groupBy("unit", "label").agg(sql.expr("count(*) n"), sql.expr("max(pinned) pin"))
    for step in steps:
        cells = cells.selectExpr("*", *step)
    trains = f"max(pinned <=> 'new') OR max(is_drawn) = ({side} = 'train') AS is_training"
    units = cells.groupBy("unit", "repeat").agg(sql.expr(trains))
    bits = units.groupBy("unit").agg(
        sql.expr("sum(if(is_training, shiftleft(1L, repeat), 0)) AS trains"),
        sql.expr("sum(if(is_training, 0, shiftleft(1L, repeat))) AS tests"),
    )
    return images.join(bits, "unit")
