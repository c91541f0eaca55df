"""The page of `serve`, used as a person would use it."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import BROWSERS, HOSTILE, launched, shown
from tests.support.served import served
from tests.support.servers import kill

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launched(request.param) as opened:
        yield opened


@pytest.fixture
def server(index, labels):
    with served(index, labels) as running:
        yield running


@pytest.fixture
def page(browser, server):
    with shown(browser, server.address) as opened:
        opened.wait_for_selector("figure.selected")
        yield opened


def give(page, label):
    page.keyboard.type(label)
    page.keyboard.press("Enter")


def stored(server):
    return server.post("/answers")["progress"]["classes"]


def test_the_keyboard_alone_labels_accepts_and_undoes_across_a_reload(page, server):
    give(page, "cat")
    give(page, "dog")
    expect(page.locator("figure.selected figcaption")).to_contain_text("?")
    assert stored(server) == {"cat": 1, "dog": 1}
    page.keyboard.press("Enter")
    page.keyboard.press("0")
    expect(page.locator("#progress")).to_have_text("4 labels saved")
    assert stored(server)["other"] == 1
    page.reload()
    page.wait_for_selector("figure.selected")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    expect(page.locator("#progress")).to_have_text("2 labels saved")
    assert stored(server) == {"cat": 1, "dog": 1}


def test_the_address_holds_the_view_and_the_grid_fills_as_it_scrolls(page):
    page.click("#views a:has-text('All')")
    expect(page.locator("#heading")).to_have_text("Images (122)")
    while page.locator("figure").count() < 122:
        page.locator("#end").scroll_into_view_if_needed()
    page.click("figure[title='down-copy.png']")
    page.keyboard.press("Control+e")
    page.reload()
    expect(page.locator("#filters")).to_contain_text("Like: down-copy.png")
    expect(page.locator("figure small").first).to_contain_text("down-")
    page.evaluate("history.back()")
    expect(page.locator("#filters")).to_have_text("")


def test_an_image_opens_large_with_its_path_and_neighbours(page, unsorted):
    name = page.inner_text("figure.selected small")
    page.keyboard.press("Space")
    expect(page.locator("#large aside")).to_contain_text(str(unsorted / name))
    expect(page.locator(".neighbours img")).to_have_count(8)


def test_an_uploaded_example_and_a_condition_make_a_view_to_save(page, unsorted):
    page.set_input_files("#file", unsorted / "slant-003.png")
    expect(page.locator("figure small").first).to_have_text("slant-003.png")
    page.fill("#where", "image_id LIKE '%-003.png'")
    page.press("#where", "Enter")
    expect(page.locator("figure")).to_have_count(3)
    page.click("#keep")
    expect(page.locator("#purpose")).to_contain_text("Saved 3 paths")


def test_names_and_labels_stay_text(page, server):
    for label in HOSTILE:
        page.fill("#name", label)
        page.press("#name", "Enter")
    expect(page.locator("#progress")).to_have_text("3 labels saved")
    assert stored(server) == dict.fromkeys(HOSTILE, 1)
    page.click("#views a:has-text('All')")
    expect(page.locator("figure small", has_text="<img src=x")).to_have_count(1)
    assert page.locator("img[src=x]").count() == 0


def test_two_tabs_see_each_others_labels(browser, page, server):
    with shown(browser, f"{server.address}&show=all") as second:
        second.wait_for_selector("figure.selected")
        give(second, "there")
        expect(second.locator("#progress")).to_have_text("1 label saved")
        page.bring_to_front()
        give(page, "here")
        expect(page.locator("#progress")).to_have_text("2 labels saved")


def test_it_says_when_it_cannot_save_and_saves_when_the_server_is_back(browser, index, labels):
    with served(index, labels) as first, shown(browser, first.address, may_fail=True) as page:
        page.wait_for_selector("figure.selected")
        kill(first.process)
        give(page, "cat")
        expect(page.locator("#warning")).to_contain_text("Not saved: 1 answer")
        assert page.locator("figure.labelled").count() == 0
        with served(index, labels, port=first.port) as second:
            page.evaluate("onbeforeunload = null")  # It would ask whether to leave.
            page.goto(second.address)
            expect(page.locator("#progress")).to_have_text("1 label saved")


def test_a_narrow_screen_has_its_views_in_a_menu(browser, server):
    with shown(browser, server.address, width=360, height=640) as page:
        page.wait_for_selector("figure.selected")
        expect(page.locator("#side")).to_be_hidden()
        page.click("#menu")
        page.click("#views a:has-text('Labelled')")
        expect(page.locator("#end")).to_have_text("No image is in this view.")
