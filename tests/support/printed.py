"""The commands that pages print, and running them as a person would."""

import html
import re
import shlex
from typing import NamedTuple

from tests.support.browser import saved
from tests.support.commands import cli


def text_of(file):
    """A page's markup, without its scripts and styles."""
    return re.sub(r"<(script|style)\b.*?</\1>", "", file.read_text("utf-8"), flags=re.S)


def commands_in(file):
    found = re.findall(r"<code[^>]*>(spark-bovw .*?)</code>", text_of(file), re.S)
    return [html.unescape(each) for each in found]


def hints_in(file):
    """The options that a page names, and the calls that it starts, outside its whole commands."""
    prose = re.sub(r"<code[^>]*>spark-bovw .*?</code>|<title>.*?</title>", "", text_of(file))
    words = html.unescape(re.sub("<[^>]*>", " ", prose))
    return re.findall(r"(?<![\w-])--[a-z][\w-]*|spark-bovw \w+", words)


class Pasted(NamedTuple):
    options: dict
    """A list of values for each option."""
    stdout: str


def paste(command, **placeholders):
    program, name, *words = (str(placeholders.get(w, w)) for w in shlex.split(command))
    assert program == "spark-bovw"
    options = {}
    for word, following in zip(words, [*words[1:], "--"], strict=True):
        if word.startswith("--"):
            value = True if following.startswith("--") else following
            options.setdefault(word.removeprefix("--"), []).append(value)
    return Pasted(options, cli(name, **options).stdout)


def save_beside(page, folder):
    """Save the review page's labels as it says to. Gives the file, and the commands to run next."""
    name = saved(page, folder / "download")
    commands = page.locator("#saved code").all_inner_texts()
    page.keyboard.press("Escape")
    return (folder / "download").rename(folder / name), commands
