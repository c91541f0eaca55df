"""Choosing a descriptor, an encoder or a kernel by its `kind`: ours, or else a plug-in's."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import PlainSerializer, ValidationError, WrapValidator

from spark_bovw.common.options import Options
from spark_bovw.errors import SetupError

_PACKAGE = "package"  # Stored beside a plug-in's settings, so that a missing one can be named.


def or_plug_in(base: type[Options]) -> WrapValidator:
    """Return a validator that lets a union of built-in subclasses of `base` take plug-ins too."""

    def validate(value: Any, ours: Any) -> Any:
        table = {"kind": value} if isinstance(value, str) else value
        try:
            return ours(table)
        except ValidationError as error:
            is_unknown = error.errors()[0]["type"] == "union_tag_invalid"
            found = _plug_in(base, table) if is_unknown else None
            if found is None:
                raise
        return found

    return WrapValidator(validate)


def with_package(base: type[Options]) -> PlainSerializer:
    def serialise(options: Options) -> dict[str, Any]:
        table = options.plain()
        if type(options).__module__.startswith("spark_bovw."):
            return table
        entry = _entry(base, table["kind"])
        return table | {_PACKAGE: entry.dist.name} if entry and entry.dist else table

    return PlainSerializer(serialise)


def _plug_in(base: type[Options], table: dict[str, Any]) -> Options | None:
    kind = str(table["kind"])
    role = base.__name__.lower()
    if (entry := _entry(base, kind)) is None:
        if _PACKAGE in table:
            raise SetupError(
                f"the {role} {kind!r} is a plug-in from the package {table[_PACKAGE]}; install "
                "that, on the driver and the executors"
            )
        return None
    try:
        plug_in: type[Options] = entry.load()
    except (ImportError, AttributeError) as error:
        raise SetupError(f"the plug-in {entry.value} cannot be loaded: {error}") from error
    if not (isinstance(plug_in, type) and issubclass(plug_in, base)) or kind_of(plug_in) != kind:
        raise SetupError(f"{entry.value} must subclass {base.__name__}, with the kind {kind!r}")
    try:
        return plug_in.model_validate({key: table[key] for key in table if key != _PACKAGE})
    except ValidationError as error:
        problems = (": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
        known = ", ".join(plug_in.model_fields)
        raise ValueError(f"{'; '.join(problems)}. The settings of {kind} are: {known}") from error


def _entry(base: type[Options], kind: str) -> EntryPoint | None:
    return installed(f"spark_bovw.{base.__name__.lower()}s").get(kind)


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def kind_of(options: type[Options]) -> str | None:
    field = options.model_fields.get("kind")
    return str(field.default) if field else None
