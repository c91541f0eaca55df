"""The commands that a page offers as next steps, with each word quoted for the shell.

A page names an option only in a whole command, which can be pasted as it is, and is tested.
"""

import shlex
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from spark_bovw.storage.location import Location

_SPECIAL_IN_DOUBLE_QUOTES = frozenset('"$`\\!')


class Step(NamedTuple):
    purpose: str
    command: str


def command(name: str, *words: str, **options: object) -> str:
    """Build a command line. A list repeats its option, and None leaves it out.

    An underscore at the end of a name is dropped, so that `with_` gives `--with`.
    """
    flags = []
    for key, given in options.items():
        values = given if isinstance(given, list) else [given]
        for value in values:
            if value is not None:
                flags += [f"--{key.rstrip('_')}", str(value)]
    return " ".join(map(_quoted, ["spark-bovw", name, *flags, *words]))


def selecting(
    images: str,
    name: str,
    index: Location,
    table: Location,
    where: str,
    labels: Sequence[Location] = (),
) -> list[Step]:
    """The steps that list some images in `name`.csv, and that copy them into the folder `name`.

    `index` must be the user's own `--index`: if that is a run, it has the people's labels.
    """
    select = partial(command, "select", index=index, labels=list(labels), with_=table, where=where)
    return [
        Step(f"List {images}.", select(out=f"{name}.csv")),
        Step("Or copy them into a folder.", select(out=name, as_="folders")),
    ]


def _quoted(word: str) -> str:
    """A condition such as `label = 'dog'` reads better in double quotes, where those are safe."""
    if "'" in word and _SPECIAL_IN_DOUBLE_QUOTES.isdisjoint(word):
        return f'"{word}"'
    return shlex.quote(word)
