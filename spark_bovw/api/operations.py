"""Jobs that belong to no one index, run or model."""

from typing import TYPE_CHECKING

from spark_bovw.api.arguments import (
    Overrides,
    Place,
    Places,
    location_of,
    locations_of,
    optional_location,
)
from spark_bovw.api.starting import start_job
from spark_bovw.engine.check import Findings, mismatches, survey
from spark_bovw.errors import CheckFailedError, InputError

if TYPE_CHECKING:
    from spark_bovw.forget.job import ForgetSummary


def forget_images(
    images: Place, from_: Places, *, settings: Overrides = None, master: str | None = None
) -> "ForgetSummary":
    """`spark-bovw forget`: erase the images that a CSV file names from some outputs."""
    from spark_bovw.forget.job import forget

    table = location_of(images)
    folders = locations_of(from_)
    if not folders:
        raise InputError("from_ names no index, run or other output to erase the images from")
    checked, engine = start_job(settings, master)
    return forget(table, folders, checked, engine)


def check(
    images: Place | None = None, out: Place | None = None, *, master: str | None = None
) -> Findings:
    """Report the Python, packages and CPU of the driver and of each worker.

    Raises `CheckFailedError` if they differ, or if one cannot read `images` or write in `out`.
    """
    _, engine = start_job(None, master)
    findings = survey(engine, optional_location(images), optional_location(out))
    if problems := mismatches(findings):
        raise CheckFailedError("\n".join(["the check failed", *problems]), findings)
    return findings
