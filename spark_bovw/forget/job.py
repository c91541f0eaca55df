"""The job: find the images in each output, erase them there, and look for what is left."""

import re
from collections.abc import Sequence
from functools import cache, partial

from spark_bovw.common.console import log, printable
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import StorageError
from spark_bovw.forget import files, models, results
from spark_bovw.forget.data_sets import from_data_set
from spark_bovw.forget.identity import Identified, Images, identify, typed_paths
from spark_bovw.forget.indexes import erase_from_index
from spark_bovw.forget.outputs import Output, Survey, is_in_a_ledger, is_leftover, survey_of
from spark_bovw.forget.remains import Candidate, behind_links, remains
from spark_bovw.index.folder import IN_RUN, IndexFolder
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import SELECTION, is_unedited, remove_named, write_named
from spark_bovw.train.label_history import KEPT_LABELS
from spark_bovw.train.runs import RUN

_SHOWN = 10
_SUMMARY = re.compile(r"(summary|metrics|run|earlier|manifest)\.json")
_TABLE = re.compile(r"(part-\d+|inventory|indexed|test_predictions)\.parquet")


class NotErasedError(StorageError):
    """Something of the images may be left where `forget` should have erased it."""


def forget(
    table: Location, folders: Sequence[Location], settings: Settings, engine: Engine
) -> Json:
    """Returns how many of the `images` were found, and how many `outputs` held some.

    Raises `NotErasedError`, after erasing all else, if a file of ours may still hold something.
    """
    typed, survey = typed_paths(table, settings.ingest), survey_of(folders)
    outputs = survey.outputs
    indexes = [folder for output in outputs for folder in _index_folders(output)]
    stored = [*filter(None, (folder.read() for folder in indexes))]

    targets: list[Candidate] = []
    for leftover in survey.leftovers:
        leftover.delete()

    @cache  # A retry reuses this, since less can be found once some rows are erased.
    def identified() -> Identified:
        found = identify(engine, typed, table.parent, outputs, settings.ingest)
        for warning in models.warnings(outputs, found, stored, settings.ingest):
            log.warning("%s", warning)
        _warn_of_versions(outputs, found)
        targets.extend(behind_links(survey, found))
        return found

    def attempt() -> list[str]:
        found = identified()
        for output in outputs:
            _erase_from_loose(
                [file for file in output.loose if file.resolved() != table.resolved()], found.images
            )
        # Indexes come last: while they know the images, a job that was killed can be repeated.
        for number in sorted(range(len(outputs)), key=lambda n: "_index" in outputs[n].names):
            _erase(engine, outputs[number], found, number, settings)
        with engine.stage("check"):
            return remains(engine, survey, found, targets)

    left = engine.run(attempt, folders[0])
    found = identified()
    named = {(folder / "encodings").resolved() for folder in indexes}
    for lender in {each.resolved() for index in stored for each in index.lenders} - named:
        log.warning(
            "%s may still hold these images, as a run here takes its encodings from it. Run "
            "forget again, with that as --from too",
            lender.parent.parent,
        )
    _review(found, table)
    _require_all_erased(left, survey, found)
    return {
        "images": len({*typed} - {*found.unknown}),
        "outputs": len({r.output for r in found.rows}),
    }


def _index_folders(output: Output) -> list[IndexFolder]:
    roots = {"_index": output.folder, "stages": output.folder / IN_RUN}
    folders = (IndexFolder(root) for name, root in roots.items() if name in output.names)
    return [folder for folder in folders if (folder / "ledger").stat()]


def _erase(
    engine: Engine, output: Output, found: Identified, number: int, settings: Settings
) -> None:
    rows, images = found.in_output(number), found.images
    with engine.stage("forget"):
        for file in output.files():
            if is_leftover(file, output):
                file.delete()
        is_run = bool(rows and output.names & {"stages", RUN})
        if is_run:
            results.from_run(output, images)
        if KEPT_LABELS in output.names:
            _erase_from_kept_labels(output.folder / KEPT_LABELS, images)
        results.from_pages(output, images)
        if "ledger" in output.names:
            results.from_predictions(engine, output.folder, images, settings)
        if "duplicates" in output.names:
            results.from_duplicates(engine, output, images, is_held=bool(rows))
        if "audit" in output.names:
            results.from_audit(output, images, is_held=bool(rows))
        if SELECTION in output.names:
            from_data_set(engine, output.folder, images)
        for folder in _index_folders(output):
            erase_from_index(engine, folder, images)
        left = [file for file in output.files() if not is_in_a_ledger(file, output)]
        for file in (file for file in left if _SUMMARY.fullmatch(file.name)):
            files.from_json(images, file)
        tables = [file for file in left if rows and _TABLE.fullmatch(file.name)]
        engine.map(partial(files.from_table, images), tables)
        if is_run:
            results.report_again(output.folder)


def _erase_from_loose(loose: Sequence[Location], images: Images) -> None:
    for file in (file for file in loose if file.stat()):
        if not is_unedited(file):
            if files.mentions(images, file):
                log.warning(
                    "%s names some of the images, but is your own file, and so is left alone", file
                )
        elif not file.name.lower().endswith(".html"):
            if data := files.csv_without(images, file, file.parent):
                write_named(file, data)
        elif files.mentions(images, file):
            file.delete()
            log.info("%s showed some of the images, and is removed", file)


def _erase_from_kept_labels(folder: Location, images: Images) -> None:
    """A copy that has no row left is removed, since a run refuses an empty table."""
    copies = [folder / child.name for child in folder.children() if child.name.endswith(".csv")]
    _erase_from_loose(copies, images)
    for copy in copies:
        if len(copy.read().splitlines()) == 1:
            remove_named(copy)


def _warn_of_versions(outputs: Sequence[Output], found: Identified) -> None:
    """Name them all, and before erasing, which removes their groups."""
    versions = {
        location
        for number, output in enumerate(outputs)
        for location in results.other_versions(output, found, number)
    }
    if versions:
        log.warning(
            "duplicates found other versions of these pictures, such as resized copies. They are "
            "not erased; name them too if they must go: %s",
            ", ".join(map(printable, sorted(versions))),
        )


def _require_all_erased(left: Sequence[str], survey: Survey, found: Identified) -> None:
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


def _review(found: Identified, table: Location) -> None:
    def listed(names: Sequence[str]) -> str:
        shown = ", ".join(map(printable, sorted(names)[:_SHOWN]))
        return f"{len(names):,}, such as {shown}" if len(names) > _SHOWN else shown

    if found.unknown:
        log.warning(
            "nothing was found for these paths, which were taken as relative to %s or to an "
            "archive: %s",
            table.parent,
            listed(found.unknown),
        )
    if copies := found.copies:
        log.info(
            "the records of these files with the same bytes are erased too: %s", listed([*copies])
        )
    if found.spared:
        log.warning(
            "these hold other pictures that were once at those paths, and are kept; name them too "
            "if they must go: %s",
            listed([*found.spared]),
        )
    if found.present:
        log.warning(
            "forget deletes no image. Delete these files, or the next update will describe them "
            "again: %s",
            listed([*found.present]),
        )
    log.info(
        "forget cannot erase: the averages that dictionaries, PCAs and models have learned; pages, "
        "pictures and tables saved elsewhere; and the images' own files"
    )
