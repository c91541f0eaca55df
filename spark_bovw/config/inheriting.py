"""What a job takes over from the settings of an index or of an earlier run.

A table here is settings as they are written in TOML, before they are checked.
"""

from collections.abc import Sequence
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from spark_bovw.common.options import Options
from spark_bovw.common.uris import without_secrets
from spark_bovw.config.settings import Settings, nested_options
from spark_bovw.learning.recipe import Recipe
from spark_bovw.vision.network import WEIGHT_SETTINGS

TomlTable = dict[str, Any]

_OF_ONE_JOB: Any = {"spark": True, "ingest": {"limit"}}
_NOT_IN_PRESETS: Any = {
    **dict.fromkeys(("seed", "ingest", "split", "decision", "predict"), True),
    "image": {"bands", "range"},
    "classifier": {"class_weight", "exact_limit", "max_rounds"},
}
_ALTERNATIVES = {"split": ("train_per_class", "test_fraction"), "ingest": ("layout", "label_from")}


def inheritable(settings: Settings) -> TomlTable:
    """Return the settings without `spark` and `ingest.limit`, which apply to one job only."""
    return settings.model_dump(mode="json", exclude=_OF_ONE_JOB, exclude_none=True)


def choices_of(settings: Settings) -> TomlTable:
    """Return the settings that are about the user's data and aims, and so outlast a preset."""
    return settings.model_dump(
        mode="json", include=_NOT_IN_PRESETS, exclude=_OF_ONE_JOB, exclude_none=True
    )


def is_for_another_kind(table: TomlTable, settings: Settings) -> bool:
    """Whether one is the recipe of a flaw model, and the other that of a classifier."""
    stated = {key: value for key, value in table.items() if key in Recipe.model_fields}
    try:
        return Recipe.model_validate(stated).finds_flaws != settings.finds_flaws
    except ValidationError:  # It is explained when all the settings are checked.
        return False


def without_alternatives(inherited: TomlTable, given: TomlTable) -> TomlTable:
    """Where one of two alternative settings is given, drop the inherited other one."""
    result = dict(inherited)
    for name, keys in _ALTERNATIVES.items():
        old = inherited.get(name)
        new = given.get(name)
        if isinstance(old, dict) and isinstance(new, dict) and new.keys() & {*keys}:
            result[name] = {key: value for key, value in old.items() if key not in keys}
    return result


def without_stale_hashes(table: TomlTable, inherited: TomlTable) -> TomlTable:
    """Drop a network's inherited `sha256` if its descriptor now names other weights."""
    descriptors = table.get("descriptors")
    if not isinstance(descriptors, dict):
        return table
    checked = {
        name: _without_stale_hash(descriptor, inherited["descriptors"].get(name, {}))
        for name, descriptor in descriptors.items()
    }
    return table | {"descriptors": checked}


def _without_stale_hash(descriptor: Any, inherited: TomlTable) -> Any:
    if not isinstance(descriptor, dict) or descriptor.get("sha256") != inherited.get("sha256"):
        return descriptor
    now = descriptor | {"source": without_secrets(str(descriptor.get("source")))}
    is_same = all(now.get(key) == inherited.get(key) for key in WEIGHT_SETTINGS)
    return {key: value for key, value in descriptor.items() if is_same or key != "sha256"}


def without_removed(table: TomlTable, kinds: Sequence[type[Options]] = (Settings,)) -> TomlTable:
    """Drop each `false` that removes a setting which an earlier job has removed already.

    The same command can then be given twice. `kinds` are the types that the table may have.
    """
    result = {}
    for key, value in table.items():
        fields = [kind.model_fields[key] for kind in kinds if key in kind.model_fields]
        if value is False and fields and all(map(_is_optional, fields)):
            continue
        result[key] = _nested(value, fields) if isinstance(value, dict) and fields else value
    return result


def _nested(table: TomlTable, fields: Sequence[FieldInfo]) -> TomlTable:
    kinds = [kind for field in fields for kind in nested_options(field.annotation)]
    has_free_names = not kinds or get_origin(fields[0].annotation) is dict
    if not has_free_names:
        return without_removed(table, kinds)
    return {
        name: without_removed(value, kinds) if isinstance(value, dict) else value
        for name, value in table.items()
        if value is not False
    }


def _is_optional(field: FieldInfo) -> bool:
    return field.default is None and bool not in get_args(field.annotation)
