"""A recipe's networks take their weights from an index that holds them, and need no download."""

from collections.abc import Iterable

from spark_bovw.config.settings import Settings
from spark_bovw.index.folder import Snapshot
from spark_bovw.networks.preparation import with_weights


def with_stored_weights(settings: Settings, indexes: Iterable[Snapshot | None] = ()) -> Settings:
    if settings.auto or not settings.networks:  # Each recipe that `auto` tries gets its own.
        return settings
    versions = [version for index in indexes if index for version in index.versions()]
    return with_weights(settings, [version.codebooks.recipe for version in versions])
