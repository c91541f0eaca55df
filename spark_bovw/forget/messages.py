"""Telling the user what `forget` has left, and what to do about it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from spark_bovw.common.console import log, printable
from spark_bovw.errors import NotErasedError
from spark_bovw.forget.identity import Identified
from spark_bovw.forget.outputs import Output, OutputSurvey
from spark_bovw.index.folder import IndexFolder, Snapshot
from spark_bovw.storage.location import Location

_SHOWN = 10


def warn_of_other_versions(outputs: Sequence[Output], found: Identified) -> None:
    """Name them all, and before erasing, which removes the rows that link them to the images."""
    by_command: dict[str, set[str]] = defaultdict(set)
    for output in filter(found.rows_in, outputs):
        for table in output.derived_tables():
            if table.name in output.names:
                by_command[table.command] |= table.other_versions(found.images)
    for command, versions in by_command.items():
        if versions:
            log.warning(
                "%s found other versions of these pictures, such as resized copies. They are not "
                "erased; name them too if they must go: %s",
                command,
                ", ".join(map(printable, sorted(versions))),
            )


def warn_of_other_indexes(erased: Sequence[IndexFolder], indexes: Sequence[Snapshot]) -> None:
    """Name the indexes that were not erased from, but whose encodings these ones read."""
    named = {(folder / "encodings").resolved() for folder in erased}
    used = {lender.resolved() for index in indexes for lender in index.lenders}
    for encodings in used - named:
        log.warning(
            "%s may still hold these images, as a run here takes its encodings from it. Run "
            "forget again, with that as --from too",
            encodings.parent.parent,
        )


def review(found: Identified, table: Location) -> None:
    if found.unknown:
        log.warning(
            "nothing was found for these paths, which were taken as relative to %s or to an "
            "archive: %s",
            table.parent,
            _listed(found.unknown),
        )
    if found.copies:
        log.info(
            "the records of these files with the same bytes are erased too: %s",
            _listed(found.copies),
        )
    if found.spared:
        log.warning(
            "these hold other pictures that were once at those paths, and are kept; name them too "
            "if they must go: %s",
            _listed(found.spared),
        )
    if found.present:
        log.warning(
            "forget deletes no image. Delete these files, or the next update will describe them "
            "again: %s",
            _listed(found.present),
        )
    log.info(
        "forget cannot erase: the averages that dictionaries, PCAs and models have learned; pages, "
        "pictures and tables saved elsewhere; and the images' own files"
    )


def require_all_erased(left: Sequence[str], survey: OutputSurvey, found: Identified) -> None:
    faults = [f"{line}; delete it" for line in left]
    faults += [
        f"a link leads to only part of {folder}; name that as --from too"
        for folder in survey.partly_reached()
    ]
    faults += [
        f"{printable(path)} may have been {printable(location)}; if so, write that path instead"
        for path, location in found.doubts.items()
    ]
    if faults:
        opening = "not everything is erased. Mend these, and run forget again:"
        raise NotErasedError("\n  ".join([opening, *faults]))


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(map(printable, sorted(names)[:_SHOWN]))
    return f"{len(names):,}, such as {shown}" if len(names) > _SHOWN else shown
