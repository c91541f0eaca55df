"""Building blocks of pages and pictures. Names that come from the user are escaped as text."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> bytes:
    pages = Environment(
        loader=PackageLoader("spark_bovw.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": percent, "count": "{:,}".format, "clip": clip}
    return pages.get_template(template).render(**values).encode()


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}%"


def clip(text: str, length: int = 120) -> str:
    """Shorten a text by cutting out its middle, since names tend to differ at the ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
