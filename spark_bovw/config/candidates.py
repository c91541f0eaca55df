"""The settings of the presets that `auto` tries, each with the user's own changes."""

from collections.abc import Mapping
from typing import Any

from spark_bovw.config.inheriting import TomlTable
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings

_NAMED = {"descriptors", "channels"}


def candidate_settings(asked: Settings, preset: str, chosen: Mapping[str, Any]) -> Settings:
    """A preset, changed wherever `asked` differs from the one that it starts from.

    A change to a descriptor or a channel reaches the presets that have one of that name.
    """
    assert asked.auto
    start = load_settings(asked.auto.start).plain()
    own = load_settings(preset).plain()
    changes = _differences(start, asked.plain("auto"))
    for table in changes.keys() & _NAMED:
        for name in start[table].keys() - own[table].keys():
            changes[table].pop(name, None)
    return load_settings(preset, changes | dict(chosen))


def _differences(old: TomlTable, new: TomlTable) -> TomlTable:
    """What a file of settings would have to say, to turn one table into the other."""
    changes: TomlTable = {}
    for key in old | new:
        before = old.get(key)
        after = new.get(key)
        if before == after:
            continue
        are_tables = isinstance(before, dict) and isinstance(after, dict)
        if are_tables and old[key].get("kind") == new[key].get("kind"):
            changes[key] = _differences(old[key], new[key])
        else:
            changes[key] = False if after is None else after
    return changes
