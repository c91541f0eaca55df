"""The docs, and the examples in them."""

import re
import shlex

from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page, language):
    """The arguments of each call of the product, by its own name or through jobs/."""
    for line in "".join(blocks(page, language)).replace("\\\n", " ").splitlines():
        if call := re.search(r"(?:^spark-bovw |jobs/(\w+)\.py)(.*)", line):
            yield shlex.split(f"{call[1] or ''} {call[2]}", comments=True)


def executed(page):
    """The names that a page's programs leave."""
    names = {"__name__": "example"}
    for program in blocks(page, "python"):
        exec(program, names)
    return names
