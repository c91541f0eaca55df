"""The commands that ask an index: similar, duplicates and topics."""

from typing import Annotated

from spark_bovw.api.choices import TOP, TOPICS, TopicMethod
from spark_bovw.cli import options
from spark_bovw.cli.options import INDEX, count_option, option, settings_of, uri
from spark_bovw.cli.printing import show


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

    found = Index.open(index).find(image, text, top=top, out=out, overwrite=overwrite)
    show(found.overview)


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
    show(result.overview)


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
    show(result.overview)
