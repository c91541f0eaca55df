import pytest

from tests.support.commands import TINY, cli
from tests.support.images import collection, encoded, stripes, write_folder

MARKUP_NAME = "across-<img src=x onerror=alert(1)>.png"


@pytest.fixture(scope="session")
def unsorted(tmp_path_factory):
    """An archive with no labels. A file's name starts with its class, as in `down-007.png`."""
    files = {path.replace("/", "-"): data for path, data in collection(40, seed=5).items()}
    files[MARKUP_NAME] = encoded(stripes(0, 999))
    files["down-copy.png"] = files["down-001.png"]
    return write_folder(tmp_path_factory.mktemp("serve") / "unsorted", files)


@pytest.fixture(scope="session")
def index(unsorted):
    """Shared: no test changes it."""
    cli("index", images=unsorted, out=unsorted.parent / "index", config=TINY)
    return unsorted.parent / "index"


@pytest.fixture
def labels(tmp_path):
    return tmp_path / "labels"
