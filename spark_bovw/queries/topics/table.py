"""What `topics` stores: a row for each image, with its main topic and its shares of all."""

from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.common.arrow import schema_of
from spark_bovw.tables.erasure import Erasure
from spark_bovw.tables.table import DerivedTable


@dataclass(frozen=True, kw_only=True)
class TopicsSummary:
    method: str
    sizes: tuple[int, ...]
    """How many images have each topic as their main one."""
    names: tuple[str | None, ...] = ()
    """Only an index for text search gives names, and none to a topic without images."""


class TopicsTable(DerivedTable[TopicsSummary]):
    name = "topics"
    command = "topics"
    schema = schema_of(
        "image_id", topic=int, shares=pa.list_(pa.float32()), location=str, name=str, hash=str
    )
    joined = ("topic", "shares", "name")
    summary_type = TopicsSummary
    page_title = "Topics"

    def erase(self, erasure: Erasure) -> None:
        """Keep the memory, which has only the vectors of the words that name topics."""
