"""The commands that turn an index into a clean data set: audit and select."""

from typing import Annotated

from spark_bovw.api.choices import ANY_COUNT, DataSetForm
from spark_bovw.cli import options
from spark_bovw.cli.options import INDEX, count_option, flag, option, settings_of, uri
from spark_bovw.cli.printing import show


def audit(
    index: Annotated[str, INDEX],
    out: options.Out,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Flag blurry, dark, noisy, tiny and other junk images. Nothing is deleted."""
    from spark_bovw import Index

    result = Index.open(index).audit(out, settings=settings_of(set_), master=master)
    show(result.overview)


def select(
    index: Annotated[str, INDEX],
    out: Annotated[str, uri("The .csv list to write or, with --as, the folder to copy into.")],
    labels: options.Labels = None,
    with_: options.Joined = None,
    where: options.Where = None,
    count: Annotated[
        int | None, count_option("Keep only this many images, as varied as possible.", ANY_COUNT)
    ] = None,
    as_: Annotated[
        DataSetForm | None, option("Copy the images, in this form.", None, "--as")
    ] = None,
    originals: Annotated[
        bool,
        flag("--originals", "Copy even HEIC, AVIF, JPEG XL and DICOM files, with their headers."),
    ] = False,
    overwrite: options.Overwrite = False,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Choose images by a condition, and write them as a list, class folders or tar shards."""
    from spark_bovw import Index

    result = Index.open(index).select(
        out,
        labels=labels,
        with_=with_,
        where=where,
        count=count,
        as_=as_,
        originals=originals,
        overwrite=overwrite,
        settings=settings_of(set_),
        master=master,
    )
    show(result.overview)
