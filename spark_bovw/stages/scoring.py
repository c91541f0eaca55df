"""Scoring entries with a saved model, in a task. Each image's bytes are read once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.entries import OK, SCHEMA, Entry, from_table, has_status, to_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.storage import Location
from spark_bovw.learning.encoding import ImageFeatures, describe
from spark_bovw.learning.predictor import Predictor
from spark_bovw.stages.finding import addresses
from spark_bovw.store.predictions import ranking


@dataclass(frozen=True)
class Scorer:
    base: Location
    options: IngestOptions
    predictor: Predictor
    top_k: int

    def __call__(self, chunks: list[pa.Table]) -> Iterator[pa.Table]:
        """A row for every entry. Columns that the chunks have beyond an entry's are kept."""
        with Reader(self.base, self.options) as reader:
            for chunk in chunks:
                yield self._score(reader, chunk)

    def _score(self, reader: Reader, chunk: pa.Table) -> pa.Table:
        predictor, verdicts = self.predictor, list[Entry]()
        work = partial(describe, predictor.codebooks.recipe, max_pixels=self.options.max_pixels)

        def accepted() -> Iterator[ImageFeatures]:
            for entry in from_table(chunk):
                verdict, described = reader.attempt(entry, work)
                verdicts.append(verdict)
                if described is not None:
                    yield described

        margins = predictor.margins(accepted())
        ranked = ranking(margins, predictor.classes, predictor.classifier.sharpness, self.top_k)
        judged = to_table(verdicts)
        is_ok = has_status(judged, OK)
        ranked = ranked.take(pa.array(np.cumsum(is_ok) - 1, mask=~is_ok))
        columns = addresses(chunk, self.base)
        columns |= {name: judged[name] for name in ("status", "reason", "detail")}
        columns |= {name: ranked[name] for name in ranked.column_names}
        columns |= {name: chunk[name] for name in chunk.column_names if name not in SCHEMA.names}
        return pa.table(columns | {"model_id": pa.repeat(predictor.model_id, len(chunk))})
