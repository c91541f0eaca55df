"""Messages for mistakes in the settings: the key, what is wrong, and the nearest valid choice."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from spark_bovw.config.settings import ANY_NAME, Path, tables
from spark_bovw.learning.kinds import kind_of


def explain(error: ValidationError) -> str:
    messages: dict[str, str] = {}
    for problem in error.errors():
        path, kind = _without_tags(problem["loc"])
        messages.setdefault(".".join(path), _message(problem, path, kind))
    return "; ".join(messages.values())


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _without_tags(location: tuple[int | str, ...]) -> tuple[Path, str | None]:
    """The path as the user writes it, less pydantic's names for the branches of a union."""
    path: Path = ()
    kind = None
    for part in map(str, location):
        here = [options for place, options in tables() if _matches(place, path)]
        if kind is None and part in map(kind_of, here):
            kind = part
        elif here or any(_matches(place, (*path, part)) for place, _ in tables()):
            path += (part,)
    return path, kind


def _matches(pattern: Path, path: Path) -> bool:
    return len(pattern) == len(path) and all(
        expected in (part, ANY_NAME) for expected, part in zip(pattern, path, strict=True)
    )


def _message(problem: ErrorDetails, path: Path, kind: str | None) -> str:
    key = ".".join(path)
    context = problem.get("ctx", {})
    match problem["type"]:
        case "extra_forbidden":
            nearest = _nearest(path, kind, problem["input"])
            return f"unknown setting {key}; the nearest valid one is {nearest}"
        case "value_error":
            return f"{key}: {context['error']}" if key else str(context["error"])
        case "missing":
            return f"{key} is missing, or has too few values"
        case "union_tag_not_found":
            return f"{key}.kind is missing"
        case "union_tag_invalid" | "literal_error":
            given = str(context.get("tag", problem["input"]))
            choices = re.findall(r"'(\w+)'", context.get("expected_tags") or context["expected"])
            listed = ", ".join(choices) + suggestion(given, choices)
            return f"{key} cannot be {given!r}; it is one of {listed}"
    reason = problem["msg"].replace("tuple", "list")
    return f"{key} cannot be {problem['input']!r}: {reason[0].lower()}{reason[1:]}"


def _nearest(path: Path, kind: str | None, value: object) -> str:
    siblings = {}
    everywhere = {}
    for place, options in tables():
        for name in options.model_fields:
            everywhere[".".join((*place, name))] = name
            if _matches(place, path[:-1]) and kind_of(options) in (None, kind):
                siblings[name] = ".".join((*path[:-1], name))
    if close := get_close_matches(path[-1].lower(), siblings, n=1):
        table = siblings[close[0]]
        inner = [f"{table}.{name}" for name in value] if isinstance(value, dict) else []
        return next((key for key in inner if key in everywhere), table)
    misplaced = (key for key, name in everywhere.items() if name == path[-1])
    (least_unlike,) = get_close_matches(path[-1], siblings, n=1, cutoff=0)
    return next(misplaced, siblings[least_unlike])
