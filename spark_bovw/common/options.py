"""The base of every table of settings."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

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

    def plain(self, *without: str) -> dict[str, Any]:
        """The settings as JSON values, less the named ones."""
        return self.model_dump(mode="json", exclude=set(without))


def candidates(setting: float | tuple[float, ...]) -> tuple[float, ...]:
    """A setting that is one value, or several to choose among, in rising order."""
    return tuple(sorted(setting)) if isinstance(setting, tuple) else (setting,)
