"""Libraries that come with an optional extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from spark_bovw.errors import SetupError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of the extra's libraries."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is missing. It comes with the {extra} extra, which executors need too: "
            f'in the checkout, pip install ".[{extra}]"'
        ) from error
