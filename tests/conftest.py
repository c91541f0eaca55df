import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
from pyspark.sql import SparkSession

from spark_bovw.engine import choice
from spark_bovw.engine.spark import sql
from spark_bovw.engine.spark.session import require_java, start_context
from spark_bovw.errors import SetupError
from spark_bovw.sklearn import BovwClassifier
from spark_bovw.storage.location import Location
from tests.support.commands import PLUG_INS, ROOT, TINY, train
from tests.support.images import collection, label_of, write_folder
from tests.support.servers import connect_server

os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(ROOT), str(PLUG_INS)])
)


def pytest_addoption(parser):
    parser.addoption("--engine", choices=("embedded", "spark", "connect"), default="embedded")
    parser.addoption(
        "--long-tables", action="store_true", help="have Spark treat a few rows as a long table"
    )
    parser.addoption(
        "--require-java", action="store_true", help="fail, and do not skip, without it"
    )


@pytest.fixture(scope="session")
def java(request):
    try:
        require_java()
    except SetupError as error:
        if request.config.option.require_java:
            raise
        pytest.skip(str(error).partition(":")[0])


@pytest.fixture(scope="session", autouse=True)
def engine_name(request, tmp_path_factory):
    """Commands find the session that this starts. By default they overlook a test's own."""
    name = request.config.option.engine
    with ExitStack() as held:
        if request.config.option.long_tables:
            held.enter_context(patch.multiple(sql, _SHORT_ROWS=4, _ROWS_PER_PARTITION=200))
        if name == "embedded":
            held.enter_context(patch.object(choice, "_has_spark_context", bool))
        elif name == "spark":
            start_context("local[*]")
        else:
            assert name == "connect"
            url = held.enter_context(connect_server(tmp_path_factory.mktemp("connect")))
            held.callback(SparkSession.builder.remote(url).getOrCreate().stop)
        yield name


@pytest.fixture(scope="session")
def spark(java, engine_name):
    """A session of the user's. `spark_bovw.ml` runs on it."""
    if engine_name == "embedded":
        start_context("local[*]")
    return SparkSession.active() if engine_name == "connect" else SparkSession.builder.getOrCreate()


@pytest.fixture(scope="session")
def data():
    if "SPARK_BOVW_DATA" not in os.environ:
        pytest.skip("needs the real images: set SPARK_BOVW_DATA")
    return Path(os.environ["SPARK_BOVW_DATA"]).resolve()


@pytest.fixture
def engine(tmp_path_factory):
    """For calling steps directly."""
    chosen = choice.choose_engine()
    chosen._folder = Location.parse(tmp_path_factory.mktemp("job"))
    with chosen.scope():
        yield chosen


@pytest.fixture(scope="session")
def scenes(data):
    """Bytes by path: 40 real images of each of five classes."""
    folders = sorted(folder for folder in (data / "scene15").iterdir() if folder.is_dir())[::3]
    chosen = (file for folder in folders for file in sorted(folder.iterdir())[:40])
    return {f"{file.parent.name}/{file.name}": file.read_bytes() for file in chosen}


@pytest.fixture(scope="session")
def files():
    return collection()


@pytest.fixture(scope="session")
def archive(files, tmp_path_factory):
    """Shared: copy it before changing it."""
    return write_folder(tmp_path_factory.mktemp("archive"), files)


@pytest.fixture(scope="session")
def holdout(tmp_path_factory):
    """Images of the archive's classes that no model has trained on. Shared."""
    return write_folder(tmp_path_factory.mktemp("holdout"), collection(seed=77))


@pytest.fixture(scope="session")
def finished(archive, tmp_path_factory):
    """The folder of an undisturbed run. Shared: copy it before changing it."""
    out = tmp_path_factory.mktemp("finished")
    train(archive, out)
    return out


@pytest.fixture(scope="session")
def model(files, tmp_path_factory):
    """A saved model, trained through scikit-learn's interface."""
    folder = tmp_path_factory.mktemp("model")
    BovwClassifier(TINY).fit(files.values(), list(map(label_of, files))).model_.save(folder)
    return folder
