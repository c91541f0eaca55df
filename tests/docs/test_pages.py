import re

import pytest

from spark_bovw.config.loading import PRESETS, load_settings
from tests.support.commands import ROOT
from tests.support.pages import PAGES
from tools.settings_reference import reference


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_settings_reference_is_current():
    assert (ROOT / "docs/settings.md").read_text("utf-8") == reference(), "run make docs"


@pytest.mark.parametrize("preset", PRESETS)
def test_the_presets_lengths_are_as_stated(preset):
    table = (ROOT / "docs/configuration.md").read_text("utf-8")
    (stated,) = re.findall(rf"^\| `{preset}` .* ([\d,]+) \|$", table, re.M)
    assert stated == f"{sum(load_settings(preset).lengths.values()):,}"
