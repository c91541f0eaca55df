import os
from pathlib import Path

import pytest

from spark_bovw.cluster.executors import Cluster
from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import PLUG_INS, ROOT, TINY, train
from tests.support.images import collection, label_of, write_folder

os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(ROOT), str(PLUG_INS)])
)


@pytest.fixture(scope="session")
def data():
    if "SPARK_BOVW_DATA" not in os.environ:
        pytest.skip("needs the real images: set SPARK_BOVW_DATA")
    return Path(os.environ["SPARK_BOVW_DATA"]).resolve()


@pytest.fixture
def cluster():
    """For calling stages directly."""
    started = Cluster()
    assert started.session
    with started.scope():
        yield started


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
def finished(archive, tmp_path_factory):
    """The folder of an undisturbed run. Shared: copy it before changing it."""
    out = tmp_path_factory.mktemp("finished")
    train(archive, out)
    return out


@pytest.fixture(scope="session")
def model(files, tmp_path_factory):
    """A saved model that was trained without Spark."""
    folder = tmp_path_factory.mktemp("model")
    BovwClassifier(TINY).fit(files.values(), list(map(label_of, files))).model_.save(folder)
    return folder
