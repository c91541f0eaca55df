import re
import shlex

import pyarrow as pa
import pytest

from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.randomness import content_hash
from spark_bovw.config.loading import load_settings
from spark_bovw.queries.review.page import review_page
from spark_bovw.report.steps import Step
from spark_bovw.storage.location import Location
from tests.support.browser import BROWSERS, HOSTILE, launched, saved, shown
from tests.support.images import encoded, stripes

pytestmark = pytest.mark.slow

CLASSES = (*HOSTILE, "</script>", " 007")
ROOMS = ("Kitchen", "Store")
MANY = tuple("abcdefghi")  # Every digit is the key of a class.


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launched(request.param) as started:
        yield started


def write_page(folder, count, classes=CLASSES, size=(56, 48), **more):
    """Four images in a group. Gives the page, and their paths."""
    data = encoded(stripes(0, 0, size))
    rows = []
    for n in range(count):
        file = folder / f'{n:04}, "<!--<b>.png'
        file.write_bytes(data)
        place = {"image_id": file.name, "location": str(file), "member": None, "offset": 0}
        group = {"suggested": classes[n // 4 % len(classes)]} if classes else {"cluster": n // 4}
        rows.append(place | group | more | {"size": len(data), "hash": content_hash(data)})
    table = pa.Table.from_pylist(rows)
    settings = load_settings()
    steps = [Step("Then train with it.", "spark-bovw run")]
    page = review_page(table, classes, settings, Location.parse(folder), steps)
    (folder / "first.html").write_bytes(page)
    return folder / "first.html", [row["image_id"] for row in rows]


def labels(page, folder):
    name = saved(page, folder / "saved.csv")
    assert re.fullmatch(r"first-\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{4}\.csv", name)
    assert name in page.inner_text("#file")
    words = ["spark-bovw", "run", "--labels", str(folder / name)]
    assert shlex.split(page.inner_text("#command")) == words
    rows = Manifest(Location.parse(folder / "saved.csv")).rows(IngestOptions())
    return {row.file.removeprefix("./"): row.label for row in rows}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answers(page):
    return page.locator(".labelled figcaption").all_text_contents()


def rename(page, before, after):
    page.click("#rename")
    page.select_option("#before", before)
    page.fill("#after", after)
    page.press("#after", "Enter")


def type_at_a_steady_pace(page, step=100):
    """Make each key come `step` milliseconds after the last, however busy the machine is."""
    page.evaluate(
        """(step) => {
            let now = 0;
            const stamp = (key) => Object.defineProperty(key, "timeStamp", { value: now += step });
            addEventListener("keydown", stamp, true);
        }""",
        step,
    )


def captions(page):
    return page.locator("figcaption").all_text_contents()


def test_keys_clicks_undo_and_a_reload_end_in_the_right_file(browser, tmp_path):
    file, paths = write_page(tmp_path, 20)
    with shown(browser, file) as page:
        assert all(each.strip() in page.inner_text("body") for each in (*CLASSES, '"<!--<b>'))
        press(page, "Enter", "Delete", "5", "2", "Control+z", "0")
        page.get_by_text("Accept the rest").nth(1).click()
        page.locator("figure").nth(8).click()
        page.locator("figure").nth(10).click(modifiers=["Shift"])
        page.locator("figure").nth(9).click(modifiers=["Control"])
        page.keyboard.type('=sum("a", 1) \n')
        page.reload()
        assert page.inner_text("#progress") == "9 labelled, 1 skipped, 10 to go"
        press(page, "ArrowDown", "Control+a", "6", "4", "Control+z", "ArrowRight", "Space")
        assert page.inner_text("#large").startswith("0017")
        press(page, "Escape")
        assert not page.is_visible("#large")
        typed = '=sum("a", 1)'
        expected = {0: CLASSES[0], 2: CLASSES[4], 3: "other", 8: typed, 10: typed}
        expected |= dict.fromkeys(range(4, 8), CLASSES[1]) | dict.fromkeys(range(12, 16), typed)
        assert labels(page, tmp_path) == {paths[n]: label for n, label in expected.items()}
        assert b'"=' not in (tmp_path / "saved.csv").read_bytes()


def test_a_double_click_counts_once_and_leaves_the_keys_with_the_images(browser, tmp_path):
    if browser.browser_type.name == "firefox":
        pytest.skip("Firefox's driver sends no double click")
    with shown(browser, write_page(tmp_path, 8)[0]) as page:
        page.locator("#classes button").nth(1).dblclick()
        page.dblclick("#other")
        press(page, "Enter", "Space")
        assert answers(page) == [CLASSES[1], "other", CLASSES[0]]
        assert page.is_visible("#large")


def test_a_key_labels_only_the_enlarged_image(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 8)[0]) as page:
        press(page, "Control+a", "Space", "Shift+ArrowRight", "Control+a", "2")
        assert answers(page) == [CLASSES[1]]


def test_typing_runs_no_shortcut_and_a_mistyped_class_is_renamed_or_merged(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 8, ())[0]) as page:
        page.keyboard.type("sun 2\nsnu 2\nsnu 2\nautunm\n")
        for before, after in (("snu 2", "sun 2"), ("autunm", "autumn")):
            rename(page, before, after)
        assert answers(page) == ["sun 2"] * 3 + ["autumn"]
        assert page.locator("#classes button").all_text_contents() == ["1 sun 2", "2 autumn"]
        press(page, "Control+z", "Control+z", "Control+y")
        assert answers(page) == ["sun 2"] * 3 + ["autunm"]


def test_a_correction_does_not_scroll_away(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 20)[0]) as page:
        page.get_by_text("Accept the rest").last.click()
        page.locator("figure").last.click()
        before = page.locator("figure").last.bounding_box()
        press(page, "1")
        assert page.locator(".selected").bounding_box() == before
        assert answers(page)[-1] == CLASSES[0]


@pytest.mark.parametrize("width", [360, 768, 1280])
def test_class_names_and_the_enlarged_image_are_seen_whole(browser, tmp_path, width):
    names = ("scratch", "dent", "crack", "blowhole", "good part")
    with shown(browser, write_page(tmp_path, 2, names, (1500, 1000))[0], width, 640) as page:
        assert page.evaluate(
            "[...document.querySelectorAll('button')].every((b) => b.scrollWidth <= b.clientWidth)"
        )
        page.click("#enlarge")
        header, image = (page.locator(each).bounding_box() for each in ("header", "#large img"))
        assert header["height"] <= image["y"] + 1
        assert 320 < image["height"] <= 640 - image["y"]
        page.wait_for_function("() => document.querySelector('#large img').naturalWidth === 1500")


def test_suspects_are_explained_and_judged_one_at_a_time(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 4, label="oak")[0]) as page:
        page.click("#skip")
        text = page.inner_text("body")
    assert all(each in text for each in ("Suspect labels", "The model disagrees", "stays oak"))
    assert "the rest" not in text.replace("the rest of a group", "")


def test_rename_reaches_suggestions_and_lasts_over_a_reload(browser, tmp_path):
    file, paths = write_page(tmp_path, 8, ROOMS)
    with shown(browser, file) as page:
        press(page, "Enter")
        rename(page, "Kitchen", "Galley")
        page.reload()
        assert "Kitchen" not in page.inner_text("body")
        page.get_by_text("Accept the rest").first.click()
        press(page, "1")
        assert labels(page, tmp_path) == dict.fromkeys(paths[:5], "Galley")


def test_suggestions_are_merged_before_any_answer_and_undo_parts_them(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 8, ROOMS)[0]) as page:
        rename(page, "Kitchen", "Store")
        rename(page, "Store", "Room")
        assert captions(page) == ["Room?"] * 8
        assert page.locator("#classes button").all_text_contents() == ["1 Room"]
        press(page, "Control+z", "Control+z")
        assert captions(page) == ["Kitchen?"] * 4 + ["Store?"] * 4


@pytest.mark.parametrize("target", ["figure >> nth=2", "#skip", "h1"])
def test_half_typed_text_is_not_joined_to_the_next_name(browser, tmp_path, target):
    with shown(browser, write_page(tmp_path, 4, ())[0]) as page:
        page.keyboard.type("Sto")
        page.click(target)
        assert 'No image got the class "Sto"' in page.inner_text("#notice")
        page.keyboard.type("Kitchen\n")
        assert answers(page) == ["Kitchen"]


@pytest.mark.parametrize("classes", [(), ROOMS, MANY])
def test_a_name_that_starts_with_digits_labels_one_image(browser, tmp_path, classes):
    names = ["007", "12", "2019", "3d", "10 mm", "1-2", "008"]
    file, paths = write_page(tmp_path, len(names), classes)
    with shown(browser, file) as page:
        type_at_a_steady_pace(page)
        page.keyboard.type("".join(f"{name}\n" for name in names))
        assert labels(page, tmp_path) == dict(zip(paths, names, strict=True))


def test_a_name_of_digits_goes_to_the_whole_selection_and_is_one_step(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 12, ROOMS)[0]) as page:
        type_at_a_steady_pace(page)
        press(page, "Control+a", "0", "0", "7", "Enter")
        assert answers(page) == ["007"] * 4
        press(page, "Control+z")
        assert answers(page) == []
        assert not page.is_enabled("#undo")


def test_digits_at_the_pace_of_judging_are_keys_unless_they_name_a_class(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 4, (*ROOMS, "21"))[0]) as page:
        type_at_a_steady_pace(page, step=500)
        page.keyboard.type("12\n21\n")
        assert answers(page) == ["Kitchen", "Store", "Kitchen", "21"]


def test_digits_that_may_have_been_a_name_are_pointed_out(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 4, ROOMS)[0]) as page:
        type_at_a_steady_pace(page)
        page.keyboard.type("11\n")
        assert 'If you meant a class "11"' in page.inner_text("#notice")


def test_where_classes_are_digits_a_digit_gives_the_class_of_that_name(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 4, tuple("0123"))[0]) as page:
        page.keyboard.type("3\n0\n1\n")
        assert answers(page) == ["3", "0", "1"]


def test_accept_leaves_corrections_alone(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 4, ROOMS)[0]) as page:
        press(page, "2", "ArrowLeft", "Enter")
        assert answers(page) == ["Store"]
        page.locator("figure").last.click(modifiers=["Shift"])
        page.click("#accept")
        press(page, "Control+a", "Enter")
        assert answers(page) == ["Store", "Kitchen", "Kitchen", "Kitchen"]


def test_skipping_a_run_of_images_keeps_the_answers_in_it(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 4, ROOMS)[0]) as page:
        press(page, "2", "ArrowLeft", "Shift+ArrowRight", "Delete")
        assert captions(page)[:2] == ["Store", "skipped"]


def test_a_key_too_many_changes_no_answer(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 2, ROOMS)[0]) as page:
        press(page, "2", "2", "1", "Delete")
        page.reload()
        press(page, "1")
        assert answers(page) == ["Store", "Store"]


def test_the_browsers_own_keys_give_no_answer(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 2, ROOMS)[0]) as page:
        press(page, "Alt+1", "Escape", "Alt+Enter")
        assert answers(page) == []


def test_a_name_keeps_a_first_letter_that_is_typed_with_alt_graph(browser, tmp_path):
    with shown(browser, write_page(tmp_path, 2, ())[0]) as page:
        key = {"key": "ł", "ctrlKey": True, "altKey": True, "modifierAltGraph": True}
        page.dispatch_event("body", "keydown", key)
        assert page.evaluate("document.activeElement.id") == "name"


@pytest.mark.parametrize(("button", "closing"), [("#save", "Enter"), ("#rename", "Escape")])
def test_after_a_dialog_that_a_key_opened_enter_accepts(browser, tmp_path, button, closing):
    with shown(browser, write_page(tmp_path, 4, ROOMS)[0]) as page:
        page.evaluate("HTMLAnchorElement.prototype.click = () => {}")
        press(page, "2")
        page.press(button, "Enter")
        assert page.locator("dialog[open]").count() == 1
        press(page, closing, "Enter")
        assert answers(page) == ["Store", "Kitchen"]
        assert page.locator("dialog[open]").count() == 0


def test_a_disputed_label_that_is_kept_stays_kept_and_is_saved(browser, tmp_path):
    file, paths = write_page(tmp_path, 2, ROOMS, label="oak")
    with shown(browser, file) as page:
        press(page, "Delete", "ArrowLeft", "Shift+ArrowRight", "Enter")
        assert labels(page, tmp_path) == {paths[0]: "oak", paths[1]: "Kitchen"}


def test_odd_names_are_read_back_as_they_were_typed(browser, tmp_path):
    names = ["NA", "null", "None", "-1", "1.0", "a;b", "a|b", "a, b", "[x]", "'x'", "'=x", "true"]
    file, paths = write_page(tmp_path, len(names), ())
    with shown(browser, file) as page:
        for name in names:
            page.fill("#name", name)
            press(page, "Enter")
        assert labels(page, tmp_path) == dict(zip(paths, names, strict=True))


def test_a_thousand_images_with_no_model_are_labelled_by_group(browser, tmp_path):
    file, paths = write_page(tmp_path, 1000, ())
    with shown(browser, file) as page:
        assert not page.is_visible("#accept")
        assert not page.is_enabled("#save")
        page.fill("#name", "1-2")
        press(page, "Enter")
        page.locator("figure").last.click(modifiers=["Shift"])
        press(page, "1")
        assert labels(page, tmp_path) == dict.fromkeys(paths, "1-2")
