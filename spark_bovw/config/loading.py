"""Settings from a preset or a TOML file, with overrides on top."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

from pydantic import ValidationError

from spark_bovw.common.uris import redacted, without_secrets
from spark_bovw.config.inheriting import (
    TomlTable,
    choices_of,
    inheritable,
    is_for_another_kind,
    without_alternatives,
    without_removed,
    without_stale_hashes,
)
from spark_bovw.config.mistakes import explain, suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.decisions.rule import DecisionOptions
from spark_bovw.storage.location import Location

PRESETS = (
    "auto",
    "auto-network",
    "paper",
    "default",
    "fast",
    "accurate",
    "surfaces",
    "network",
    "network-fast",
    "text",
    "flaws",
    "flaws-plain",
)
MAX_BYTES = 1 << 20
_DEEPEST = 12
_SCORING = ("audit", "ingest", "predict", "spark", "seed")


def load_settings(
    config: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    inherited: Settings | None = None,
    previous: Settings | None = None,
) -> Settings:
    """`overrides` maps dotted keys to values. `inherited` takes the place of the default preset.

    `previous` are an earlier run's settings. Those that no preset has stay, even under `config`.
    """
    choices = choices_of(previous) if previous else {}
    start = _over(inheritable(inherited), choices) if inherited else _preset("default")
    table = start
    if config is not None:
        table = _load(config, Location.parse("."), (), _Bases(start, choices))
        if previous and is_for_another_kind(table, previous):
            del choices["decision"]  # A flaw model and a classifier have different rules.
            table = _load(config, Location.parse("."), (), _Bases(start, choices))
    changes = [_as_table(key, value) for key, value in (overrides or {}).items()]
    if inherited:
        for change in changes:
            table = without_alternatives(table, change)
    for change in changes:
        table = _merge(table, change)
    if inherited:
        table = without_stale_hashes(without_removed(table), start)
    try:
        return Settings.model_validate(_with_stated_symmetry(table))
    except ValidationError as error:
        message = redacted(explain(error))
        if previous:
            message += "\nOther settings come from the earlier run in --out, unless you add --fresh"
        raise InputError(message) from None  # pydantic's error quotes the input.


def _with_stated_symmetry(table: TomlTable) -> TomlTable:
    """Leave `auto` no other symmetry to try, if the user has stated one."""
    image = table.get("image")
    if isinstance(table.get("auto"), dict) and isinstance(image, dict) and "symmetry" in image:
        return _merge(table, {"auto": {"symmetries": [image["symmetry"]]}})
    return table


def load_scoring_settings(config: str | None, overrides: Mapping[str, Any]) -> Settings:
    """Load settings for scoring. A saved model fixes all but how input and output are handled."""
    settings = load_settings(config, overrides)
    for key in overrides:
        if key.split(".")[0].strip() not in _SCORING:
            message = f"{key} does not apply to a saved model; these do: {', '.join(_SCORING)}"
            if key.startswith("decision"):
                message += ". spark-bovw decide changes its rule"
            raise InputError(message)
    return settings


def load_rule(overrides: Mapping[str, Any], *, finds_flaws: bool) -> DecisionOptions:
    others = [key for key in overrides if key.split(".")[0].strip() != "decision"]
    if others:
        raise InputError(
            f"{others[0]} cannot be set here, as decide takes only the settings that start with "
            "decision"
        )
    return load_settings("flaws-plain" if finds_flaws else None, overrides).decision


def parse_assignments(assignments: Iterable[str]) -> TomlTable:
    """`KEY=VALUE` pairs. A value is TOML, or else a bare word."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {redacted(assignment)!r}")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text.strip()
        except (RecursionError, ValueError) as error:
            raise InputError(f"--set {key} is nested too deeply, or too long") from error
    return overrides


def _preset(name: str) -> TomlTable:
    table = tomllib.loads((files("spark_bovw") / "presets" / f"{name}.toml").read_text("utf-8"))
    return _merge(_preset(table.pop("extends")), table) if "extends" in table else table


class _Bases(NamedTuple):
    """The settings that a preset or a file is laid over."""

    of_part: TomlTable
    """For a file that changes only some settings."""
    of_whole: TomlTable
    """For a preset, or a file that defines both channels and descriptors."""


def _as_table(key: str, value: Any) -> TomlTable:
    """Turn a dotted key and its value into nested tables."""
    for part in reversed(key.split(".")):
        value = {part.strip(): value}
    return _shallow(value, key[:80])


def _over(base: TomlTable, table: TomlTable) -> TomlTable:
    return _merge(without_alternatives(base, table), table)


def _load(name: str, folder: Location, children: tuple[Location, ...], bases: _Bases) -> TomlTable:
    if name in PRESETS:
        return _over(bases.of_whole, _preset(name))
    location = folder / name if children else Location.parse(name)
    if location in children or len(children) > 50:
        raise InputError(f"{location} extends itself, or its chain of extended files is too long")
    table = _read(name, location)
    if (base := table.pop("extends", None)) is not None:
        return _over(_load(str(base), location.parent, (*children, location), bases), table)
    is_whole = "channels" in table and "descriptors" in table
    return _over(bases.of_whole if is_whole else bases.of_part, table)


def _read(name: str, location: Location) -> TomlTable:
    found = location.stat()
    if found is None or found.is_folder:
        choices = f"({', '.join(PRESETS)}){suggestion(name, PRESETS)}"
        raise InputError(f"{without_secrets(name)!r} is neither a file nor a preset {choices}")
    if found.size > MAX_BYTES:
        raise InputError(f"{location} exceeds a settings file's limit of {MAX_BYTES:,} bytes")
    try:
        return _shallow(tomllib.loads(location.read().decode("utf-8-sig")), location)
    except UnicodeDecodeError as error:
        raise InputError(f"{location} is not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise InputError(f"{location} is nested too deeply") from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{location} is not valid TOML: {error}") from error


def _shallow(table: TomlTable, source: object) -> TomlTable:
    level: list[Any] = [table]
    for _ in range(_DEEPEST):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, list):
                below += value
        level = below
    if level:
        raise InputError(f"{source} is nested too deeply")
    return table


def _merge(base: TomlTable, changes: TomlTable) -> TomlTable:
    """Tables merge, unless their `kind` differs. `false` removes a table or an optional value."""
    merged = dict(base)
    for key, value in changes.items():
        earlier = merged.get(key)
        if isinstance(earlier, str) and isinstance(value, dict):
            earlier = {"kind": earlier}
        if value is False and not isinstance(earlier, bool | None):
            del merged[key]
        elif isinstance(value, dict) and isinstance(earlier, dict):
            same_kind = value.get("kind", earlier.get("kind")) == earlier.get("kind")
            merged[key] = _merge(earlier, value) if same_kind else value
        else:
            merged[key] = value
    return merged
