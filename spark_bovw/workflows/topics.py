"""topics: what an archive holds."""

from functools import partial

from pyspark.sql import Window
from pyspark.sql import functions as sql

from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import distinct_images
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.report import galleries
from spark_bovw.stages import topics
from spark_bovw.store.answers import TOPICS, Answer
from spark_bovw.store.index import Index
from spark_bovw.store.ownership import claim
from spark_bovw.store.vectors import open_finished
from spark_bovw.workflows.restarts import persistently


def find_topics(
    location: Location, method: str, count: int, out: Location, seed: int, cluster: Cluster
) -> Json:
    """Write the table and the page, and return the topics' `sizes`."""
    index = open_finished(location)
    claim(out, "topics", location)
    cluster.uses_mllib = method == "lda"
    answer = Answer(out, "topics", digest(index.finished, index.vectors, method, count, seed))
    attempt = partial(_attempt, index, method, count, seed, answer, cluster)
    return answer.finished() or persistently(attempt)


def _attempt(
    index: Index, method: str, count: int, seed: int, answer: Answer, cluster: Cluster
) -> Json:
    cluster.expect(index.folder.ledger().rows)
    with cluster.stage("topics"):
        rows = cluster.keep(topics.run(cluster, index, method, count, seed))
        found = {row[0]: row[1] for row in rows.groupBy("topic").count().collect()}
        sizes = [found.get(topic, 0) for topic in range(count)]
        answer.begin()
        tables.write(cluster, rows, sum(sizes), answer.table, TOPICS, in_parts=True)
        order = sql.desc("typical"), sql.col("hash")
        place = sql.row_number().over(Window.partitionBy("topic").orderBy(*order))
        firsts = distinct_images(rows).withColumn("place", place)
        few = firsts.where(sql.col("place") <= galleries.per_topic(count))
        shown = tables.collect(few.orderBy("topic", "place"), topics.SHARED)
    page = galleries.topics_page(index, method, shown, sizes)
    return answer.finish({"method": method, "sizes": sizes}, page)
