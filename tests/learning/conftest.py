import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Tests run on every core at once, where BLAS's threads would only wait for each other."""
    with threadpool_limits(1):
        yield
