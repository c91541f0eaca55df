"""Erasing images from a run. Its inventory and models stay, so the split is kept."""

from contextlib import suppress

from spark_bovw.common.randomness import content_hash
from spark_bovw.engine.checkpoints import FINGERPRINT
from spark_bovw.forget import files
from spark_bovw.forget.identity import Images
from spark_bovw.forget.outputs import Output
from spark_bovw.storage.location import Location
from spark_bovw.train.report.page import write_report
from spark_bovw.train.runs import REPORT, RUN, SET_ASIDE, SUSPECTS, FinishedRun

_OF_SINGLE_IMAGES = ("extract", "encode", "kernels", "evaluate")
"""The stages whose files cannot be erased by row, and so are deleted. The next run redoes them."""


def erase_from_run(output: Output, images: Images) -> None:
    out = output.folder
    if REPORT in output.names:  # It also has patches of images that it does not name.
        (out / REPORT).delete()
    for stage in _OF_SINGLE_IMAGES:
        folder = out / "stages" / stage
        for child in folder.children():
            if FINGERPRINT.fullmatch(child.name):
                (folder / child.name).delete()
    for file in output.files():
        if file.name == "manifest.json" and file.parent.parent.name in ("ingest", "train"):
            file.delete()
        elif file.name == SUSPECTS:
            _erase_from_suspects(file, out, images)


def write_report_again(out: Location) -> None:
    if (out / RUN).stat() and not (out / REPORT).stat():
        with suppress(FileNotFoundError):
            write_report(FinishedRun.read(out))


def _erase_from_suspects(file: Location, out: Location, images: Images) -> None:
    data = files.csv_without(images, file, out)
    if data is None:
        return
    if file.parent == out:  # With its old and new hashes in the run's records, it stays ours.
        hashes = f"{content_hash(data)} {content_hash(file.read())}"
        for record in (out / RUN, out / SET_ASIDE):
            if record.stat():
                values = record.read_json()
                values["stages"]["train"]["suspects"] = hashes
                record.write_json(values)
    file.write(data)
