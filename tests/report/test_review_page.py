import re

import pyarrow as pa
import pytest

from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.randomness import content_hash
from spark_bovw.config.loading import load_settings
from spark_bovw.queries.review import review_page
from spark_bovw.storage.location import Location
from tests.support.browser import HOSTILE, opened, saved
from tests.support.images import encoded, stripes

CLASSES = (*HOSTILE, "</script>", " 007")


def write_page(folder, count, classes=CLASSES):
    """Four images in a group. Gives their paths."""
    data, rows = encoded(stripes(0, 0)), []
    for n in range(count):
        (file := folder / f'{n:04}, "<!--<b>.png').write_bytes(data)
        place = {"image_id": file.name, "location": str(file), "member": None, "offset": 0}
        group = {"suggested": classes[n // 4 % 5]} if classes else {"cluster": n // 4}
        rows.append(place | group | {"size": len(data), "hash": content_hash(data)})
    page = review_page(pa.Table.from_pylist(rows), classes, load_settings(), Location.parse(folder))
    (folder / "first.html").write_bytes(page)
    return [row["image_id"] for row in rows]


def labels(page, folder):
    name = saved(page, folder / "saved.csv")
    assert re.fullmatch(r"first-\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{4}\.csv", name)
    assert name in page.inner_text("#saved")
    rows = Manifest(Location.parse(folder / "saved.csv")).rows(IngestOptions())
    return {row.file.removeprefix("./"): row.label for row in rows}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_keys_clicks_undo_and_a_reload_end_in_the_right_file(tmp_path):
    paths = write_page(tmp_path, 20)
    with opened(tmp_path / "first.html") as page:
        assert all(each.strip() in page.inner_text("body") for each in (*CLASSES, '"<!--<b>'))
        press(page, "Enter", "s", "5", "2", "u", "3")
        page.get_by_text("Accept the rest").nth(1).click()
        page.locator("figure").nth(8).click()
        page.locator("figure").nth(10).click(modifiers=["Shift"])
        page.locator("figure").nth(9).click(modifiers=["Control"])
        press(page, "n")
        page.keyboard.type(' =sum("a", 1) \n')
        page.reload()
        assert page.inner_text("#progress") == "9 labelled, 1 skipped, 10 to go"
        press(page, "ArrowDown", "a", "6", "4", "Control+z", "ArrowRight", "Space")
        assert page.inner_text("#large").startswith("0017")
        press(page, "Escape")
        assert not page.is_visible("#large")
        typed = '=sum("a", 1)'
        expected = {0: CLASSES[0], 2: CLASSES[4], 3: CLASSES[2], 8: typed, 10: typed}
        expected |= dict.fromkeys(range(4, 8), CLASSES[1]) | dict.fromkeys(range(12, 16), typed)
        assert labels(page, tmp_path) == {paths[n]: label for n, label in expected.items()}
        assert b'"=' not in (tmp_path / "saved.csv").read_bytes()


@pytest.mark.slow
def test_a_thousand_images_with_no_model_are_labelled_by_group(tmp_path):
    paths = write_page(tmp_path, 1000, ())
    with opened(tmp_path / "first.html") as page:
        assert (page.is_visible("#accept"), page.is_enabled("#save")) == (False, False)
        press(page, "Enter", "1", "a", "n")
        page.keyboard.type("mistyped\n")
        press(page, "u", "n")
        page.keyboard.type("1-2\n")
        page.locator("figure").last.click(modifiers=["Shift"])
        press(page, "1")
        assert page.locator("#classes button").count() == 1
        assert labels(page, tmp_path) == dict.fromkeys(paths, "1-2")
