"""Patterns that users write for paths and names, such as `data/{split}/{label}`."""

import re
from functools import cache

_PARTS = {f"{{{name}}}": f"(?P<{name}>[^/]+?)" for name in ("label", "split", "group")}
_PARTS |= {"**/": "(?:.*/)?", "*": "[^/]*", "#": r"\d+"}
_PART = re.compile(f"({'|'.join(map(re.escape, _PARTS))})")


def check_pattern(pattern: str) -> str:
    if re.search("[{}]", _PART.sub("", pattern)):
        raise ValueError("only {label}, {split} and {group} may stand in braces")
    if any(pattern.count(name) > 1 for name in _PARTS if "{" in name):
        raise ValueError("a name in braces may stand only once")
    if len(_PART.findall(pattern)) > 8:
        raise ValueError("it may have at most 8 names and wildcards")
    return pattern


def in_path(pattern: str, path: str) -> dict[str, str]:
    """From the start of the path. A name in braces at the pattern's end is a folder's."""
    ending = "/" if pattern.rstrip("/").endswith("}") else "(?:/|$)"
    match = _compiled(pattern.strip("/"), ending).match(path)
    return match.groupdict() if match else {}


def in_name(pattern: str, name: str) -> dict[str, str]:
    """The pattern may leave out the name's ending."""
    match = _compiled(pattern, r"(?:\.[A-Za-z]\w*)?$").match(name)
    return match.groupdict() if match else {}


@cache
def _compiled(pattern: str, ending: str) -> re.Pattern[str]:
    parts = (_PARTS.get(part) or re.escape(part) for part in _PART.split(pattern))
    return re.compile("".join(parts) + ending, re.DOTALL | re.IGNORECASE)
