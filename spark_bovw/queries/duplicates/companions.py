"""Which images have a *companion*: a sidecar, a raw twin, a Live Photo's video, a mask or the like.

A companion is any file that is no picture in its own right, and is named after an image. It belongs
to the images of that name in its own folder. If there are none, as with `labels/a.txt`, it belongs
to all images of that name.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from posixpath import basename
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.entries import MASK
from spark_bovw.archive.names import composed, is_named_like_image
from spark_bovw.common.arrow import Batches, groups, schema_of
from spark_bovw.engine import Table, equals
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import is_debris

LISTED = schema_of("location", "member", "reason")

_NAMED = schema_of("location", "folder", "stem", is_picture=bool, may_be_apart=bool)
_RAW = re.compile(
    r"\.(dng|cr[23w]|nef|nrw|arw|sr[2fw]|orf|raf|rw[2l]|pef|x3f|3fr|iiq|erf|mef|mos|[kd]cr|raw)$"
)
_APPLE_EDIT = re.compile(r"^img_[eo](?=\d)")  # IMG_O0001.AAE belongs to IMG_0001.JPG.
_NUMBER_LAST = re.compile(r"(\.[^()]+)(\(\d+\))(?=\.json$)")  # a.jpg(1).json belongs to a(1).jpg.
_TASK_ROWS = 50_000


class _Naming(NamedTuple):
    """A row of `_NAMED`: a name that a picture has, or that a companion is named after."""

    location: str
    folder: str
    stem: str
    is_picture: bool
    may_be_apart: bool = False
    """Whether a companion may belong to images in other folders."""


def with_companions(listed: Table, images: Table) -> Table:
    """The `location` of each of the `images` that has a companion among the rows of `LISTED`."""
    is_there = f"NOT {equals('reason', 'missing')} AND NOT {equals('reason', 'debris')}"
    others = listed.where(is_there).join(images, "location", how="anti").select(*LISTED.names)
    rows = others.with_columns(is_image="false").union(
        images.conform(LISTED).with_columns(is_image="true")
    )
    names = rows.apply(_named, _NAMED).cache(may_be_long=True)
    pictures = names.where("is_picture").select("location", "folder", "stem")
    companions = names.where("NOT is_picture")
    beside = pictures.join(companions.select("folder", "stem", other="location"), "folder", "stem")
    beside = beside.where("location != other").cache()
    apart = companions.where("may_be_apart").select("stem", other="location")
    apart = apart.join(beside, "other", how="anti")
    found = pictures.join(apart, "stem", how="semi").select("location")
    return found.union(beside).distinct()


def listed_beside(images: Table, count: int) -> Table:
    """Rows of `LISTED` for all files in the folders of about `count` images."""
    loose = images.where("member IS NULL")
    folders = loose.select(folder="regexp_extract(location, '(?s)^(.*/)', 1)").distinct()
    tasks = images.engine.task_count(math.ceil(count / _TASK_ROWS))
    return folders.in_groups(tasks, "folder").apply(_children, LISTED)


def _children(folders: Batches) -> Batches:
    for rows in groups(folders, "folder"):
        folder = Location.parse(rows["folder"][0].as_py())
        if folder.is_web:
            continue
        with suppress(PermissionError):  # A store may let us read files, but not list them.
            files = [
                str(folder / child.name)
                for child in folder.scan()
                if not child.is_folder and not is_debris(child.name)
            ]
            yield pa.Table.from_pylist([{"location": file} for file in files], LISTED)


def _named(batches: Batches) -> Batches:
    for table in batches:
        files = table.select([*LISTED.names, "is_image"]).to_pylist()
        found = [naming._asdict() for file in files for naming in _namings(**file)]
        yield pa.Table.from_pylist(found, _NAMED)


def _namings(
    *, location: str, member: str | None, reason: str | None, is_image: bool
) -> Iterator[_Naming]:
    """A raw file may be both a picture and a companion."""
    name = basename(member or location)
    folder = location.removesuffix(name)
    name = _APPLE_EDIT.sub("img_", composed(name).casefold())
    if is_image:
        stem, _, _ = name.rpartition(".")
        stems = {stem or name}
        if member:  # WebDataset's key ends at the first dot.
            key, _, _ = name.partition(".")
            stems.add(key)
        yield from (_Naming(location, folder, stem, is_picture=True) for stem in stems)
    is_raw = _RAW.search(name) is not None
    if (is_image and not is_raw) or name.endswith(".cls"):  # That holds only a label.
        return
    may_be_apart = not is_image and (is_raw or reason == MASK or not is_named_like_image(name))
    words = _NUMBER_LAST.sub(r"\2\1", name).split(".")
    for count in range(1, len(words)):
        stem = ".".join(words[:count])
        yield _Naming(location, folder, stem, is_picture=False, may_be_apart=may_be_apart)
