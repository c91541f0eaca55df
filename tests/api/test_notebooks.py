"""What a notebook shows: progress, and the thumbnails of results."""

import builtins
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from rich.console import Console

from spark_bovw import Index, Run
from spark_bovw.common import console
from tests.support.browser import HOSTILE, opened
from tests.support.commands import TINY
from tests.support.images import collection, write_folder


def drawn(result, folder):
    """The text that a browser shows for a result, and the number of pictures that it could draw."""
    file = folder / "notebook.html"
    file.write_text(f'<!doctype html><meta charset="utf-8">{result._repr_html_()}', "utf-8")
    with opened(file) as page:
        widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
        assert all(widths)
        return page.inner_text("body"), len(widths)


def test_users_text_stays_text(tmp_path):
    images = write_folder(tmp_path / "images", collection(classes=HOSTILE))
    text, pictures = drawn(Run.train(images, tmp_path / "run", TINY), tmp_path)
    assert pictures == 6
    assert all(name in text for name in HOSTILE)


def test_an_audit_draws_the_flagged_images(index, tmp_path):
    html = index.audit(tmp_path)._repr_html_()
    assert "down/cut.png" in html
    assert "unreadable" in html


def test_duplicates_draws_both_copies(index, tmp_path):
    assert index.duplicates(tmp_path)._repr_html_().count("<img") == 2


def test_topics_draws_images_of_every_topic(index, tmp_path):
    html = index.topics(tmp_path, 3)._repr_html_()
    assert [html.count(f"topic {number}") for number in range(3)] == [6, 6, 6]


@pytest.mark.parametrize(
    "result_of",
    [
        lambda index, predictions, out: index,
        lambda index, predictions, out: predictions,
        lambda index, predictions, out: predictions.export(out / "a.csv", least_confident=20),
        lambda index, predictions, out: index.select(out / "a.csv"),
        lambda index, predictions, out: index.select(out / "a", as_="webdataset"),
        lambda index, predictions, out: index.review(out / "a.html"),
        lambda index, predictions, out: index.find(index.to_pandas()["location"][0], top=20),
    ],
    ids=["index", "predictions", "export", "list", "shards", "review", "find"],
)
def test_a_long_table_draws_only_its_first_thumbnails(index, predictions, tmp_path, result_of):
    assert result_of(index, predictions, tmp_path)._repr_html_().count("<img") == 18


def test_a_runs_index_is_shown_without_a_table(run):
    assert run.path in Index.open(run)._repr_html_()


def test_progress_is_one_output_that_is_updated(monkeypatch):
    updated = threading.Event()
    output = Mock(**{"update.side_effect": lambda *_, **__: updated.set()})
    display = Mock(return_value=output)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    monkeypatch.setattr(console, "_stderr", Console)
    monkeypatch.setattr(console.log, "handlers", [])
    with console.progress("encode", lambda: (3, 8)):
        updated.wait(30)
    shown = [call.args[0] for call in output.update.call_args_list]
    assert display.call_count == 1
    assert shown[0]["text/html"].startswith(
        '<progress value="3" max="8"></progress> encode: 3 of 8'
    )
    assert list(shown[-1]) == ["text/plain"]


# DuckDB takes this for Jupyter, and finds no ipywidgets.
BARE_KERNEL = """
import sys
from types import SimpleNamespace

shell = SimpleNamespace(config={"IPKernelApp": {}})
sys.modules["IPython"] = SimpleNamespace(get_ipython=lambda: shell)
sys.modules["ipywidgets"] = None

from spark_bovw.engine.embedded import EmbeddedEngine

engine = EmbeddedEngine()
assert engine.run(lambda: engine.numbers(3, 1).count(), None) == 3
"""


def test_the_embedded_engine_starts_in_a_notebook_without_widgets():
    subprocess.run([sys.executable, "-c", BARE_KERNEL], check=True)
