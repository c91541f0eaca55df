"""Each image's label at one moment: the person's answer, or else the one that was known before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.answers import Answer
from spark_bovw.archive.names import SAMPLE
from spark_bovw.common.types import Integers, Mask

NO_LABEL = -1


@dataclass(frozen=True)
class LabelSet:
    names: Sequence[str]
    numbers: Integers
    """For each row, a place in `names`, or `NO_LABEL`."""
    is_sample: Mask

    @classmethod
    def empty(cls, count: int) -> "LabelSet":
        return cls((), np.full(count, NO_LABEL, np.int32), np.zeros(count, bool))

    @classmethod
    def known(cls, facts: pa.Table) -> "LabelSet":
        names = facts["known_label"].unique().drop_null().sort()
        numbers = pc.index_in(facts["known_label"], names).fill_null(NO_LABEL).to_numpy()
        is_sample = pc.equal(facts["known_split"], SAMPLE).fill_null(False).to_numpy()
        return cls(names.to_pylist(), numbers, is_sample)

    def under(self, answers: Mapping[int, Answer]) -> "LabelSet":
        """New names come last, in the order of the answers, so each class keeps its key."""
        given = {row: answer for row, answer in answers.items() if answer.label}
        names = list(dict.fromkeys([*self.names, *(each.label for each in given.values())]))
        number_of = {name: number for number, name in enumerate(names)}
        numbers = self.numbers.copy()
        numbers[list(given)] = [number_of[each.label] for each in given.values()]
        is_sample = self.is_sample.copy()
        is_sample[list(given)] = [each.split == SAMPLE for each in given.values()]
        return LabelSet(names, numbers, is_sample)

    def label(self, row: int) -> str | None:
        return None if self.numbers[row] == NO_LABEL else self.names[self.numbers[row]]

    def column(self) -> pa.Array:
        places = pa.array(self.numbers, mask=self.numbers == NO_LABEL)
        return pa.array(self.names, pa.string()).take(places)

    @cached_property
    def labelled(self) -> Integers:
        return np.flatnonzero(self.numbers != NO_LABEL)

    @cached_property
    def training(self) -> Integers:
        return self.labelled[~self.is_sample[self.labelled]]

    @cached_property
    def sample(self) -> Integers:
        return self.labelled[self.is_sample[self.labelled]]

    def counts(self) -> dict[str, int]:
        sizes = np.bincount(self.numbers[self.labelled], minlength=len(self.names))
        return {name: int(size) for name, size in zip(self.names, sizes, strict=True) if size}
