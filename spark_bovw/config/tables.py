"""Every table of settings, found from the settings' own types."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from spark_bovw.common.options import Options
from spark_bovw.config.settings import Settings

ANY_NAME = "NAME"

Path = tuple[str, ...]


def tables(
    options: type[Options] = Settings, path: Path = ()
) -> Iterator[tuple[Path, type[Options]]]:
    """Each table's dotted path and type. Where a `kind` chooses the type, each is given."""
    yield path, options
    for name, field in options.model_fields.items():
        below = (*path, name, ANY_NAME) if get_origin(field.annotation) is dict else (*path, name)
        for nested in nested_options(field.annotation):
            yield from tables(nested, below)


def nested_options(annotation: Any) -> list[type[Options]]:
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return [annotation]
    return [found for argument in get_args(annotation) for found in nested_options(argument)]
