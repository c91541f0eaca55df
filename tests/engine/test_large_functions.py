"""A task's function may hold a model that is larger than any one message."""

from functools import partial
from operator import getitem

import pytest

from spark_bovw.engine.choice import choose_engine


@pytest.mark.slow
@pytest.mark.every_engine
def test_a_job_with_no_folder_sends_more_than_a_message_holds():
    engine = choose_engine()
    model = bytes(130 << 20) + b"\x07"
    assert engine.run(lambda: engine.map(partial(getitem, model), [0, -1]), None) == [0, 7]
