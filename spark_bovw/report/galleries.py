"""Pages of thumbnails in groups, for the queries. They have no script."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.phrases import Phrase
from spark_bovw.learning.words import LEAST_MATCH
from spark_bovw.report import render
from spark_bovw.report.steps import Step, command
from spark_bovw.report.thumbnails import thumbnailer, thumbnails
from spark_bovw.storage.location import Location

SOURCES = {True: "seen", False: "guess", None: ""}
"""The caption of a text search's result, by whether the teacher network saw the image."""


class Figure(NamedTuple):
    uri: str | None
    name: str
    caption: str = ""
    style: str = ""
    """A class of the page's style sheet."""
    notes: Sequence[str] = ()


class Part(NamedTuple):
    figures: Sequence[Figure]
    title: str = ""
    is_folded: bool = False
    """If true, the part is collapsed until its title is clicked."""
    steps: Sequence[Step] = ()


class Group(NamedTuple):
    heading: str
    parts: Sequence[Part]
    share: float | None = None
    note: str = ""
    steps: Sequence[Step] = ()


def similar_page(
    location: Location,
    index: Snapshot,
    examples: Mapping[str, bytes],
    phrases: Sequence[str],
    found: pa.Table,
) -> bytes:
    """Render the page of `similar`. `examples` maps each query image's name to its bytes."""
    small = thumbnailer(index.settings)
    of_examples = [
        Figure(small(data), name, "an example", "marked") for name, data in examples.items()
    ]
    lead = "The most similar images come first."
    if examples:
        lead += " To an example, 1 is the same picture, and 0 is unrelated."
    if phrases:
        lead += (
            f" To a phrase, about 0.1 is a match, and under {LEAST_MATCH} is none. The network has "
            "looked at the images marked seen. The others are guessed from images like them."
        )
    of_phrase: dict[str, list[Figure]] = {phrase: [] for phrase in phrases}
    for uri, row in zip(thumbnails(found, index.settings), found.to_pylist(), strict=True):
        seen = row.get("seen")  # Only the matches of a phrase have it.
        figure = Figure(uri, row["image_id"], f"{row['similarity']:.3f} {SOURCES[seen]}")
        if seen is None:
            of_examples.append(figure)
        else:
            of_phrase[row["example"]].append(figure)
    groups = [Group(_heading(phrase), [Part(own)]) for phrase, own in of_phrase.items()]
    if examples:
        groups.append(Group("Images like your examples", [Part(of_examples)]))
    go_on = Step(
        "To search further, and to label or save what you find, open the index in your browser.",
        command("serve", index=location, labels="labels"),
    )
    return gallery_page("Similar images", index, lead, groups, [go_on])


def _heading(text: str) -> str:
    """Show how a negation was understood."""
    wanted, unwanted = Phrase.parse(text)
    heading = f"Images for “{text}”"
    if unwanted:
        heading += f" · like {wanted}, and unlike {' or '.join(unwanted)}"
    return heading


def gallery_page(
    title: str,
    index: Snapshot,
    lead: str,
    groups: Sequence[Group],
    steps: Sequence[Step] = (),
    *,
    packed: bool = False,
) -> bytes:
    return render(
        "gallery.html",
        title=title,
        source=index.ledger.images,
        lead=lead,
        groups=groups,
        steps=steps,
        packed=packed,
    )
