"""Finding any of many names in a page, a JSON file or a CSV file, in time linear in its length."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Iterable

from spark_bovw.archive.names import composed
from spark_bovw.report import clip

_QUOTES = "\"'<>,;\t\r\n"
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_BREAKS = f"{_QUOTES} /={_ELLIPSIS}"
_WORD = re.compile(f"[^{_BREAKS}]+")
_JSON_ESCAPES = re.compile(r'(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_LONGEST_WORD = 1024  # A picture that is embedded in a page has longer runs.


class Names:
    """Names to look for. Each is filed under its last word, so a text is read word by word."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {composed(name).rstrip(_BREAKS) for name in names} - {""}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for name in self._names:
            last_word = _WORD.findall(name)[-1]
            self._lengths[last_word].add(len(name))

    @classmethod
    def as_shown(cls, names: Iterable[str]) -> "Names":
        """The names, and what is left of each long one at the end of a text that was clipped."""
        whole = set(names)
        _, _, end = clip("." * _LONGEST_WORD).partition(_ELLIPSIS)
        kept = len(end)
        ends = {f"{_ELLIPSIS}{name[-kept:]}" for name in whole if len(name) > kept}
        return cls(whole | ends)

    def are_in(self, data: bytes) -> bool:
        """Whether a name occurs: whole, at the end of a path, or among other words."""
        return any(self._occur(text, after=_BREAKS) for text in _readings(data))

    def are_values_in(self, data: bytes) -> bool:
        """Whether a name is the whole of a value, a cell or an element."""
        return any(self._occur(text, after=_QUOTES, before=_QUOTES) for text in _readings(data))

    def _occur(self, text: str, after: str, before: str = _BREAKS) -> bool:
        for word in _WORD.finditer(text):
            end = word.end()
            for length in self._lengths.get(word[0], ()):
                start = end - length
                if start < 0 or text[start:end] not in self._names:
                    continue
                is_clipped = text[start] == _ELLIPSIS
                starts_here = start == 0 or is_clipped or text[start - 1] in after
                if starts_here and text[end : end + 1] in before:
                    return True
        return False


def _readings(data: bytes) -> set[str]:
    """The text as it stands, and with the escapes of HTML, JSON or CSV undone."""
    text = data.decode("utf-8-sig", errors="replace")
    from_json = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    readings = {text, html.unescape(text), from_json, text.replace('""', '"')}
    return {composed(each) for each in readings}
