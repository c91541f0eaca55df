"""The commands that ask an index: similar, duplicates and topics."""

from typing import TYPE_CHECKING, Annotated

from spark_bovw.api.choices import TOP, TOPICS, TopicMethod
from spark_bovw.cli import options, tables
from spark_bovw.cli.options import INDEX, count_option, option, settings_of, uri
from spark_bovw.common.console import in_bytes, printable

if TYPE_CHECKING:
    from spark_bovw import ResultTable


def similar(
    index: Annotated[str, INDEX],
    image: Annotated[
        list[str] | None,
        option(
            "An example: a file, or a location from one of our tables; may be repeated.", "IMAGE"
        ),
    ] = None,
    text: Annotated[
        list[str] | None, option("A phrase that says what to look for; may be repeated.", "PHRASE")
    ] = None,
    top: Annotated[int, count_option("How many images to list.", TOP)] = 10,
    out: Annotated[str | None, option("Write the list to this .csv or .html file.", "FILE")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """List the images that are most like any of some example images or phrases."""
    from spark_bovw import Index
    from spark_bovw.report.galleries import SOURCES

    found = Index.open(index).find(image, text, top=top, out=out, overwrite=overwrite)
    if found.file:
        tables.show([("file", str(found.file))])
        return
    rows = []
    columns = found.rows.select(["image_id", "similarity", "seen", "example"]).to_pydict()
    for image_id, similarity, seen, example in zip(*columns.values(), strict=True):
        name = printable(image_id)
        if text and len(text) > 1:
            name += f"  ({printable(example)})"
        rows.append((f"{similarity:.4f} {SOURCES[seen]}".strip(), name))
    tables.show(rows)


def duplicates(
    index: Annotated[str, INDEX],
    out: options.Out,
    against: Annotated[
        str | None, uri("Another index. Find the images that are copies of its images.")
    ] = None,
    labels: options.Labels = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Group the versions of each picture, and mark redundant copies. Nothing is deleted."""
    from spark_bovw import Index

    result = Index.open(index).duplicates(
        out, against=against, labels=labels, settings=settings_of(set_), master=master
    )
    counts = result.summary
    spare = f"{counts['spare']:,}, of {in_bytes(counts['spare_bytes'])}"
    variants = f"{counts['images'] - counts['groups'] - counts['spare']:,}"
    found = [("spare copies", spare), ("variants, kept", variants)]
    files = file_rows(result, "duplicates")
    tables.show([*tables.count_rows(counts, "groups"), *found, *files])


def topics(
    index: Annotated[str, INDEX],
    count: Annotated[int, count_option("How many topics to find.", TOPICS)],
    out: options.Out,
    method: Annotated[
        TopicMethod, option("kmeans gives an image one topic; nmf and lda give it a mixture.")
    ] = TopicMethod.KMEANS,
    words: Annotated[
        str | None, uri("A file of words to name the topics with, one a line.")
    ] = None,
    set_: options.Assignments = None,
    master: options.Master = None,
) -> None:
    """Show what an archive holds, as topics with their most typical images."""
    from spark_bovw import Index

    result = Index.open(index).topics(
        out, count, method=method, words=words, settings=settings_of(set_), master=master
    )
    sizes = result.summary["sizes"]
    rows = [("topics", f"{count}, of {min(sizes):,} to {max(sizes):,} images")]
    for topic, name in enumerate(result.summary.get("names", ())):
        rows.append((f"  {topic}", f"{sizes[topic]:,}: {printable(name or '')}"))
    tables.show([*rows, *file_rows(result, "topics")])


def file_rows(result: "ResultTable", query: str) -> list[tables.Row]:
    """The table, the spreadsheet and the page of a query, as far as it wrote them."""
    names = {"table": query, "spreadsheet": f"{query}.csv", "page": f"{query}.html"}
    files = {title: result.location / name for title, name in names.items()}
    return [(title, str(file)) for title, file in files.items() if file.stat()]
