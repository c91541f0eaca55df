"""For spark-submit; the options are those of `spark-bovw select`."""

import importlib
import os
import sys

# Python looks in a script's folder first, so every job here would take this file for the standard
# library's `select`. That module is therefore loaded in its place.
_search_path = [*sys.path]
_here = os.path.realpath(os.path.dirname(__file__))  # noqa: PTH120 - Imports must stay few.
sys.path[:] = [each for each in sys.path if os.path.realpath(each) != _here]
if __name__ == "select":
    del sys.modules["select"]
importlib.import_module("select")
sys.path[:] = _search_path

if __name__ == "__main__":
    from spark_bovw.cli import main

    main(["select", *sys.argv[1:]])
