"""The results that a session browses, and the jobs that make more of them in its own folder."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.api.arguments import Saved
from spark_bovw.api.index import Index
from spark_bovw.api.labelling.records import Findings, Topic
from spark_bovw.api.model import Model
from spark_bovw.api.run import Run
from spark_bovw.archive.label_tables.folders import tables_in
from spark_bovw.engine.choice import choose_engine
from spark_bovw.errors import InputError
from spark_bovw.index.state import IndexState
from spark_bovw.ledger import Ledger
from spark_bovw.queries.labelling.facts import read_facts
from spark_bovw.queries.labelling.suggestions import TrainedLabels
from spark_bovw.queries.select.rows import ImageFilter
from spark_bovw.storage.location import Location
from spark_bovw.tables.table import AnyTable, declared_tables
from spark_bovw.train import runs

_MOST_TOPICS = 24
_IMAGES_IN_A_TOPIC = 10  # at least


@dataclass(frozen=True, kw_only=True)
class Workspace:
    index: Location
    ledger: Ledger[IndexState]
    labels: Location
    out: Location
    given: Sequence[AnyTable]
    """The tables of `--with`."""
    given_model: Location | None

    @classmethod
    def tables_at(cls, folders: Sequence[Location]) -> list[AnyTable]:
        joined = ImageFilter.of(folders, None)
        if joined.lists:
            raise InputError(f"--with {joined.lists[0]} is a file; serve takes a command's --out")
        return list(joined.tables.values())

    @property
    def run(self) -> Location:
        return self.out / "run"

    def facts(self) -> pa.Table:
        return read_facts(choose_engine(), self.index, self.labels, self._results())

    def _results(self) -> list[Location]:
        """The tables to browse. One of our own that is unfinished or outdated is passed over."""
        own = filter(self._is_usable, (kind(self.out) for kind in declared_tables()))
        return list({table.name: table.folder for table in (*own, *self.given)}.values())

    def model(self) -> Model | None:
        """The one that heat maps are drawn with."""
        if self.given_model:
            return Model(self.given_model)
        trained = (each for each in (self.run, self.index) if (each / runs.RUN).stat())
        return next((Model(each) for each in trained), None)

    def trained(self, facts: pa.Table, labelled: int) -> TrainedLabels | None:
        """Predictions from elsewhere count as fresh for the `labelled` images of now."""
        if "label" not in facts.column_names:
            return None
        classes = frozenset(facts["label"].unique().drop_null().to_pylist())
        if all(table.command != "predict" for table in self.given):
            with suppress(InputError):
                metrics = Run(self.run).metrics
                classes = frozenset(metrics["classes"])
                labelled = metrics["n_train"]
        return TrainedLabels(facts["label"], classes, labelled)

    def step(self, command: str) -> Callable[[], object]:
        index = Index(self.index)
        out = Saved(self.out)
        count = min(_MOST_TOPICS, max(2, self.ledger.accepted // _IMAGES_IN_A_TOPIC))
        steps: dict[str, Callable[[], object]] = {
            "predict": self._train,
            "topics": partial(index.topics, out, count),
            "audit": partial(index.audit, out),
            "duplicates": partial(index.duplicates, out),
        }
        return partial(_without_result, steps[command])

    def after(self, command: str) -> "Workspace":
        """What a job has just made takes the place of what was given."""
        given = [table for table in self.given if table.command != command]
        model = None if command == "predict" else self.given_model
        return replace(self, given=given, given_model=model)

    def _train(self) -> None:
        images = str(self.ledger.images)
        index = Index(self.index)
        # The random sample measures the model, so every other label can train it.
        settings = {"split.test_fraction": 0, "split.train_per_class": None, "split.repeats": 1}
        labels = [Saved(table) for table in tables_in(self.labels)]
        run = Run.train(images, Saved(self.run), None, settings, labels, index, fresh=True)
        run.model.score(index=index, out=Saved(self.out))

    def _is_usable(self, table: AnyTable) -> bool:
        if not table.is_finished():
            return False
        return not table.defaults or table.provenance().index == self.ledger.id


def findings_in(facts: pa.Table, have_copies: Callable[[], int]) -> Findings:
    found = Findings()
    if "topic" in facts.column_names:
        sizes = facts.group_by(["topic", "name"]).aggregate([("topic", "count")])
        rows = sizes.filter(pc.field("topic").is_valid()).sort_by("topic").to_pylist()
        topics = [Topic(topic=r["topic"], name=r["name"], size=r["topic_count"]) for r in rows]
        found = replace(found, topics=topics)
    if "flags" in facts.column_names:
        counts = pc.value_counts(pc.list_flatten(facts["flags"])).to_pylist()
        found = replace(found, flags=dict(sorted((c["values"], c["counts"]) for c in counts)))
    if "group" in facts.column_names:
        found = replace(found, copies=have_copies())
    return found


def _without_result(step: Callable[[], object]) -> None:
    step()
