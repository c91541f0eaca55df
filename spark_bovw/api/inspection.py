"""A look at an archive before any job. It needs no engine, and writes nothing."""

import os
from dataclasses import dataclass

from spark_bovw.api.arguments import (
    Config,
    Overrides,
    Place,
    Places,
    as_toml_values,
    location_of,
    locations_of,
)
from spark_bovw.archive import inspection
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import InputError


@dataclass(frozen=True, repr=False)
class Inspection:
    _found: inspection.ArchiveSummary

    @property
    def counts(self) -> inspection.Counts:
        """The number of images for each pair of split and label. A large archive is sampled."""
        return self._found.counts

    @property
    def overview(self) -> list[tuple[str, str]]:
        """The layout, the splits and classes, and what is left out, in words."""
        return list(self._found.rows())

    @property
    def advice(self) -> str | None:
        """Ways to give the images labels, if none has one."""
        return None if self._found.has_labels else self._found.without_labels()

    def check(self) -> None:
        """Raise or warn if there are no images, or if the labels would give a wrong model."""
        if not self.counts:
            raise InputError(f"no file in {self._found.archive.location} is named like an image")
        self._found.check()

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.overview)


def inspect(
    images: Place, *, labels: Places = (), config: Config = None, settings: Overrides = None
) -> Inspection:
    """Say how an archive will be read."""
    options = IngestOptions()
    if config or settings:  # The other settings bring in the compiler, which takes a second.
        from spark_bovw.config.loading import load_settings

        name = None if config is None else os.fspath(config)
        options = load_settings(name, as_toml_values(settings)).ingest
    archive = Archive.at(location_of(images))
    tables = [archive.label_table(table) for table in locations_of(labels)]
    return Inspection(inspection.inspect(archive, tables, options))
