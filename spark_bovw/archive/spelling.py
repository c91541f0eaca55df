"""Characters that cannot be seen, and so must not tell two labels apart."""

import re
import unicodedata

_ODD_SPACES = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f]")
_BLANKS = "\u034f\u115f\u1160\u2800\u3164\uffa0\ufe0e\ufe0f"  # They are not in category Cf or Cc.
# Joiners are part of the spelling of Persian and Indic words. With tag characters, they also make
# one emoji of several.
_JOINS = re.compile("(?<=[^\0-\x7f])(\ufe0f?[\u200c\u200d](?=[^\0-\x7f])|[\U000e0020-\U000e007f])")


def visible(text: str) -> str:
    """Make no-break and thin spaces plain ones, and drop the characters that show nothing."""
    if text.isascii() and text.isprintable():
        return text
    text = _ODD_SPACES.sub(" ", text)
    joins = {place for match in _JOINS.finditer(text) for place in range(*match.span())}
    return "".join(each for n, each in enumerate(text) if n in joins or not _is_invisible(each))


def plain_label(text: str) -> str:
    return visible(text).strip()


def _is_invisible(character: str) -> bool:
    if character.isspace():
        return False
    return character in _BLANKS or unicodedata.category(character) in ("Cf", "Cc")
