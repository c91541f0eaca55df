"""A number as a spreadsheet shows it under a format such as `000` or `"IMG_"0000".jpg"`."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|[Ee][+-]|.', re.IGNORECASE | re.DOTALL)
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def shown(number: float, number_format: str) -> str:
    """Format the number. Under a fraction, an exponent or a condition, it is written in full."""
    sections = _sections(number_format)
    tokens = sections[0]
    sign = "-" if number < 0 else ""
    if number < 0 and len(sections) > 1:
        tokens = sections[1]
        sign = ""
    elif number == 0 and len(sections) > 2:
        tokens = sections[2]
    if _is_written_in_full(sections) or not any(map(_is_number, tokens)):
        return _in_full(number)
    if not any(token in _DIGITS for token in tokens):
        texts = (_in_full(abs(number)) if _is_number(each) else _text(each) for each in tokens)
        return sign + "".join(texts).strip()
    return sign + _in_places(Decimal(_in_full(abs(number))), tokens).strip()


def _sections(number_format: str) -> list[list[str]]:
    """Split a format into the tokens for positive numbers, negative ones, zero and text."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _is_written_in_full(sections: list[list[str]]) -> bool:
    tokens = [token for section in sections for token in section]
    is_fraction = "/" in tokens and "?" in tokens
    return is_fraction or any(re.match(r"[Ee][+-]|\[[<>=]", token) for token in tokens)


def _is_number(token: str) -> bool:
    return token in _DIGITS or token.lower() in ("general", "@")


def _in_full(number: float) -> str:
    """A spreadsheet keeps 15 digits, so that 0.1 + 0.2 shows as 0.3."""
    return str(int(number)) if number == int(number) else f"{number:.15g}"


def _text(token: str) -> str:
    """What a token shows that is no digit. Colours and padding show nothing."""
    if currency := re.match(r"\[\$([^-\]]*)", token):
        return currency[1]
    if len(token) == 1:
        return token
    if token.startswith('"'):
        return token[1:-1]
    return token[1:] if token.startswith("\\") else ""


def _in_places(number: Decimal, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    before = tokens[:point]
    after = tokens[point + 1 :]
    pattern = "".join(token for token in tokens if token in (*_DIGITS, ",", "."))
    thousands = len(pattern) - len(pattern.rstrip(","))  # Each last comma divides by 1,000.
    number = number.scaleb(2 * tokens.count("%") - 3 * thousands)
    places = sum(token in _DIGITS for token in after)
    rounded = _EXACT.quantize(number, Decimal(1).scaleb(-places))
    whole, _, fraction = f"{rounded:f}".partition(".")
    text = _whole_part(whole.lstrip("0"), before, has_commas="," in pattern.rstrip(","))
    return text if point == len(tokens) else f"{text}.{_fraction_part(fraction, after)}"


def _whole_part(digits: str, tokens: list[str], *, has_commas: bool) -> str:
    """Fill the places from the right. The first place takes all the digits that are left."""
    places = [n for n, token in enumerate(tokens) if token in _DIGITS]
    width = len("".join(tokens[n] for n in places).lstrip("#?"))
    left = list(digits.zfill(width))
    if has_commas:
        for n in range(len(left) - 4, -1, -3):
            left[n] += ","
    texts = ["" if token in (*_DIGITS, ",") else _text(token) for token in tokens]
    for n in reversed(places[1:]):
        texts[n] = left.pop() if left else ""
    texts.insert(places[0] if places else len(texts), "".join(left))
    return "".join(texts)


def _fraction_part(digits: str, tokens: list[str]) -> str:
    width = len("".join(token for token in tokens if token in _DIGITS).rstrip("#?"))
    left = iter(digits.rstrip("0").ljust(width, "0"))
    texts = (next(left, "") if each in _DIGITS else _text(each) for each in tokens if each != ",")
    return "".join(texts)
