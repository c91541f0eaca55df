"""A few wanted classes in an archive of other things."""

import shlex
from collections import Counter

import numpy as np
import pytest

from spark_bovw.cli import main
from tests.support.browser import opened, saved
from tests.support.commands import TINY, cli, metrics, read_csv, rows, train
from tests.support.images import collection, encoded, stripes, write_folder


@pytest.mark.parametrize("strangers", [0, 150])
def test_the_index_shows_how_much_is_like_no_class(tmp_path, strangers):
    wanted = {
        p.replace("/", "-"): d for p, d in collection(40 if strangers else 70, ("a", "b")).items()
    }
    others = {f"other-{n}.png": encoded(stripes(np.pi / 4, n)) for n in range(strangers)}
    images = write_folder(tmp_path / "images", wanted | others)
    index = tmp_path / "index"
    run = tmp_path / "run"
    lines = (f"images/{name},{name[0]}\n" for name in wanted if int(name[2:5]) < 12)
    (tmp_path / "first.csv").write_text("path,label\n" + "".join(lines))
    cli("index", images=images, out=index, config=TINY)
    said = train(
        images, run, "split.test_fraction=0", index=index, labels=tmp_path / "first.csv"
    ).stderr
    cli("predict", model=run, index=index, out=tmp_path / "scored")
    found = rows(tmp_path / "scored/predictions").values()
    accepted = Counter(row["image_id"] in wanted for row in found if row["decision"] == "accept")
    assert accepted[True] >= 0.85 * len(wanted)
    assert not accepted[False]
    assert (metrics(run)["strangers"] or 0) == pytest.approx(strangers / (strangers + 56), abs=0.12)
    assert ("None of these" in said) == bool(strangers)
    with opened(run / "report.html", 360) as page:
        text = page.inner_text("body")
        assert "n/a" not in text
        assert "What to do next" in text
    if strangers:
        cli("review", index=index, model=run, count=8, out=tmp_path / "next.csv")
        assert {row["label"] for row in read_csv(tmp_path / "next.csv")} > {"other"}
        cli("review", index=index, model=run, count=8, out=tmp_path / "next.html")
        with opened(tmp_path / "next.html") as page:
            for button in page.get_by_text("Accept the rest").all():
                button.click()
            name = saved(page, tmp_path / "saved.csv")
            (tmp_path / "saved.csv").rename(tmp_path / name)
            command = page.inner_text("#command")
        main(shlex.split(command)[1:])
        assert metrics(run)["classes"] == ["a", "b", "other"]
        assert metrics(run)["n_train"] == 32
