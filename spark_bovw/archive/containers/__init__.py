"""Containers (tar, zip and Parquet files), which are recognised by their file extension."""

import re
from posixpath import basename

from spark_bovw.archive.containers.parquet import Parquet
from spark_bovw.archive.containers.tar import Tar
from spark_bovw.archive.containers.zip import Zip
from spark_bovw.archive.entries import Container

_KINDS: dict[str, type[Container]] = {".zip": Zip, ".parquet": Parquet}
_KINDS |= dict.fromkeys((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"), Tar)
_ENDING = "|".join(map(re.escape, _KINDS))
_CONTAINER = re.compile(rf"({_ENDING})$", re.IGNORECASE)
_MEMBER = re.compile(rf"(?:{_ENDING})!", re.IGNORECASE)


def container_kind(file: str) -> type[Container] | None:
    match = _CONTAINER.search(file)
    return _KINDS[match[1].lower()] if match else None


def container_stem(file: str) -> str:
    return _CONTAINER.sub("", basename(file))


def readings_of(location: str) -> list[tuple[str, str | None]]:
    """List each way to read a location as (file, member). A folder's name may hold `!` too."""
    ends = [match.end() for match in _MEMBER.finditer(location)]
    return [*((location[: end - 1], location[end:]) for end in ends), (location, None)]
