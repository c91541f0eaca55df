"""Files and tables on any store. `Location` is the interface, and each store has a module."""

import threading
from functools import lru_cache
from importlib import import_module

from spark_bovw.common.uris import WEB, Address, store_of
from spark_bovw.storage.base import Store

_MODULES = {
    "": "local",
    "s3": "s3",
    "gs": "gcs",
    "abfs": "azure",
    "hdfs": "hdfs",
    "viewfs": "hdfs",
    **dict.fromkeys(WEB, "web"),
}


class _Connections:
    """Gives each address's store. A process has one for each, however many threads ask at once."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._cached = lru_cache(4096)(_new_store)  # A table of URLs may name any number of hosts.

    def __call__(self, address: Address) -> Store:
        with self._lock:
            return self._cached(address)

    def cache_clear(self) -> None:
        self._cached.cache_clear()


def _new_store(address: Address) -> Store:
    """A store's library is imported on demand. Credentials are looked up at its first request."""
    module = _MODULES.get(store_of(address.scheme), "arrow")
    store: Store = import_module(f"{__name__}.{module}").connect(address)
    return store


connect = _Connections()
