"""Spark through Spark Connect, which has no SparkContext.

One message holds only 128 MiB. So a large function is a file, which each worker reads once: in the
job's folder, or for a job without one, among the session's artifacts. Serverless Spark also refuses
caches and most properties. A cached table is then Parquet files in the job's folder.
"""

import pickle
import re
import socket
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import getproxies

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.connect.session import SparkSession as ConnectSession

from spark_bovw.common.temporary import private_folder
from spark_bovw.engine.base import views_in
from spark_bovw.engine.spark.session import expected_cores
from spark_bovw.engine.spark.sql import Sent, SparkSqlEngine
from spark_bovw.engine.spark.worker import Task, run_task
from spark_bovw.engine.table import Table
from spark_bovw.engine.tasks import OnBatches, Scratch, Stored, loaded_once, set_variables
from spark_bovw.errors import SetupError
from spark_bovw.storage import settings
from spark_bovw.storage.location import Location

_INLINE_BYTES = 1 << 20  # A smaller function travels in the query.
_USUAL_PORT = 15002
_CONNECT_SECONDS = 10
_MOST_CORES = 4096
_LARGEST_PLAN = 100  # SELECTs, past which it costs less to pin a table than to plan it again


class ConnectEngine(SparkSqlEngine):
    name = "connect"

    def __init__(self, remote: str | None = None, session: SparkSession | None = None) -> None:
        """Use the given session, or else connect to `remote`, or else use the active session."""
        super().__init__()
        self._session: Any = session
        if session is None:
            self._session = _connect(remote) if remote else ConnectSession.active()
        self._originals: dict[str, str | None] = {}
        self._plan_sizes: dict[str, int] = {}
        """The `_plan_size` of each view, except the pinned ones, which have no plan."""
        self._variables = share_connect_settings(self.session)

    @property
    def session(self) -> SparkSession:
        return cast(SparkSession, self._session)

    @property
    def description(self) -> str:
        return f"connect, with the server at {self._session.client.host}"

    @cached_property
    def cores(self) -> int:
        return expected_cores(self._property, self.present_cores())

    def present_cores(self) -> int:
        partitions = self.session.range(_MOST_CORES).selectExpr("spark_partition_id()")
        return partitions.distinct().count()

    def sent(self, function: Task[Any, Any]) -> Sent:
        if len(pickle.dumps(function)) > _INLINE_BYTES:
            if self._folder:
                function = partial(_run_stored, self.scratch().store(function))
            else:
                function = partial(_run_uploaded, self._uploaded(function))
        # The UUID makes the query unique, or Spark might answer it from an earlier job's cache.
        return partial(_run_with, uuid.uuid4(), self._variables, function)

    def _uploaded(self, function: Task[Any, Any]) -> Stored:
        """Send the function in pieces. The server keeps it until the session ends."""
        with private_folder() as folder:
            stored = Scratch(Location(str(folder)), is_private=False).store(function)
            self.session.addArtifacts(stored.file.path, file=True)
        return stored

    def create_applied(
        self, name: str, table: Table, function: OnBatches, schema: pa.Schema, *, are_wide: bool
    ) -> None:
        super().create_applied(name, table, function, schema, are_wide=are_wide)
        self._plan_sizes[name] = self._plan_size(table)

    def create_cached(self, name: str, table: Table, *, may_be_long: bool) -> None:
        """Spark plans a cached table's whole history for each query, so a long history is cut."""
        plan_size = self._plan_size(table)
        is_cut = self._folder and plan_size > _LARGEST_PLAN and not may_be_long
        if is_cut or not self.can_cache:
            self.create_pinned(name, table)
            return
        frame = self._frame_to_cache(table, may_be_long=may_be_long)
        self.on_release(frame.unpersist)
        self._create_view(name, frame.persist(StorageLevel.MEMORY_AND_DISK))
        self._plan_sizes[name] = plan_size

    @cached_property
    def can_cache(self) -> bool:
        with suppress(PySparkException):
            self.session.range(1).persist().unpersist()
            return True
        return False

    def _plan_size(self, table: Table) -> int:
        """How many SELECTs the table's query has, with those of the views that it reads."""
        inherited = sum(self._plan_sizes.get(name, 1) for name in views_in(table))
        return table.query.count("SELECT") + inherited

    def _create_view(self, name: str, frame: DataFrame) -> None:
        frame.createTempView(name)
        self.on_release(partial(self.session.catalog.dropTempView, name))

    def _set(self, properties: Mapping[str, str]) -> None:
        """The session may be the user's, so its properties are put back when the job ends."""
        for name, value in properties.items():
            with suppress(PySparkException):
                original = self._property(name)
                self.session.conf.set(name, value)
                self._originals.setdefault(name, original)

    def restore(self) -> None:
        for name, value in self._originals.items():
            if value is None:
                self.session.conf.unset(name)
            else:
                self.session.conf.set(name, value)
        self._originals = {}
        self._is_configured = False

    def _property(self, name: str) -> str | None:
        with suppress(PySparkException):
            return self.session.conf.get(name, None)
        return None


def share_connect_settings(session: SparkSession) -> dict[str, str]:
    """Apply the session's storage settings here, and return them as variables for the tasks."""
    properties: Mapping[str, str] = {}
    with suppress(PySparkException):
        properties = getattr(session.conf, "getAll", {})  # Spark 3.5 cannot list them.
    known = {name: each for name, each in properties.items() if re.match(settings.PROPERTIES, name)}
    variables = settings.variables(known)
    set_variables(variables)
    return variables


def _connect(remote: str) -> ConnectSession:
    """Connect, but try the address first: pyspark silently retries a wrong one for ten minutes."""
    address = urlsplit(remote)
    if address.scheme == "sc" and not getproxies().keys() & {"http", "https", "grpc"}:
        try:
            server = address.hostname, address.port or _USUAL_PORT
            socket.create_connection(server, _CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise SetupError(
                f"no Spark Connect server answers at {address.netloc.partition(';')[0]} ({error}). "
                "Start it, or correct --master or SPARK_REMOTE"
            ) from error
    return cast(ConnectSession, SparkSession.builder.remote(remote).getOrCreate())


def _run_with(
    _unique: object, variables: Mapping[str, str], function: Task[Any, Any], items: Iterable[Any]
) -> Iterator[Any]:
    set_variables(variables)
    return run_task(function, items)


def _run_stored(function: Stored, items: Iterator[Any]) -> Iterator[Any]:
    yield from loaded_once(function)(items)


def _run_uploaded(function: Stored, items: Iterator[Any]) -> Iterator[Any]:
    from pyspark import SparkFiles  # Workers have it, but a client without Spark does not.

    copy = Location.parse(SparkFiles.get(function.file.name))
    yield from _run_stored(replace(function, file=copy), items)
