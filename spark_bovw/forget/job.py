"""The job: find the images in each output, erase them there, and look for what is left."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.forget import messages, models
from spark_bovw.forget.erasing import erase_from_loose_files, erase_from_output
from spark_bovw.forget.identity import Identified, identify, typed_paths
from spark_bovw.forget.outputs import OutputSurvey, survey_of
from spark_bovw.forget.remains import Candidate, behind_links, remains
from spark_bovw.index.folder import Snapshot
from spark_bovw.storage.location import Location


@dataclass(frozen=True, kw_only=True)
class ForgetSummary:
    images: int
    """How many of the named images were found."""
    outputs: int
    """How many outputs held some."""


def forget(
    table: Location, folders: Sequence[Location], settings: Settings, engine: Engine
) -> ForgetSummary:
    """Erase the images that `table` names from all outputs in the folders.

    Raises `NotErasedError`, after erasing all else, if a file of ours may still hold something.
    """
    paths = typed_paths(table, settings.ingest)
    survey = survey_of(folders)
    index_folders = [folder for output in survey.outputs for folder in output.index_folders()]
    indexes = list(filter(None, (folder.read() for folder in index_folders)))
    for leftover in survey.leftovers:
        leftover.delete()
    job = _Forgetting(
        engine=engine,
        table=table,
        paths=paths,
        survey=survey,
        indexes=indexes,
        options=settings.ingest,
    )
    left = engine.run(job.attempt, folders[0])
    found = job.before.found
    messages.warn_of_other_indexes(index_folders, indexes)
    messages.review(found, table)
    messages.require_all_erased(left, survey, found)
    return ForgetSummary(
        images=len(set(paths) - set(found.unknown)), outputs=len({row.output for row in found.rows})
    )


@dataclass(frozen=True)
class _BeforeErasing:
    found: Identified
    link_targets: Sequence[Candidate]


@dataclass(frozen=True, kw_only=True)
class _Forgetting:
    engine: Engine
    table: Location
    paths: Sequence[str]
    survey: OutputSurvey
    indexes: Sequence[Snapshot]
    options: IngestOptions

    @cached_property
    def before(self) -> _BeforeErasing:
        """A retry reuses this, since less can be found once some rows are erased."""
        outputs = self.survey.outputs
        found = identify(self.engine, self.paths, self.table.parent, outputs, self.options)
        for warning in models.warnings(outputs, found, self.indexes, self.options):
            log.warning("%s", warning)
        messages.warn_of_other_versions(outputs, found)
        return _BeforeErasing(found, behind_links(self.survey, found))

    def attempt(self) -> list[str]:
        """Erase, and return a line for each file that may still hold something."""
        found = self.before.found
        outputs = self.survey.outputs
        for output in outputs:
            others = [file for file in output.loose if file.resolved() != self.table.resolved()]
            erase_from_loose_files(others, found.images)
        # Indexes come last: while they know the images, a job that was killed can be repeated.
        for output in sorted(outputs, key=lambda output: "_index" in output.names):
            with self.engine.stage("forget"):
                is_held = bool(found.rows_in(output))
                erase_from_output(self.engine, output, found.images, self.options, is_held=is_held)
        with self.engine.stage("check"):
            return remains(self.engine, self.survey, found, self.before.link_targets)
