"""The job. Every row rests on all images, so any change to the index replaces the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.engine import Engine, Table, literal
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.sampling import distinct_images
from spark_bovw.index.words import Words, how_to_add
from spark_bovw.queries.topics.names import topic_names, vocabulary
from spark_bovw.queries.topics.page import shown_per_topic, topics_page
from spark_bovw.queries.topics.shares import SHARED, topic_shares
from spark_bovw.queries.topics.table import TopicsSummary, TopicsTable
from spark_bovw.storage.location import Location
from spark_bovw.tables.runner import Findings, IndexQuery, derive
from spark_bovw.train.opening import query_latest


def find_topics(
    location: Location,
    method: str,
    count: int,
    words: Location | None,
    out: Location,
    seed: int,
    engine: Engine,
) -> TopicsSummary:
    """`words` is a file of words to name the topics with, in place of the built-in list."""

    def find(index: Snapshot) -> TopicsSummary:
        text_search = Words.required(index) if words else Words.of(index)
        if text_search is None:
            log.info("topics get names on an index with words. %s", how_to_add(index))
        query = TopicsQuery(
            table=TopicsTable(out),
            location=location,
            index=index,
            method=method,
            count=count,
            seed=seed,
            text_search=text_search,
            vocabulary=vocabulary(words) if text_search else [],
        )
        return derive(query, engine)

    return query_latest(location, find)


@dataclass(frozen=True, kw_only=True)
class TopicsQuery(IndexQuery[TopicsSummary]):
    method: str
    count: int
    seed: int
    text_search: Words | None
    """Without it the topics get no names."""
    vocabulary: Sequence[str]

    def fingerprint(self) -> str:
        named_by = self.text_search.id if self.text_search else None
        settings = [self.method, self.count, self.seed, named_by, self.vocabulary]
        return digest(self.index.ledger.id, self.index.vectors, *settings)

    def compute(self, engine: Engine) -> Findings[TopicsSummary]:
        engine.expect(self.index.ledger.rows)
        with engine.stage("topics"):
            rows = topic_shares(engine, self.index, self.method, self.count, self.seed).cache()
            found = {row.topic: row.size for row in rows.group_by("topic", size="count(*)").rows()}
            sizes = tuple(found.get(topic, 0) for topic in range(self.count))
            typical = self._most_typical(rows)
            names = self._names(engine, typical)
            self.table.write_whole(_with_names(rows, names), sum(sizes))
        summary = TopicsSummary(method=self.method, sizes=sizes, names=names)
        page = topics_page(self.index, self.location, self.table.folder, typical, summary)
        return Findings(summary, page)

    def _most_typical(self, rows: Table) -> pa.Table:
        order = ("typical DESC", "hash")
        each = shown_per_topic(self.count)
        few = distinct_images(rows).first_of_each(["topic"], *order, count=each)
        return few.top(self.count * each, "topic", *order).collect(SHARED)

    def _names(self, engine: Engine, typical: pa.Table) -> tuple[str | None, ...]:
        if self.text_search is None:
            return ()
        memory = self.table.memory
        names = topic_names(engine, self.text_search, self.vocabulary, typical, self.count, memory)
        return tuple(names)


def _with_names(rows: Table, names: Sequence[str | None]) -> Table:
    if not names:
        return rows.with_columns(name=rows.engine.null(pa.string()))
    cases = [f"WHEN {topic} THEN {literal(name)}" for topic, name in enumerate(names) if name]
    return rows.with_columns(name=f"CASE topic {' '.join(cases)} END")
