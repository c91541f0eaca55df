"""What runs around each of our functions in a Python worker of Spark."""

import gc
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from pyspark import TaskContext

from spark_bovw.common.types import Element, Result
from spark_bovw.engine import tasks
from spark_bovw.engine.spark.failures import marked_failures

Task = Callable[[Iterator[Element]], Iterable[Result]]


def run_task(function: Task[Element, Result], items: Iterable[Element]) -> Iterator[Result]:
    """Run a task's function, with its threads limited and its failures marked."""
    _acknowledge_at_once()
    task = TaskContext.get()
    tasks.limit_threads(max(1, int(task.cpus())) if task else 1)
    with marked_failures():
        yield from function(iter(items))
    tasks.freeze_libraries()


def _acknowledge_at_once() -> None:
    """Spare each task 40 ms.

    The JVM holds back a task's rows until its first packet is acknowledged (Nagle's algorithm),
    while Linux delays that acknowledgement in the hope of an answer to send with it.
    """
    if not hasattr(socket, "TCP_QUICKACK"):
        return
    for connection in _first_sockets():
        with suppress(OSError):  # It is closed, or it is a Unix socket, which has no such delay.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


@cache
def _first_sockets() -> list[socket.socket]:
    """The sockets that a worker has at its first task. pyspark does not hand out the JVM's."""
    return [each for each in gc.get_objects() if type(each) is socket.socket]
