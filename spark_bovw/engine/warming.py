"""Loading what tasks need before the first of them arrives."""

from importlib import import_module

_TASK_MODULES = ("spark_bovw.train.scoring", "spark_bovw.index.inventory")


def warm_up() -> None:
    """Import the modules of the usual tasks, and load numba's own tables."""
    for name in _TASK_MODULES:
        import_module(name)
    import_module("spark_bovw.native.compiler").warm_up()
