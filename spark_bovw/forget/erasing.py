"""Erasing images from one folder's outputs, kind by kind."""

import re
from collections.abc import Sequence

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.console import log
from spark_bovw.engine import Engine
from spark_bovw.forget import files, runs
from spark_bovw.forget.data_sets import erase_from_data_set
from spark_bovw.forget.identity import Images
from spark_bovw.forget.indexes import erase_from_index
from spark_bovw.forget.outputs import Output, is_in_a_ledger, is_leftover
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import SELECTION, is_unedited, remove_named, write_named
from spark_bovw.tables.erasure import Erasure, remove_page
from spark_bovw.tables.table import AnyTable
from spark_bovw.train.label_history import KEPT_LABELS
from spark_bovw.train.runs import REPORT, RUN

_SUMMARY = re.compile(r"(summary|metrics|run|earlier|manifest)\.json")
_TABLE = re.compile(r"(part-\d+|inventory|indexed|test_predictions)\.parquet")


def erase_from_output(
    engine: Engine, output: Output, images: Images, options: IngestOptions, *, is_held: bool
) -> None:
    """`is_held` says whether any of the output's tables has a row about the images."""
    for file in output.files():
        if is_leftover(file, output):
            file.delete()
    is_run = is_held and bool(output.names & {"stages", RUN})
    if is_run:
        runs.erase_from_run(output, images)
    if KEPT_LABELS in output.names:
        _erase_from_kept_labels(output.folder / KEPT_LABELS, images)
    _erase_page(output, output.folder / REPORT, "evaluate", images)
    erasure = Erasure(
        engine=engine, images=images, options=options, names=output.names, is_held=is_held
    )
    for table in output.derived_tables():
        _erase_page(output, table.page, table.command, images)
        table.erase(erasure)
        _erase_from_spreadsheet(output, table, images)
    if SELECTION in output.names:
        erase_from_data_set(engine, output.folder, images)
    for folder in output.index_folders():
        erase_from_index(engine, folder, images)
    plain_files = [file for file in output.files() if not is_in_a_ledger(file, output)]
    for file in plain_files:
        if _SUMMARY.fullmatch(file.name):
            files.erase_from_json(images, file)
    tables = [file for file in plain_files if is_held and _TABLE.fullmatch(file.name)]
    engine.map(images.erase_from, tables)
    if is_run:
        runs.write_report_again(output.folder)


def erase_from_loose_files(loose: Sequence[Location], images: Images) -> None:
    """Erase from pages and CSV files that are part of no output, unless the user made them."""
    for file in loose:
        if not file.stat():
            continue
        if not is_unedited(file):
            if files.mentions(images, file):
                log.warning(
                    "%s names some of the images, but is your own file, and so is left alone", file
                )
        elif file.name.lower().endswith(".geojson"):
            write_named(file, files.geojson_without(images, file))
        elif not file.name.lower().endswith(".html"):
            _erase_from_csv(file, images)
        elif files.mentions(images, file):
            file.delete()
            log.info("%s showed some of the images, and is removed", file)


def _erase_page(output: Output, page: Location, command: str, images: Images) -> None:
    if page.name in output.names and page.stat() and files.mentions(images, page):
        remove_page(page, command)


def _erase_from_spreadsheet(output: Output, table: AnyTable, images: Images) -> None:
    if table.spreadsheet.name in output.names and table.spreadsheet.stat():
        _erase_from_csv(table.spreadsheet, images)


def _erase_from_csv(file: Location, images: Images) -> None:
    if data := files.csv_without(images, file, file.parent):
        write_named(file, data)


def _erase_from_kept_labels(folder: Location, images: Images) -> None:
    """A copy that has no row left is removed, since a run refuses an empty table."""
    copies = [folder / child.name for child in folder.children() if child.name.endswith(".csv")]
    erase_from_loose_files(copies, images)
    for copy in copies:
        if len(copy.read().splitlines()) == 1:
            remove_named(copy)
