"""An image's several labels, as one text that can stand wherever a label does."""

from collections.abc import Iterable

MARK = "\x1f"  # Before each tag. No one types it, and it sorts before all that they do.


def as_label(tags: Iterable[str]) -> str:
    return MARK + MARK.join(sorted({tag.strip() for tag in tags} - {""}))


def tags_of(label: str) -> list[str]:
    return [tag for tag in label.split(MARK) if tag]


def is_tagged(label: str | None) -> bool:
    return label is not None and label.startswith(MARK)
