"""Callers' arguments, in the forms that the jobs take."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from spark_bovw.archive.label_tables.folders import tables_at
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim_file

Place = str | os.PathLike[str] | Location
"""A path or a URI. An index, a run, a model or a result is path-like, and stands for its folder."""
Places = Place | Iterable[Place] | None
Texts = str | Iterable[str] | None
Config = str | os.PathLike[str] | None
"""A preset's name, or a TOML file."""
Overrides = Mapping[str, Any] | None
"""Settings by their dotted keys, or in nested mappings."""


class Saved:
    """Something that a job wrote. It is taken wherever its path is."""

    def __init__(self, location: Location) -> None:
        self._location = location

    @property
    def location(self) -> Location:
        """Unlike `path`, this keeps the credentials of the URI."""
        return self._location

    @property
    def path(self) -> str:
        return str(self.location)

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"


def location_of(place: Place) -> Location:
    if isinstance(place, Location):
        return place
    if isinstance(place, Saved):
        return place.location
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"expected a path or a URI, and got a {type(place).__name__}")
    return Location.parse(place)


def optional_location(place: Place | None) -> Location | None:
    return None if place is None else location_of(place)


def places_of(places: Places) -> list[Place]:
    if places is None:
        return []
    if isinstance(places, str | os.PathLike | Location):
        return [places]
    if not isinstance(places, Iterable) or hasattr(places, "columns"):
        raise InputError(
            f"expected a path or a list of paths, and got a {type(places).__name__}. "
            "Save a table as a CSV or Parquet file, and give that file's path"
        )
    return list(places)


def locations_of(places: Places) -> list[Location]:
    return [location_of(place) for place in places_of(places)]


def image_name(image: Place) -> str:
    """A file's path, or a `location` from one of our tables, which may name a member."""
    if not isinstance(image, str | os.PathLike):
        raise InputError(f"expected an image's path or location, and got a {type(image).__name__}")
    return os.fspath(image)


def label_tables(labels: Places) -> list[Location]:
    return tables_at(locations_of(labels))


def texts_of(texts: Texts) -> list[str]:
    if texts is None:
        return []
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        return [str(texts)]
    return [str(text) for text in texts]


def output_file(out: Place, endings: tuple[str, ...], *inputs: Location) -> Location:
    """The one file that `out` names, if it may be written."""
    file = location_of(out)
    if not file.name.lower().endswith(endings):
        raise InputError(f"--out must be the name of a {' or '.join(endings)} file")
    claim_file(file, *inputs)
    return file


def as_toml_values(settings: Overrides) -> Mapping[str, Any]:
    """A copy of the settings, in the types that a TOML file would give them."""
    if not isinstance(settings, Mapping | None):
        raise InputError("settings must be a mapping, such as {'classifier.c': 3}")
    return {str(key): _as_toml_value(value) for key, value in (settings or {}).items()}


def _as_toml_value(value: object) -> object:
    if isinstance(value, Mapping):
        return as_toml_values(value)
    if isinstance(value, list | tuple):
        return [_as_toml_value(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
