"""The parent of the Python workers, in a local session that the command line starts.

Spark puts its zipped pyspark and a jar first on the path. Python compiles the zip's modules at each
start, and reads both directories again before each task. The installed pyspark costs neither.
"""

import sys

if __name__ == "__main__":
    for archive in [entry for entry in sys.path if entry.endswith((".zip", ".jar"))]:
        sys.path.remove(archive)
        sys.path_importer_cache.pop(archive, None)

    import runpy

    runpy.run_module("pyspark.daemon", run_name="__main__")
