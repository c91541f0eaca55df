"""Drawing a stratified split of a table, with a seeded hash and windows.

Copies and the user's groups form *units*, which stay in one split. Within each class the
units are put in a seeded order that depends on their content, not their names, and the first fill
the quota. So a new image moves at most one other to another split, and none if splits are pinned.
"""

from functools import partial

from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.randomness import chained_hash
from spark_bovw.engine import Table, count_of, equals
from spark_bovw.engine.components import components
from spark_bovw.learning.splitting import SplitOptions

_CLASS = "OVER (PARTITION BY repeat, label)"
_UNIT = "OVER (PARTITION BY repeat, unit)"
_SO_FAR = "OVER (PARTITION BY repeat, label ORDER BY place, unit ROWS UNBOUNDED PRECEDING)"
_CELLS = schema_of("unit", "label", "pin", n=int, repeat=int, place=int)


def with_units(images: Table, count: int, copies: Table | None, *, linked: bool) -> Table:
    """Add `unit`, named by its greatest group, or by its greatest hash if it has no group.

    There are `count` images. `copies` has the `hash` and the `group` of near copies.
    """
    images = images.with_columns(unit="coalesce('group:' || `group`, hash)")
    if not linked and copies is None:
        return images
    edges = images.select("hash", "unit")
    if copies is not None:
        edges = edges.union(copies.select("hash", unit="max(hash) OVER (PARTITION BY `group`)"))
    units = components(edges, count).select(hash="node", unit="root")
    return images.drop("unit").join(units, "hash").cache()


def draw_splits(images: Table, options: SplitOptions, seed: int) -> Table:
    """Adds `trains` and `tests` to images with a `label`, a `unit` and perhaps a `pinned` split.

    A *cell* is the n images of one unit and one class, in one repeat. A unit is taken only if each
    of its cells may be. Images pinned as "new" train, and count to no quota.
    """
    drawn = "train" if options.train_per_class else "test"
    fraction = f"CAST('{options.test_fraction}' AS double)"
    quota = options.train_per_class or f"greatest(rint(size * {fraction}), 1)"
    is_pinned = equals("pinned", drawn)
    columns = {
        "unit_pin": f"max(if(repeat = 0 OR pin = 'new', pin, NULL)) {_UNIT}",
        "is_single": f"sum(n) {_UNIT} = 1",
        "size": f"sum(if({equals('unit_pin', 'new')}, 0, n)) {_CLASS}",
        "only_tests": f"min({equals('unit_pin', 'test')}) {_CLASS}",
        # A class that has only an earlier run's test images is drawn afresh.
        "pinned": f"if(max(only_tests) {_UNIT}, NULL, unit_pin)",
        "room": f"least({quota}, size - 1) - sum(if({is_pinned}, n, 0)) {_CLASS}",
        "may_fit": f"min(pinned IS NULL AND n <= room) {_UNIT}",
        "is_part": f"min(pinned IS NULL AND n < size) {_UNIT}",
        "so_far": f"sum(if(may_fit, n, 0)) {_SO_FAR}",
        "is_first_part": f"is_part AND {count_of('is_part')} {_SO_FAR} = 1",
        "fits": f"min(may_fit AND so_far <= room) {_UNIT}",
        # Single images fill the room that the first units leave.
        "is_spare": "pinned IS NULL AND is_single AND NOT fits",
        "has_room": f"{count_of('is_spare')} {_SO_FAR} + sum(if(fits, n, 0)) {_CLASS} <= room",
        "is_taken": f"{is_pinned} OR fits OR (is_spare AND has_room)",
        # A class that still has none takes its first unit that is not the whole of any class.
        "is_drawn": f"is_taken OR (is_first_part AND NOT max(is_taken) {_CLASS})",
    }
    cells = images.group_by("unit", "label", n="count(*)", pin="max(pinned)")
    cells = cells.apply(partial(_in_each_repeat, options.repeats, seed), _CELLS)
    for name, expression in columns.items():  # Each builds on those before it.
        cells = cells.with_columns(**{name: expression})
    trains = f"max({equals('pinned', 'new')}) OR max(is_drawn) = {drawn == 'train'}"
    units = cells.group_by("unit", "repeat", is_training=trains)
    bit = "shiftleft(CAST(1 AS bigint), CAST(repeat AS int))"
    bits = units.group_by(
        "unit", trains=f"sum(if(is_training, {bit}, 0))", tests=f"sum(if(is_training, 0, {bit}))"
    )
    return images.join(bits, "unit")


def _in_each_repeat(repeats: int, seed: int, cells: Batches) -> Batches:
    for rows in cells:
        units = rows["unit"].to_pylist()
        for repeat in range(repeats):
            places = [chained_hash(str(seed), repeat, unit) for unit in units]
            yield with_columns(rows, repeat=repeat, place=places)
