import os
from pathlib import Path

import pytest

from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import TINY, train
from tests.support.images import collection, label_of, write_folder


@pytest.fixture(scope="session")
def data():
    if "SPARK_BOVW_DATA" not in os.environ:
        pytest.skip("needs the real images: set SPARK_BOVW_DATA")
    return Path(os.environ["SPARK_BOVW_DATA"]).resolve()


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
