"""Text in a spreadsheet's cell, guarded so that it comes back as it was."""

import re

# What a spreadsheet would run, or rewrite as a number, a date or a truth value: =A1, 007, 1-2.
# The review page runs this pattern too, in JavaScript.
NOT_SAFE = re.compile(
    r"'*(\s*[=+\-@\t\r]|(?!(0|[1-9]\d{0,10})$)\.?\d[\d .,:/%e-]*$|(true|false)$)", re.IGNORECASE
)
_FRAGILE = re.compile(r"^'*\s|\s'*$|[\r\n]")  # Reading a typed cell would trim or refuse it.


def as_cell(text: str) -> str:
    """`from_cell` undoes this."""
    if _FRAGILE.search(text):
        return f"'{text}'"
    return f"'{text}" if NOT_SAFE.match(text) else text


def from_cell(cell: str) -> str:
    if is_wrapped(cell := cell.strip()):
        return cell[1:-1]
    return cell[1:] if cell.startswith("'") and NOT_SAFE.match(cell) else cell


def is_wrapped(cell: str) -> bool:
    return cell[:1] == cell[-1:] == "'" and _FRAGILE.search(cell[1:-1]) is not None
