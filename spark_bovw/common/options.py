"""The base of every table of settings."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_serializer, model_validator

Candidates = PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


class Options(BaseModel):
    """Immutable, strict about keys, and documented by the string under each field."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,  # Executors only unpickle settings, and never need the validators.
    )

    @model_validator(mode="before")
    @classmethod
    def _has_no_stray_values(cls, table: Any) -> Any:
        """Refuse booleans given for numbers, and integers past 64 bits. pydantic accepts both."""
        if not isinstance(table, dict):
            return table
        for key in table.keys() & cls.model_fields.keys():
            value = table[key]
            kind = cls.model_fields[key].annotation
            for each in value if isinstance(value, list | tuple) else [value]:
                if isinstance(each, bool) and bool not in (kind, *get_args(kind)):
                    raise ValueError(f"{key} cannot be {str(each).lower()}")
                if isinstance(each, int) and abs(each) >= 1 << 63 and key != "seed":
                    raise ValueError(f"{key} is too large")
        return table

    def plain(self, *without: str) -> dict[str, Any]:
        """The settings as JSON values, less the named ones."""
        return self.model_dump(mode="json", exclude=set(without))


class GrowingOptions(Options):
    """A table that has gained settings since its values were first hashed into stored names."""

    added: ClassVar[tuple[str, ...]]
    """These are written out only where they differ from their defaults, so that the names stay."""

    @model_serializer(mode="wrap")
    def _without_added_defaults(self, dump: Callable[[Any], dict[str, Any]]) -> Any:
        fields = type(self).model_fields
        unset = {name for name in self.added if getattr(self, name) == fields[name].default}
        return {name: value for name, value in dump(self).items() if name not in unset}


def candidates(setting: float | tuple[float, ...]) -> tuple[float, ...]:
    """A setting that is one value, or several to choose among, in rising order."""
    return tuple(sorted(setting)) if isinstance(setting, tuple) else (setting,)
