"""The commands that ask an index: similar, duplicates and topics."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from spark_bovw.cli import options, tables
from spark_bovw.cli.options import Place, named_file, option, prepare, uri
from spark_bovw.common.console import in_bytes, printable
from spark_bovw.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from spark_bovw.index.folder import Snapshot

INDEX = uri("The --out of index or of run.")


class Method(StrEnum):
    KMEANS = "kmeans"
    NMF = "nmf"
    LDA = "lda"


def similar(
    index: Annotated[Place, INDEX],
    image: Annotated[
        list[str] | None,
        option(
            "An example: a file, or a location from one of our tables; may be repeated.", "IMAGE"
        ),
    ] = None,
    text: Annotated[
        list[str] | None, option("A phrase that says what to look for; may be repeated.", "PHRASE")
    ] = None,
    top: Annotated[int, option("How many images to list.", min=1, max=1000)] = 10,
    out: Annotated[str | None, option("Write the list to this .csv or .html file.", "FILE")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """List the images that are most like any of some example images or phrases."""
    from spark_bovw.archive.label_tables.spreadsheet import as_csv
    from spark_bovw.archive.locating import find_image, read_image
    from spark_bovw.common.uris import without_secrets
    from spark_bovw.queries.similar import nearest_to_any
    from spark_bovw.report.galleries import SOURCES, similar_page
    from spark_bovw.storage.ownership import write_named
    from spark_bovw.train.runs import asking

    if not (image or text):
        raise InputError("similar needs an example as --image, or a phrase as --text")
    image, text = image or [], text or []
    examples, inputs = dict[str, bytes](), [find_image(each)[0] for each in image]

    def search(stored: "Snapshot") -> tuple["Snapshot", Place | None, "pa.Table"]:
        file = named_file(out, (".csv", ".html"), *inputs, *stored.folder.places) if out else None
        examples.update((without_secrets(each), read_image(each)) for each in image)
        return stored, file, nearest_to_any(stored, examples, text, top)

    stored, file, found = asking(index, search)
    header = ["path", "image_id", "similarity", *["example"] * (len(image + text) > 1)]
    header, columns = header + ["seen"] * bool(text), found.to_pydict()
    seen = columns.get("seen", [None] * len(found))
    columns |= {
        "path": columns["location"],
        "similarity": [f"{x:.4f}" for x in columns["similarity"]],
        "seen": [each if each is None else str(each).lower() for each in seen],
    }
    rows = [*zip(*map(columns.__getitem__, header), strict=True)]
    if file and file.name.lower().endswith(".html"):
        write_named(file, similar_page(stored, examples, text, found), overwrite=overwrite)
    elif file:
        write_named(file, as_csv(header, rows, file.parent), overwrite=overwrite)
    listed = [
        (f"{row[2]} {SOURCES[s]}".strip(), printable(row[1]))
        for row, s in zip(rows, seen, strict=True)
    ]
    if len(text) > 1:
        pairs = zip(listed, columns["example"], strict=True)
        listed = [(score, f"{name}  ({printable(query)})") for (score, name), query in pairs]
    tables.show([("file", str(file))] if file else listed)


def duplicates(
    index: Annotated[Place, INDEX],
    out: options.Out,
    against: Annotated[
        Place | None, uri("Another index. Find the images that are copies of its images.")
    ] = None,
    labels: options.Labels = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Group the versions of each picture, and mark redundant copies. Nothing is deleted."""
    from spark_bovw.archive.label_tables.folders import tables_at
    from spark_bovw.queries.duplicates.job import find_duplicates

    prepared = prepare(None, set_, master, scoring=True)
    counts = find_duplicates(index, against, out, *prepared, labels=tables_at(labels or ()))
    spare = f"{counts['spare']:,}, of {in_bytes(counts['spare_bytes'])}"
    variants = f"{counts['images'] - counts['groups'] - counts['spare']:,}"
    names = {"table": "duplicates", "spreadsheet": "duplicates.csv", "page": "duplicates.html"}
    files = [(title, str(out / name)) for title, name in names.items() if (out / name).stat()]
    found = [("spare copies", spare), ("variants, kept", variants)]
    tables.show([*tables.count_rows(counts, "groups"), *found, *files])


def topics(
    index: Annotated[Place, INDEX],
    count: Annotated[int, option("How many topics to find.", min=2, max=500)],
    out: options.Out,
    method: Annotated[
        Method, option("kmeans gives an image one topic; nmf and lda give it a mixture.")
    ] = Method.KMEANS,
    words: Annotated[
        Place | None, uri("A file of words to name the topics with, one a line.")
    ] = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Show what an archive holds, as topics with their most typical images."""
    from spark_bovw.queries.topics import find_topics

    settings, engine = prepare(None, set_, master, scoring=True)
    found = find_topics(index, method.value, count, words, out, settings.seed, engine)
    sizes = f"{count}, of {min(found['sizes']):,} to {max(found['sizes']):,} images"
    files = [("table", str(out / "topics")), ("page", str(out / "topics.html"))]
    named = zip(found["sizes"], found.get("names", ()), strict=False)
    names = [
        (f"  {n}", f"{size:,}: {printable(name or '')}") for n, (size, name) in enumerate(named)
    ]
    tables.show([("topics", sizes), *names, *files])
