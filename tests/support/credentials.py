"""Giving the product a store's address and keys for a while."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from spark_bovw.engine.spark.session import running_context
from spark_bovw.storage import connect


@contextmanager
def environment(values):
    """Sessions and clients keep what they were last given, so both are put back."""
    context = running_context()
    with patch.dict(os.environ, values), patch.dict(context.environment if context else {}):
        assert values.items() <= os.environ.items()  # Spark has changed none of them.
        connect.cache_clear()
        yield
    connect.cache_clear()
