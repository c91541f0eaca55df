"""The commands that turn an index into a clean data set: audit and select."""

from enum import StrEnum
from typing import Annotated

from spark_bovw.cli import options, tables
from spark_bovw.cli.exploring import INDEX
from spark_bovw.cli.options import Place, flag, option, prepare, uri
from spark_bovw.common.console import counted
from spark_bovw.errors import InputError


class Form(StrEnum):
    FOLDERS = "folders"
    WEBDATASET = "webdataset"


def audit(
    index: Annotated[Place, INDEX],
    out: options.Out,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Flag blurry, dark, noisy, tiny and other junk images. Nothing is deleted."""
    from spark_bovw.queries.audit.job import audit_index

    counts = audit_index(index, out, *prepare(None, set_, master, scoring=True))
    flags = counted({flag: count for flag, count in counts["flags"].items() if count}) or "none"
    names = {"table": "audit", "spreadsheet": "audit.csv", "page": "audit.html"}
    files = [(title, str(out / name)) for title, name in names.items() if (out / name).stat()]
    tables.show([*tables.count_rows(counts, "images", "flagged"), ("flags", flags), *files])


def select(
    index: Annotated[Place, INDEX],
    out: Annotated[Place, uri("The .csv list to write or, with --as, the folder to copy into.")],
    labels: options.Labels = None,
    with_: options.Joined = None,
    where: options.Where = None,
    count: Annotated[
        int | None, option("Keep only this many images, as varied as possible.", min=1)
    ] = None,
    as_: Annotated[Form | None, option("Copy the images, in this form.", None, "--as")] = None,
    originals: Annotated[
        bool,
        flag("--originals", "Copy even HEIC, AVIF, JPEG XL and DICOM files, with their headers."),
    ] = False,
    overwrite: options.Overwrite = False,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Choose images by a condition, and write them as a list, class folders or tar shards."""
    from spark_bovw.archive.label_tables.folders import tables_at
    from spark_bovw.queries.select.job import Selection, select_images
    from spark_bovw.queries.select.labelled import OF_LABELS
    from spark_bovw.queries.select.rows import Question

    if out.name.lower().endswith(".csv") == bool(as_):
        raise InputError(
            "--out is a .csv file for a manifest, or a folder with --as folders or --as webdataset"
        )
    prepared = prepare(None, set_, master, scoring=True)
    selection = Selection(
        question=Question.of(with_ or (), where, OF_LABELS),
        count=count,
        out=out,
        form=as_,
        overwrite=overwrite,
        labels=tables_at(labels or ()),
        originals=originals,
    )
    counts = select_images(index, selection, *prepared)
    names = [name for name in ("matching", "images", "shards", "written") if name in counts]
    sources = ("labels", counted(counts["labels"]))
    tables.show([*tables.count_rows(counts, *names), sources, ("at", str(out))])
