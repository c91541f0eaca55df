"""The runner, which brings a derived table up to date.

It claims the table's names in the output folder, and stops there if the stored table is current.
Otherwise it has the rows computed, and commits: the spreadsheet, the page, the summary, and last
`_SUCCESS`. A job that was killed is simply run again, and finds the parts that it had written.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic

from spark_bovw.engine import Engine
from spark_bovw.index.folder import Snapshot
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim_names
from spark_bovw.tables.table import DerivedTable, Summary


@dataclass(frozen=True)
class Findings(Generic[Summary]):
    summary: Summary
    page: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class Derivation(ABC, Generic[Summary]):
    """One call of a command. A subclass adds its settings as fields."""

    table: DerivedTable[Summary]

    @abstractmethod
    def inputs(self) -> Sequence[Location]:
        """What the command reads, which the table must not overwrite."""

    @abstractmethod
    def fingerprint(self) -> str | None:
        """A digest of all that decides the table; None if only `compute` can find what changed."""

    @abstractmethod
    def compute(self, engine: Engine) -> Findings[Summary]:
        """Write the rows, with the table's `write_by_segment`, `write_parts` or `write_whole`."""

    def is_current(self, stored: Summary, engine: Engine) -> bool:
        """Whether a table with the same fingerprint holds. It may rest on files that change."""
        return True

    def check(self, summary: Summary) -> None:
        """Raise if the table that was just written must stay unfinished."""


@dataclass(frozen=True, kw_only=True)
class IndexQuery(Derivation[Summary]):
    """A derivation from one snapshot of an index."""

    location: Location
    """The user's `--index`, which may be a run's folder."""
    index: Snapshot

    def inputs(self) -> Sequence[Location]:
        return [self.location]


def derive(job: Derivation[Summary], engine: Engine) -> Summary:
    table = job.table
    claim_names(table.out, table.name, table.owned_names(), job.inputs())
    fingerprint = job.fingerprint()
    stored = table.stored_summary(fingerprint) if fingerprint else None
    if stored is not None and job.is_current(stored, engine):
        if table.has_spreadsheet and not table.spreadsheet.stat():
            table.write_spreadsheet(table.spreadsheet_rows(stored))
        return stored
    summary = engine.run(partial(_attempt, job, engine, fingerprint), table.working_folder)
    job.check(summary)
    table.mark_finished()
    return summary


def _attempt(job: Derivation[Summary], engine: Engine, fingerprint: str | None) -> Summary:
    table = job.table
    findings = job.compute(engine)
    if table.has_spreadsheet:
        table.write_spreadsheet(table.spreadsheet_rows(findings.summary))
    if findings.page:
        table.page.write(findings.page)
    table.write_summary(findings.summary, engine, fingerprint)
    return findings.summary
