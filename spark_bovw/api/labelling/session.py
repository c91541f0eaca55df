"""A session: an index in memory, a folder of answers, and a model that follows them."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from spark_bovw.api.arguments import Place, Places, location_of, locations_of, optional_location
from spark_bovw.api.index import Index
from spark_bovw.api.labelling.browsing import Browser
from spark_bovw.api.labelling.records import Card, Cards, Detail, Findings, Progress
from spark_bovw.api.labelling.workspace import Workspace, findings_in
from spark_bovw.archive.items import Item, items_of
from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.queries.labelling.answering import Answering, Change
from spark_bovw.queries.labelling.background import Background
from spark_bovw.queries.labelling.catalogue import Catalogue
from spark_bovw.queries.labelling.facts import aligned, described
from spark_bovw.queries.labelling.label_set import LabelSet
from spark_bovw.queries.labelling.offers import Offers
from spark_bovw.queries.labelling.pictures import Pictures
from spark_bovw.queries.labelling.suggestions import Suggester, TrainedLabels
from spark_bovw.queries.labelling.views import Columns, View
from spark_bovw.report.steps import Step, command
from spark_bovw.storage.ownership import write_named
from spark_bovw.train.opening import query_latest

JobName = Literal["train", "topics", "audit", "duplicates"]
PictureKind = Literal["small", "large", "place", "heat"]

_TITLES = {
    "train": "Training",
    "topics": "Finding topics",
    "audit": "Finding junk",
    "duplicates": "Finding copies",
}
_SIDES = {"small": 256, "large": 1600}
_READ_AT_ONCE = 20_000  # A larger index's facts are read in the background.


class Session:
    """Get one from `Index.labelling`. Several threads may call it."""

    def __init__(
        self, index: Index, labels: Place, *, out: Place | None, with_: Places, model: Place | None
    ) -> None:
        self.labels = location_of(labels)
        if (found := self.labels.stat()) and not found.is_folder:
            raise InputError(f"--labels {self.labels} is a file; give the folder that holds it")
        results = optional_location(out) or self.labels.parent / f"{self.labels.name}-results"
        if results.resolved() == self.labels.resolved():
            raise InputError("--out must be another folder than --labels, which holds only labels")
        given = Workspace.tables_at(locations_of(with_))
        self._catalogue = query_latest(index.location, Catalogue.read)
        snapshot = self._catalogue.index
        self._workspace = Workspace(
            index=index.location,
            ledger=snapshot.ledger,
            labels=self.labels,
            out=results,
            given=given,
            given_model=optional_location(model),
        )
        self._lock = threading.RLock()
        self._answering = Answering(self._catalogue, self.labels)
        self._browser = Browser(self._catalogue)
        self._offers = Offers(self._catalogue.vectors, snapshot.settings.seed)
        self._pictures = Pictures(snapshot.settings)
        self._background = Background()
        self._model = self._workspace.model()
        self._facts: pa.Table | None = None
        self._findings = Findings()
        self._known = LabelSet.empty(len(self._catalogue))
        self._trained: TrainedLabels | None = None
        self._revision = 0
        self._answering.refresh()
        self._learn()
        if len(self._catalogue) <= _READ_AT_ONCE:
            self._take(self._workspace.facts())
        else:
            self._background.start("Reading the archive's labels", self._read_facts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.close()
        self._pictures.close()

    def progress(self) -> Progress:
        with self._lock:
            self._refresh()
            return Progress(
                images=len(self._catalogue),
                classes=self._suggester.labels.counts(),
                strangers=self._answering.strangers,
                suggested_by=self._suggester.source,
                accuracy=self._suggester.accuracy(),
                findings=self._findings,
                job=self._background.state,
                has_words=self._catalogue.index.state.text is not None,
                has_model=self._model is not None,
                revision=self._revision,
            )

    def next(self, count: int = 12, shown: Sequence[str] = (), **filters: str | int) -> list[Card]:
        """The images to label next, besides those that are `shown` already."""
        view = View(show="next", **filters)  # type: ignore[arg-type]
        return list(self.view(view, count=count, shown=shown).cards)

    def view(self, view: View, start: int = 0, count: int = 60, shown: Sequence[str] = ()) -> Cards:
        """A part of a view. It is computed afresh when `start` is 0."""
        with self._lock:
            self._refresh()
            if view.show == "next" and not view.is_ranked:
                rows = self._catalogue.rows_of(shown)
                among = self._columns.matching(view)
                offered = self._offers.next(self._suggester, rows, among, count)
                return Cards(cards=self._cards(np.array(offered, np.int64)), total=None)
            found = self._browser.rows(view, self._columns, afresh=start == 0)
            cards = self._cards(found[start : start + count], self._browser.example(view))
            return Cards(cards=cards, total=len(found))

    def cards(self, image_ids: Sequence[str]) -> list[Card]:
        with self._lock:
            return self._cards(self._catalogue.rows_of(image_ids))

    def answer(self, labels: dict[str, str]) -> None:
        """Save a label for each image's id, and learn from it. An empty one withdraws an answer."""
        self.change([Change(image_id, label) for image_id, label in labels.items()])

    def change(self, changes: Sequence[Change]) -> None:
        with self._lock:
            self._refresh()
            self._answering.save(changes, self._offers.sample)
            self._learn()

    def upload(self, image: bytes) -> str:
        with self._lock:
            return self._browser.upload(image)

    def detail(self, image_id: str) -> Detail:
        row = self._catalogue.row_of(image_id)
        item = self._item(image_id)
        with self._lock:
            facts = self._facts[row : row + 1].to_pylist()[0] if self._facts else {}
            has_copies = self._findings.copies and self._columns.have_copies()[row]
            return Detail(
                location=item.location,
                facts=described(facts),
                group=facts["group"] if has_copies else None,
                is_tile="xywh=" in (item.entry.part or ""),
                neighbours=self._cards(self._browser.neighbours(row)),
            )

    def picture(self, image_id: str, kind: PictureKind) -> bytes:
        """A JPEG file; or for `heat`, a PNG file."""
        item = self._item(image_id)
        if kind in _SIDES:
            return self._pictures.shrunk(item, _SIDES[kind])
        if kind == "place":
            return self._pictures.place(item)
        if self._model is None:
            raise InputError("a heat map needs a model; train one first")
        return self._model.explain(item.location).png

    def save_view(self, view: View, count: int) -> Step:
        """Write a view's images as a CSV file. A ranking or `next` gives its first `count`."""
        with self._lock:
            if view.show == "next" and not view.is_ranked:
                cards = self.view(view, count=count).cards
                rows = self._catalogue.rows_of(card.image_id for card in cards)
            else:
                rows = self._browser.rows(view, self._columns, afresh=False)
        locations = self._catalogue.column("location", rows[:count] if view.is_ranked else rows)
        if not locations:
            raise InputError("this view has no images to save")
        file = self._workspace.out / f"view-{datetime.now():%Y%m%d-%H%M%S-%f}.csv"
        write_named(file, as_csv(["path"], zip(locations), file.parent))
        labels = self.labels if self._answering.has_labels else None
        options = {"index": self._workspace.index, "labels": labels, "with_": file}
        return Step(
            f"Saved {len(locations):,} paths in {file}. This command copies those images:",
            command("select", **options, out="selected", as_="folders"),
        )

    def start(self, job: JobName) -> Future[None]:
        """Start a job in the background. `progress` says how it goes, and whether it failed."""
        return self._background.start(_TITLES[job], partial(self._do, job))

    def _do(self, job: JobName) -> None:
        made_by = "predict" if job == "train" else job
        self._background.apart(self._workspace.step(made_by))
        self._workspace = self._workspace.after(made_by)
        self._model = self._workspace.model()
        self._read_facts()

    def _read_facts(self) -> None:
        self._take(self._background.apart(self._workspace.facts))
        pa.default_memory_pool().release_unused()

    def _take(self, unordered: pa.Table) -> None:
        facts = aligned(unordered, self._catalogue)
        known = LabelSet.known(facts)
        with self._lock:
            self._known = known
            labelled = len(known.under(self._answering.by_row).training)
            self._trained = self._workspace.trained(facts, labelled)
            self._facts = facts.drop_columns(["label"] if self._trained else [])
            self._learn()
            self._findings = findings_in(facts, lambda: int(self._columns.have_copies().sum()))
            self._revision += 1

    def _refresh(self) -> None:
        if self._answering.refresh():
            self._learn()

    def _learn(self) -> None:
        labels = self._known.under(self._answering.by_row)
        self._suggester = Suggester(self._catalogue.vectors, labels, self._trained)

    @property
    def _columns(self) -> Columns:
        return Columns(self._catalogue, self._facts, self._suggester)

    def _item(self, image_id: str) -> Item:
        row = self._catalogue.row_of(image_id)
        (item,) = items_of(self._catalogue.images[row : row + 1])
        return item

    def _cards(self, rows: Integers, example: Floats | None = None) -> list[Card]:
        labels = self._suggester.labels
        ids = self._catalogue.column("image_id", rows)
        suggestions = self._suggester.suggested(rows).to_pylist()
        cards = []
        for row, image_id, suggested in zip(rows.tolist(), ids, suggestions, strict=True):
            is_sample = bool(labels.is_sample[row]) or row in self._offers.sample
            card = Card(
                image_id=image_id,
                label=labels.label(row),
                answer=self._answering.label(row),
                suggested=None if is_sample and labels.label(row) is None else suggested,
                is_sample=is_sample,
            )
            cards.append(card)
        if example is None:
            return cards
        similarities = np.minimum(self._catalogue.vectors[rows] @ example, 1).tolist()
        return [replace(c, similarity=s) for c, s in zip(cards, similarities, strict=True)]
