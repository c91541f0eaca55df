"""The parent of the Python workers, in a local session that the command line starts.

Spark puts its zipped pyspark and a jar first on the path. Python compiles the zip's modules at each
start, and reads both directories again before each task. The installed pyspark costs neither.
What every worker would import is imported once, here.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module


def _serve_quietly(serve: Callable[..., int], *arguments: object) -> int:
    """Run a worker, with no traceback when Spark disconnects it after a minute of idleness."""
    try:
        return serve(*arguments)
    except BrokenPipeError:
        return 1


if __name__ == "__main__":
    for archive in [entry for entry in sys.path if entry.endswith((".zip", ".jar"))]:
        sys.path.remove(archive)
        sys.path_importer_cache.pop(archive, None)

    from pyspark import daemon

    if sys.platform == "linux":  # Elsewhere, system libraries do not survive a fork.
        import_module("pandas")
        import_module("spark_bovw.engine.spark.classic")
        import_module("spark_bovw.engine.warming").warm_up()
        gc.freeze()

    daemon.worker = partial(_serve_quietly, daemon.worker)
    daemon.manager()
