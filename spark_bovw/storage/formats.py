"""The version of what is stored. Every JSON file of ours carries it."""

from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

FORMAT = 2
SUCCESS = "_SUCCESS"


def read_versioned(file: Location) -> Json:
    """Read one of our JSON files, and refuse a format from a later version."""
    try:
        values = dict(file.read_json())
        is_newer = values["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged, or was not written by spark-bovw") from error
    if is_newer:
        raise InputError(f"{file} has format {values['format']}; upgrade spark-bovw to read it")
    return values
