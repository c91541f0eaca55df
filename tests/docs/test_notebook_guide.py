"""The guide to labelling in Python, with a table of true labels in the place of the person."""

import re
from contextlib import chdir

import pytest

from tests.support.browser import opened, saved
from tests.support.commands import ROOT
from tests.support.images import CLASSES, collection, label_of, write_folder
from tests.support.pages import blocks


def label_on(page_file, truth):
    with opened(page_file) as page:
        for _ in page.locator("figure").all():
            page.fill("#name", truth[page.inner_text(".selected small")])
            page.keyboard.press("Enter")
        saved(page, page_file.parent / "labels" / f"{page_file.stem}.csv")


@pytest.mark.slow
def test_the_guide_leads_from_no_labels_to_class_folders(tmp_path):
    files = collection(per_class=20)
    truth = {f"{n:04}.png": label_of(path) for n, path in enumerate(files)}
    write_folder(tmp_path / "unsorted", dict(zip(truth, files.values(), strict=True)))
    names = {}
    with chdir(tmp_path):
        for program in blocks(ROOT / "docs/notebooks.md", "python"):
            exec(program, names)
            if page := re.search(r'review\("(.+?)"', program):
                label_on(tmp_path / page[1], truth)
    assert names["run"].metrics["n_train"] == 60
    assert names["table"].set_index("image_id")["label"].to_dict() == truth
    assert [len(list((tmp_path / "sorted" / name).iterdir())) for name in CLASSES] == [20, 20, 20]
