"""Files and tables on any store. `Location` is the interface, and each store has a module."""

from functools import lru_cache
from importlib import import_module

from spark_bovw.common.uris import WEB, Address, store_of
from spark_bovw.storage.base import Store

_MODULES = {"": "local", "s3": "s3", "gs": "gcs", "abfs": "azure", "hdfs": "hdfs", "viewfs": "hdfs"}
_MODULES |= dict.fromkeys(WEB, "web")


@lru_cache(4096)  # A table of URLs may name any number of hosts.
def connect(address: Address) -> Store:
    """Return the address's store, cached in each process. Its library is imported on demand."""
    module = _MODULES.get(store_of(address.scheme), "arrow")
    store: Store = import_module(f"{__name__}.{module}").connect(address)
    return store
