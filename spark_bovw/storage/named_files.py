"""Single files for people to open and edit: CSV tables, pages and pictures.

One rule holds for all: such a file is replaced only if we wrote it and nobody has changed it. A
hidden file beside it has the hash of what we wrote. A page is known by its title instead.
"""

from contextlib import suppress

from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

_OUR_TITLE = b" - spark-bovw</title>"


def is_unedited(file: Location) -> bool:
    if _is_page(file):
        return _OUR_TITLE in file.read(1024)
    with suppress(FileNotFoundError):
        return content_hash(file.read()).encode() in _receipt(file).read().split()
    return False


def write_named(file: Location, data: bytes, *, overwrite: bool = False) -> None:
    earlier = file.read() if file.stat() else data
    if earlier != data and not overwrite and not is_unedited(file):
        raise InputError(
            f"{file} has been edited, or was not written by spark-bovw, and may hold corrections; "
            "choose another --out, or add --overwrite to replace it"
        )
    if not _is_page(file):  # With both hashes, a write that is killed leaves a file that we know.
        _receipt(file).write(f"{content_hash(data)}\n{content_hash(earlier)}\n".encode())
    file.write(data)


def remove_named(file: Location) -> None:
    if file.stat() and is_unedited(file):
        file.delete()
        _receipt(file).delete()


def _is_page(file: Location) -> bool:
    return file.name.lower().endswith(".html")


def _receipt(file: Location) -> Location:
    return file.parent / f".{file.name}.spark-bovw"
