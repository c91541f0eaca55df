"""The table of containers, which are known by the ending of their name."""

import re

from spark_bovw.archive.entries import Container
from spark_bovw.archive.parquet import Parquet
from spark_bovw.archive.tar import Tar
from spark_bovw.archive.zip import Zip

_KINDS: dict[str, type[Container]] = {".zip": Zip, ".parquet": Parquet}
_KINDS |= dict.fromkeys((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"), Tar)
_ENDING = "|".join(map(re.escape, _KINDS))
_CONTAINER = re.compile(rf"({_ENDING})$", re.IGNORECASE)
_MEMBER = re.compile(rf"(.*?(?:{_ENDING}))!(.*)", re.IGNORECASE | re.DOTALL)


def container_kind(file: str) -> type[Container] | None:
    match = _CONTAINER.search(file)
    return _KINDS[match[1].lower()] if match else None


def split_location(location: str) -> tuple[str, str | None]:
    """The file, and the member that follows a container's `!`."""
    match = _MEMBER.fullmatch(location)
    return (match[1], match[2]) if match else (location, None)
