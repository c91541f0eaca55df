"""Settings from a preset or a TOML file, with overrides on top."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from spark_bovw.common.uris import redacted, without_secrets
from spark_bovw.config.mistakes import explain, suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.decisions.rule import DecisionOptions
from spark_bovw.storage.location import Location
from spark_bovw.vision.network import WEIGHT_SETTINGS

PRESETS = (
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

Table = dict[str, Any]


def load_settings(
    config: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    inherited: Settings | None = None,
) -> Settings:
    """`overrides` maps dotted keys to values. `inherited` takes the place of the default preset."""
    start = _preset("default") if inherited is None else _inheritable(inherited)
    table = start if config is None else _load(config, Location.parse("."), (), start)
    for key, value in (overrides or {}).items():
        for part in reversed(key.split(".")):
            value = {part.strip(): value}
        table = _merge(table, _shallow(value, key[:80]))
    if inherited and isinstance(split := table.get("split"), dict):
        table["split"] = _without_overruled(split, start["split"])
    if inherited and isinstance(descriptors := table.get("descriptors"), dict):
        table["descriptors"] = {
            name: _without_stale_hash(each, start["descriptors"].get(name, {}))
            for name, each in descriptors.items()
        }
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        raise InputError(redacted(explain(error))) from None  # pydantic's error quotes the input.


def load_scoring_settings(config: str | None, overrides: Mapping[str, Any]) -> Settings:
    """Load settings for scoring. A saved model fixes all but how input and output are handled."""
    settings = load_settings(config, overrides)
    for key in overrides:
        if key.split(".")[0].strip() not in _SCORING:
            raise InputError(
                f"{key} does not apply to a saved model; these do: {', '.join(_SCORING)}"
                + ". spark-bovw decide changes its rule" * key.startswith("decision")
            )
    return settings


def load_rule(overrides: Mapping[str, Any], *, finds_flaws: bool) -> DecisionOptions:
    for key in (key for key in overrides if key.split(".")[0].strip() != "decision"):
        raise InputError(
            f"{key} cannot be set here, as decide takes only the settings that start with decision"
        )
    return load_settings("flaws-plain" if finds_flaws else None, overrides).decision


def parse_assignments(assignments: Iterable[str]) -> Table:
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


def _preset(name: str) -> Table:
    table = tomllib.loads((files("spark_bovw") / "presets" / f"{name}.toml").read_text("utf-8"))
    return _merge(_preset(table.pop("extends")), table) if "extends" in table else table


def _inheritable(settings: Settings) -> Table:
    """Return the settings without `spark` and `ingest.limit`, which apply to one job only."""
    passing = {"spark": True, "ingest": {"limit"}}
    return settings.model_dump(mode="json", exclude=passing, exclude_none=True)  # type: ignore[arg-type]


def _without_overruled(split: Table, inherited: Table) -> Table:
    """If `train_per_class` or `test_fraction` is newly given, drop the inherited other one."""
    ways = ("train_per_class", "test_fraction")
    new = [way for way in ways if split.get(way) != inherited.get(way)]
    return {key: v for key, v in split.items() if not new or key in new or key not in ways}


def _without_stale_hash(descriptor: Any, inherited: Table) -> Any:
    """Drop a `sha256` inherited from an index if the descriptor now names other weights."""
    if not isinstance(descriptor, dict) or descriptor.get("sha256") != inherited.get("sha256"):
        return descriptor
    now = descriptor | {"source": without_secrets(str(descriptor.get("source")))}
    is_same = all(now.get(key) == inherited.get(key) for key in WEIGHT_SETTINGS)
    return {key: value for key, value in descriptor.items() if is_same or key != "sha256"}


def _load(name: str, folder: Location, children: tuple[Location, ...], start: Table) -> Table:
    if name in PRESETS:
        return _preset(name)
    location = folder / name if children else Location.parse(name)
    if location in children or len(children) > 50:
        raise InputError(f"{location} extends itself, or its chain of extended files is too long")
    table = _read(name, location)
    if (base := table.pop("extends", None)) is not None:
        return _merge(_load(str(base), location.parent, (*children, location), start), table)
    # A file that defines both channels and descriptors is complete, and inherits nothing.
    return table if "channels" in table and "descriptors" in table else _merge(start, table)


def _read(name: str, location: Location) -> Table:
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


def _shallow(table: Table, source: object) -> Table:
    level: list[Any] = [table]
    for _ in range(_DEEPEST):
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        level = [value for values in nested for value in values]
    if level:
        raise InputError(f"{source} is nested too deeply")
    return table


def _merge(base: Table, changes: Table) -> Table:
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
