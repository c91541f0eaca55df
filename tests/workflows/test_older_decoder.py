"""An index from before the decoder adjusted deep values keeps the encodings that are right."""

import numpy as np
import pytest

from tests.support.commands import TINY, cli, summary
from tests.support.images import encoded, stripes, tiff, write_folder
from tests.support.older import without_newer_columns
from tests.support.watching import opened_in


@pytest.mark.every_engine
def test_an_older_index_describes_again_only_the_images_that_need_adjusting(tmp_path, monkeypatch):
    photo = np.asarray(stripes(0, 0), np.float32)
    content = {"dim.tif": tiff(3 + photo / 7), "usual.tif": tiff(photo / 255)}
    images = write_folder(tmp_path / "images", content | {"a.png": encoded(stripes(1, 1))})
    with monkeypatch.context() as older:
        older.setattr("spark_bovw.index.chunks._PRESENT_DECODER", "")
        cli("index", images=images, out=tmp_path / "index", config=TINY)
    without_newer_columns(tmp_path / "index")
    with opened_in(images) as opened:
        cli("index", images=images, out=tmp_path / "index")
    assert opened == set(content)
    assert summary(tmp_path / "index")["described"] == 1
    with opened_in(images) as opened:
        cli("index", images=images, out=tmp_path / "index")
    assert not opened
