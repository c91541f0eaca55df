"""What a phrase asks for, and what it rules out.

SigLIP reads only English, and passes over a negation: to it, "a room without a bed" is much like
"a room with a bed". So such a phrase is taken apart, and the query is the vector of "a room" less
a part of the vector of "a bed". Words in double quotes are never taken for a negation.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.errors import InputError
from spark_bovw.learning.packing import at_unit_length

ANYTHING = "a photo"
_LONGEST = 500

# With less, the unwanted thing stays among the results. With more, the wanted one leaves them.
_AGAINST_EACH = 0.5
_AGAINST_ALL = 0.8

_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
_SIGN = re.compile(r"\bno(?:[- ]\w+){1,2}(?= signs?\b)", re.IGNORECASE)  # as in "a no parking sign"
_NEGATION = re.compile(
    r"""(?<![\w-])(?:
        (?:anything|everything|all)\ but
        | (?:other|rather)\ than | instead\ of | apart\ from | (?:free|devoid|empty)\ of
        | except(?:\ for)? | excluding | lacking | lacks | without | w/o | sans | minus
        | missing(?=\ (?:an?|the|its|any)\b)
        | (?:no|not|never|neither|nor|none\ of|cannot|\w+n['\u2019]t)(?![-'\u2019]|\.\ ?\d)
    )\b
    | (?<!\S)-(?=[^\W\d])""",
    re.IGNORECASE | re.VERBOSE,
)
# These negate one word alone, as in "a car-free street" and "a non-red car".
_OF_A_WORD = re.compile(r"\b(\w+)-free\b|\b(?:non[- ]|not?-)(\w+)", re.IGNORECASE)
_NOBODY = re.compile(r"\b(?:nobody|no[- ]one)\b", re.IGNORECASE)
_UNCLEAR = re.compile(r"\b(?:not (?:only|just)|nothing|none)\b(?! of)", re.IGNORECASE)
# Where the description of what is wanted goes on, as in "a man with no hat on a horse".
_RESUMES = re.compile(
    r";|\s(?:and )?(?=(?:but|with|on|in|at|near|under|beside|behind|during)\s)", re.IGNORECASE
)
_BETWEEN_THINGS = re.compile(r",|\b(?:or|and)\b", re.IGNORECASE)
# The words that only join a negation to the rest, as in "a room that has" and "in it".
_JOINS = r"(?:and|or|but|with|that|which|who|where|there|is|are|has|have|do|does|of)"
_LOOSE_END = re.compile(rf"(?:[\s,;(]|\b{_JOINS}\b)+$", re.IGNORECASE)
_LOOSE_START = re.compile(
    r"^(?:[\s,;]|(?:but|any|have|contain|show|containing|showing|(?:in|on) (?:it|them))\b)+",
    re.IGNORECASE,
)
_ARTICLES = {"", "a", "an", "the"}


class Phrase(NamedTuple):
    wanted: str
    unwanted: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Phrase":
        """Take a phrase apart. Raises if SigLIP cannot read it, or if its negation is unclear."""
        if len(text) > _LONGEST:
            raise InputError(f"a phrase must have at most {_LONGEST} characters: {text[:80]!r}")
        require_readable(text)
        if not is_negated(text):
            return cls(text)
        if _UNCLEAR.search(_masked(text)):
            raise _unclear(text)
        said = _replaced(_NOBODY, "no people", " ".join(text.split()))
        said = _replaced(_OF_A_WORD, r"no \1\2;", said)
        first, *negated = _split(_NEGATION, said)
        wanted = [_trimmed(first)]
        unwanted: list[str] = []
        for clause in negated:
            things, *rest = _split(_RESUMES, clause.strip())
            if not wanted[0] and "," in things and not re.search(r"\bor\b", things):
                things, _, after = things.partition(",")  # as in "no people, a beach"
                rest = [after, *rest]
            listed = [_trimmed(each) for each in _split(_BETWEEN_THINGS, things)]
            if not any(map(_has_words, listed)):  # A negation of nothing, or of another one.
                raise _unclear(text)
            unwanted += filter(_has_words, listed)
            wanted += map(_trimmed, rest)
        whole = " ".join(filter(None, wanted))
        return cls(whole if _has_words(whole) else ANYTHING, tuple(unwanted))


def query_vectors(phrases: Sequence[Phrase], read: Callable[[Sequence[str]], Floats]) -> Floats:
    """Return a unit vector for each phrase. `read` gives the teacher's vectors of some texts."""
    queries = read([phrase.wanted for phrase in phrases])
    for query, phrase in zip(queries, phrases, strict=True):
        if phrase.unwanted:
            weight = min(_AGAINST_EACH * len(phrase.unwanted), _AGAINST_ALL)
            query -= weight * np.mean(read(phrase.unwanted), axis=0)
    return at_unit_length(queries)


def is_negated(text: str) -> bool:
    masked = _masked(" ".join(text.split()))
    return any(each.search(masked) for each in (_NEGATION, _OF_A_WORD, _NOBODY, _UNCLEAR))


def unquoted(name: str) -> str:
    """Return a name without the double quotes that kept it from being read as a negation."""
    return name[1:-1] if _QUOTED.fullmatch(name) else name


def require_readable(text: str) -> None:
    """Refuse other scripts than Latin, and emoji, to which SigLIP gives a vector of noise."""
    foreign = [each for each in unicodedata.normalize("NFKC", text) if _is_foreign(each)]
    is_symbol = len(foreign) == 1 and unicodedata.name(foreign[0], "").startswith("GREEK")
    if foreign and not (is_symbol and re.search("[A-Za-z]", text)):  # Allow the mu of a unit.
        raise InputError(
            f"cannot read {text[:80]!r}, as SigLIP knows only English; write it in English"
        )


def _is_foreign(character: str) -> bool:
    if character.isalpha():
        return not unicodedata.name(character, "").startswith(("LATIN", "MODIFIER"))
    return unicodedata.category(character) == "So" and ord(character) > 0xFF


def _unclear(text: str) -> InputError:
    return InputError(
        f"cannot understand the negation in {text[:80]!r}. Write it like 'a room without a bed', "
        "or put words that negate nothing in double quotes"
    )


def _masked(text: str) -> str:
    """Return a text of the same length, in which the words that negate nothing are hidden."""
    for pattern in (_QUOTED, _SIGN):
        text = pattern.sub(lambda literal: '"' * len(literal[0]), text)
    return text


def _split(pattern: re.Pattern[str], text: str) -> list[str]:
    parts = []
    start = 0
    for match in pattern.finditer(_masked(text)):
        parts.append(text[start : match.start()])
        start = match.end()
    return [*parts, text[start:]]


def _replaced(pattern: re.Pattern[str], template: str, text: str) -> str:
    for match in reversed(list(pattern.finditer(_masked(text)))):
        text = text[: match.start()] + match.expand(template) + text[match.end() :]
    return text


def _trimmed(text: str) -> str:
    return _LOOSE_START.sub("", _LOOSE_END.sub("", text)).strip(" .!?)")


def _has_words(text: str) -> bool:
    return re.sub(r"\W", "", text).lower() not in _ARTICLES
