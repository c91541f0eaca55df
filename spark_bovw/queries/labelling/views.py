"""A view: which of an index's images are shown, and in which order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.parts.places import PLACES, with_places
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Floats, Integers, Mask
from spark_bovw.engine.condition import Condition
from spark_bovw.errors import InputError
from spark_bovw.queries.labelling.catalogue import Catalogue
from spark_bovw.queries.labelling.label_set import NO_LABEL
from spark_bovw.queries.labelling.suggestions import Suggester

MOST_RANKED = 10_000
_COMMAND_OF = {"topic": "topics", "flags": "audit", "group": "duplicates"}


@dataclass(frozen=True, kw_only=True)
class View:
    """Every filter that is set must hold. A phrase or an example ranks what is left."""

    show: Literal["next", "all", "labelled", "unlabelled", "copies"] = "all"
    text: str | None = None
    like: str | None = None
    """The id of an image of the index."""
    upload: str | None = None
    """The name that an uploaded example was given."""
    topic: int | None = None
    flag: str | None = None
    group: str | None = None
    label: str | None = None
    predicted: str | None = None
    where: str | None = None

    @property
    def is_ranked(self) -> bool:
        return any((self.text, self.like, self.upload))


@dataclass(frozen=True)
class Columns:
    """All that a filter can ask about the images at one moment."""

    catalogue: Catalogue
    facts: pa.Table | None
    """None while they are being read."""
    suggester: Suggester

    def matching(self, view: View) -> Mask | None:
        """None if the view filters nothing."""
        equalities = {"topic": view.topic, "group": view.group}
        equalities |= {"label": view.label, "predicted": view.predicted}
        masks = [
            pc.equal(self._column(name), value).fill_null(False).to_numpy(zero_copy_only=False)
            for name, value in equalities.items()
            if value is not None
        ]
        if view.flag:
            masks.append(self._flagged(view.flag))
        if view.where:
            masks.append(self._meeting(view.where))
        if view.show in ("labelled", "unlabelled"):
            has_label = self.suggester.labels.numbers != NO_LABEL
            masks.append(has_label if view.show == "labelled" else ~has_label)
        if view.show == "copies":
            masks.append(self.have_copies())
        return np.logical_and.reduce(masks) if masks else None

    def rows(self, view: View, similarities: Floats | None) -> Integers:
        matching = self.matching(view)
        rows = np.arange(len(self.catalogue)) if matching is None else np.flatnonzero(matching)
        if similarities is not None:
            return best_first(rows, similarities, MOST_RANKED)
        if view.show == "copies":
            by_group: Integers = pc.sort_indices(self._column("group").take(rows)).to_numpy()
            return rows[by_group]
        return rows

    def have_copies(self) -> Mask:
        groups = self._column("group")
        counts = pc.value_counts(groups)
        shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        have_copies: Mask = pc.is_in(groups, shared, skip_nulls=True).to_numpy()
        return have_copies

    def _flagged(self, flag: str) -> Mask:
        flags = self._column("flags").combine_chunks()
        rows = pc.list_parent_indices(flags).filter(pc.equal(flags.flatten(), flag))
        return self._mask_of(rows.to_numpy())

    def _meeting(self, where: str) -> Mask:
        facts = self._facts.drop_columns(["known_label", "known_split"]).schema
        schema = schema_of("image_id", "location", "hash", "label", "predicted", facts, PLACES)
        condition = Condition.of(where, schema)
        used = {name: self._column(name) for name in condition.columns}
        rows = pa.table({"row": np.arange(len(self.catalogue)), **used})
        (met,) = replace(condition, schema=rows.schema)(iter([rows]))
        return self._mask_of(met["row"].to_numpy())

    def _mask_of(self, rows: Integers) -> Mask:
        mask = np.zeros(len(self.catalogue), bool)
        mask[rows] = True
        return mask

    def _column(self, name: str) -> pa.ChunkedArray:
        computed: dict[str, Callable[[], pa.Array]] = {
            "label": self.suggester.labels.column,
            "predicted": lambda: self.suggester.for_all,
        }
        if name in computed:
            return pa.chunked_array([computed[name]()])
        if name in self.catalogue.images.column_names:
            return self.catalogue.images[name]
        if name in PLACES.names:
            return self._places[name]
        if name not in self._facts.column_names:
            raise InputError(f"this view needs the result of {_COMMAND_OF[name]}; find it first")
        return self._facts[name]

    @property
    def _facts(self) -> pa.Table:
        if self.facts is None:
            raise InputError("the archive's details are still being read; try again in a moment")
        return self.facts

    @cached_property
    def _places(self) -> pa.Table:
        return with_places(self.catalogue.images.select(["image_id"]))


def best_first(rows: Integers, similarities: Floats, top: int) -> Integers:
    if len(rows) > top:
        rows = rows[np.argpartition(-similarities[rows], top)[:top]]
    rows = rows[np.isfinite(similarities[rows])]
    return rows[np.argsort(-similarities[rows], kind="stable")]
