"""Resolved settings as a TOML file that gives them again."""

import json
from collections.abc import Iterator
from typing import Any

from spark_bovw.config.settings import Settings


def as_toml(settings: Settings) -> str:
    return "\n".join(_lines(settings.plain(), ()))


def _lines(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    nested = {key: value for key, value in table.items() if isinstance(value, dict)}
    values = {key: v for key, v in table.items() if key not in nested and v is not None}
    if path and values:
        yield f"\n[{'.'.join(path)}]"
    yield from (f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in values.items())
    for key, value in nested.items():
        yield from _lines(value, (*path, key))
