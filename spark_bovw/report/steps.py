"""The commands that a page offers as next steps, with each word quoted for the shell."""

import shlex
from typing import NamedTuple


class Step(NamedTuple):
    purpose: str
    command: str


def command(name: str, *words: str, **options: object) -> str:
    """Build a command line, without options that are None or underscores that end a name."""
    given = {f"--{key.rstrip('_')}": value for key, value in options.items() if value is not None}
    flags = (word for flag, value in given.items() for word in (flag, str(value)))
    return " ".join(map(_quoted, ["spark-bovw", name, *flags, *words]))


def _quoted(word: str) -> str:
    """A condition such as `label = 'dog'` reads better in double quotes, where those are safe."""
    return f'"{word}"' if "'" in word and not {*word} & {*'"$`\\!'} else shlex.quote(word)
