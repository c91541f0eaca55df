"""Erasing images from what runs, `predict` and the queries leave."""

from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import Batches, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.engine.checkpoints import FINGERPRINT
from spark_bovw.errors import DamagedFileError
from spark_bovw.forget import files
from spark_bovw.forget.identity import Identified, Images
from spark_bovw.forget.outputs import Output
from spark_bovw.ledger import Ledger, NoState, PublicTable, edited
from spark_bovw.predict.job import upgraded
from spark_bovw.predict.table import LEDGER, SUMMARY, TABLE, publish_table, summary_of
from spark_bovw.queries.answers import Answer
from spark_bovw.queries.audit import job as audit
from spark_bovw.queries.duplicates.job import CSV, write_csv
from spark_bovw.queries.duplicates.pairs import PairsState
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.ownership import remove_named, write_named
from spark_bovw.storage.tables import files_of, read_batches
from spark_bovw.train.report.page import write_report
from spark_bovw.train.runs import REPORT, RUN, SET_ASIDE, SUSPECTS, Run

_OF_SINGLE_IMAGES = ("extract", "encode", "kernels", "evaluate")
"""The stages whose files cannot be erased by row, and so are deleted. The next run redoes them."""


def from_predictions(engine: Engine, out: Location, images: Images, settings: Settings) -> None:
    ledger, was_finished = Ledger.open(out / LEDGER, NoState), (out / TABLE / SUCCESS).stat()
    ledger = upgraded(engine, ledger, "", settings)
    ledger.commit(edited(engine, ledger, images.without), erasing=True)
    if ledger.segments:
        counts = summary_of(publish_table(engine, out))
        with suppress(FileNotFoundError, DamagedFileError):
            (out / SUMMARY).write_json((out / SUMMARY).read_json() | counts)
        if was_finished:
            PublicTable(out / TABLE).mark_finished()


def from_duplicates(engine: Engine, output: Output, images: Images, *, is_held: bool) -> None:
    """Remove each group that holds one of the images, as they may be all that linked the rest."""
    answer = Answer(output.folder, "duplicates", "")
    if (answer.memory / "ledger").stat():
        ledger = Ledger.open(answer.memory / "ledger", PairsState)
        ledger.commit(edited(engine, ledger, partial(_unpaired, images)), erasing=True)
    if is_held:
        (answer.memory / "groups").delete()
    if groups := _groups_with(images, answer.table):
        _remove_page(output, answer.page.name, "spark-bovw duplicates")
        remove_named(output.folder / CSV)
        count = 0
        # The images' own rows are removed last, so that a rerun can still find their groups.
        for file in files_of(answer.table):
            rows = file.read_table()
            is_grouped = pc.is_in(rows["group"], pa.array(groups)).to_numpy()
            file.write_table(rows.filter(~is_grouped | images.among(rows)))
            count += int((~is_grouped).sum())
        for file in files_of(answer.table):
            files.from_table(images, file)
        if CSV in output.names:
            write_csv(answer, count)


def other_versions(output: Output, found: Identified, number: int) -> set[str]:
    """Return the files that `duplicates` grouped with the images, and that have other bytes."""
    if "duplicates" not in output.names or not found.in_output(number):
        return set()
    table, images = output.folder / "duplicates", found.images
    groups = pa.array(_groups_with(images, table), pa.string())
    members = (rows.filter(pc.is_in(rows["group"], groups)) for rows in _grouped(table))
    return {each for rows in members for each in images.without(rows)["location"].to_pylist()}


def _groups_with(images: Images, table: Location) -> set[str]:
    own = (rows.filter(images.among(rows)) for rows in _grouped(table))
    return {group for rows in own for group in rows["group"].to_pylist()}


def _grouped(table: Location) -> Batches:
    return read_batches(table, ["image_id", "location", "hash", "group"])


def from_audit(output: Output, images: Images, *, is_held: bool) -> None:
    """Erase the images from the audit's CSV file, and delete its sample of unnamed vectors.

    The audit's table is erased later, with all other tables.
    """
    if is_held:
        Answer(output.folder, "audit", "").memory.delete()
    file = output.folder / audit.CSV
    if audit.CSV in output.names and (data := files.csv_without(images, file, output.folder)):
        write_named(file, data)


def from_pages(output: Output, images: Images) -> None:
    """Delete the pages that show the images. Only a page's own command can draw it again."""
    pages = {
        "topics.html": "topics",
        "duplicates.html": "duplicates",
        "audit.html": "audit",
        REPORT: "evaluate",
    }
    for name in pages.keys() & output.names:
        if (file := output.folder / name).stat() and files.mentions(images, file):
            _remove_page(output, name, f"spark-bovw {pages[name]}")


def from_run(output: Output, images: Images) -> None:
    """Erase the images from a run. Its inventory and models stay, so the split is kept."""
    out = output.folder
    if REPORT in output.names:  # It also has patches of images that it does not name.
        (out / REPORT).delete()
    for stage in _OF_SINGLE_IMAGES:
        for child in (out / "stages" / stage).children():
            if FINGERPRINT.fullmatch(child.name):
                (out / "stages" / stage / child.name).delete()
    for file in output.files():
        if file.name == "manifest.json" and file.parent.parent.name in ("ingest", "train"):
            file.delete()
        elif file.name == SUSPECTS and (data := files.csv_without(images, file, out)):
            if file.parent == out:
                _vouch_for(data, file, out)
            file.write(data)


def report_again(out: Location) -> None:
    if (out / RUN).stat() and not (out / REPORT).stat():
        with suppress(FileNotFoundError):
            write_report(Run.read(out))


def _vouch_for(suspects: bytes, file: Location, out: Location) -> None:
    """Put the suspects file's old and new hashes in the run's record, so that it stays ours."""
    for record in (each for each in (out / RUN, out / SET_ASIDE) if each.stat()):
        values = record.read_json()
        values["stages"]["train"]["suspects"] = (
            f"{content_hash(suspects)} {content_hash(file.read())}"
        )
        record.write_json(values)


def _remove_page(output: Output, name: str, command: str) -> None:
    if name in output.names and (file := output.folder / name).stat():
        file.delete()
        log.info("%s showed some of the images, and is removed; %s draws it again", file, command)


def _unpaired(images: Images, rows: pa.Table) -> pa.Table:
    """Drop the images from `REMEMBERED` rows. A row that loses a neighbour is searched again."""
    rows = images.without(rows)
    for name in ("related", "unrelated"):
        lists = rows[name].to_pylist()
        is_kept = [images.hashes.isdisjoint(each or ()) for each in lists]
        if not all(is_kept):
            kept = [each and [h for h in each if h not in images.hashes] for each in lists]
            columns = {
                name: pa.array(kept, rows[name].type),
                "is_whole": pc.and_(rows["is_whole"], pa.array(is_kept)),
            }
            rows = with_columns(rows, **columns)
    return rows
