import pytest

from spark_bovw import Index, Run
from tests.support.commands import TINY
from tests.support.images import write_folder


@pytest.fixture(scope="session")
def untidy(files, tmp_path_factory):
    """The usual archive, with one copy and one damaged file. Shared."""
    extra = {"down/copy.png": files["down/000.png"], "down/cut.png": files["down/001.png"][:200]}
    return write_folder(tmp_path_factory.mktemp("untidy"), files | extra)


@pytest.fixture(scope="session")
def index(untidy, tmp_path_factory):
    return Index.build(untidy, tmp_path_factory.mktemp("index"), TINY)


@pytest.fixture(scope="session")
def run(untidy, index, tmp_path_factory):
    return Run.train(untidy, tmp_path_factory.mktemp("run"), index=index)


@pytest.fixture(scope="session")
def predictions(run, index, tmp_path_factory):
    return run.model.score(index, tmp_path_factory.mktemp("predictions"))
