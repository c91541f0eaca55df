"""An index, and the questions that it answers."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.api import choices, overviews
from spark_bovw.api.arguments import (
    Config,
    Overrides,
    Place,
    Places,
    Saved,
    Texts,
    as_toml_values,
    image_name,
    label_tables,
    location_of,
    locations_of,
    optional_location,
    places_of,
    texts_of,
)
from spark_bovw.api.overviews import Overview
from spark_bovw.api.results import PartReader, ResultTable, Summary, Tabular, stored_parts
from spark_bovw.api.starting import config_name, start_job
from spark_bovw.archive.entries import OK
from spark_bovw.archive.sources import ImageSource
from spark_bovw.config.loading import load_settings
from spark_bovw.engine.choice import choose_engine
from spark_bovw.errors import InputError
from spark_bovw.index.folder import IMAGES, SUMMARY, IndexFolder
from spark_bovw.index.weights import with_stored_weights
from spark_bovw.storage.location import SUCCESS, Location, read_versioned

if TYPE_CHECKING:
    from spark_bovw.api.labelling.session import Session
    from spark_bovw.api.matches import Matches
    from spark_bovw.api.previews import Gallery
    from spark_bovw.api.search import SearchableIndex
    from spark_bovw.tables.table import AnyTable


class Index(Saved, Tabular):
    """An archive whose features have been computed. As a table, it lists the archive's images.

    `similar`, `search` and `is_seen` answer from one snapshot in memory, which is read by `load` or
    at the first of their calls. The other methods ask the folder as it is when they are called.
    """

    def __init__(
        self, location: Location, summary: Summary | None = None, overview: Overview = ()
    ) -> None:
        super().__init__(location)
        self.overview = overview or [("at", str(location))]
        self._summary = summary
        self._searchable: SearchableIndex | None = None

    @classmethod
    def build(
        cls,
        images: Place,
        out: Place,
        config: Config = None,
        settings: Overrides = None,
        *,
        only: Texts = (),
        drop_missing: bool = False,
        master: str | None = None,
    ) -> "Index":
        """`spark-bovw index`: describe an archive. Call it again to add what is new."""
        from spark_bovw.index.job import build_index

        archive = archive_location(images)
        folder = location_of(out)
        engine = choose_engine(master)
        earlier = IndexFolder(folder).read()
        inherited = earlier.settings if earlier else None
        checked = load_settings(config_name(config, engine), as_toml_values(settings), inherited)
        checked = with_stored_weights(checked, [earlier])
        engine.stated_tasks = checked.spark.partitions
        summary = build_index(
            archive, folder, checked, engine, texts_of(only), drop_missing=drop_missing
        )
        return cls(folder, summary.to_json(), overviews.of_index(summary, folder))

    @classmethod
    def open(cls, path: Place) -> "Index":
        """Refer to an index, or to a run's folder, of any size. Nothing is read yet."""
        return cls(location_of(path))

    @classmethod
    def load(cls, path: Place) -> "Index":
        """Like `open`, but read the vectors into memory now."""
        index = cls.open(path)
        index._in_memory()
        return index

    @property
    def summary(self) -> Summary:
        """The values of `summary.json`."""
        if self._summary is None:
            if not (self.location / SUMMARY).stat():
                raise InputError(f"{self.path} has no {SUMMARY}; spark-bovw index writes one")
            self._summary = read_versioned(self.location / SUMMARY)
        return self._summary

    def similar(
        self, images: Iterable[ImageSource], top: int = 10
    ) -> list[list[tuple[str, float]]]:
        """For each image, `(image_id, similarity)` of the most similar ones, the best first."""
        top = choices.TOP.checked("top", top)
        return self._in_memory().similar(images, top)

    def search(self, phrases: Iterable[str], top: int = 10) -> list[list[tuple[str, float]]]:
        """For each phrase, `(image_id, similarity)` of the images that suit it best."""
        if isinstance(phrases, str):
            raise InputError("expected a list of phrases; put a single phrase in a list")
        top = choices.TOP.checked("top", top)
        listed = list(phrases)
        return self._in_memory().search(listed, top) if listed else []

    def is_seen(self, image_id: str) -> bool:
        """Whether the teacher network saw this image. If not, `search` ranks it by an estimate."""
        return self._in_memory().is_seen(image_id)

    def find(
        self,
        image: Places = (),
        text: Texts = (),
        *,
        top: int = 10,
        out: Place | None = None,
        overwrite: bool = False,
    ) -> "Matches":
        """`spark-bovw similar`: one list for all examples and phrases, with little memory."""
        from spark_bovw.api.matches import find_matches

        names = [image_name(each) for each in places_of(image)]
        phrases = texts_of(text)
        if not (names or phrases):
            raise InputError("similar needs an example as --image, or a phrase as --text")
        top = choices.TOP.checked("top", top)
        return find_matches(self.location, names, phrases, top, out, overwrite=overwrite)

    def duplicates(
        self,
        out: Place,
        *,
        against: Place | None = None,
        labels: Places = (),
        settings: Overrides = None,
        master: str | None = None,
    ) -> ResultTable:
        """Group the versions of each picture, and mark redundant copies. Nothing is deleted."""
        from spark_bovw.queries.duplicates.job import find_duplicates
        from spark_bovw.queries.duplicates.table import DuplicatesTable

        folder = location_of(out)
        reference = optional_location(against)
        checked, engine = start_job(settings, master)
        summary = find_duplicates(
            self.location, reference, folder, checked, engine, labels=label_tables(labels)
        )
        return self._answer(DuplicatesTable(folder), summary, overviews.of_duplicates(summary))

    def audit(
        self, out: Place, *, settings: Overrides = None, master: str | None = None
    ) -> ResultTable:
        """Flag blurry, dark, noisy, tiny and other junk images. Nothing is deleted."""
        from spark_bovw.queries.audit.job import audit_index
        from spark_bovw.queries.audit.table import AuditTable

        folder = location_of(out)
        checked, engine = start_job(settings, master)
        summary = audit_index(self.location, folder, checked, engine)
        return self._answer(AuditTable(folder), summary, overviews.of_audit(summary))

    def topics(
        self,
        out: Place,
        count: int,
        *,
        method: str = "kmeans",
        words: Place | None = None,
        settings: Overrides = None,
        master: str | None = None,
    ) -> ResultTable:
        """Sort the images into `count` topics. `words` is a file of names for them, one a line."""
        from spark_bovw.queries.topics.job import find_topics
        from spark_bovw.queries.topics.table import TopicsTable

        count = choices.TOPICS.checked("count", count)
        method = choices.one_of(choices.TopicMethod, "method", method)
        folder = location_of(out)
        names = optional_location(words)
        checked, engine = start_job(settings, master)
        summary = find_topics(self.location, method, count, names, folder, checked.seed, engine)
        return self._answer(TopicsTable(folder), summary, overviews.of_topics(summary))

    def select(
        self,
        out: Place,
        *,
        labels: Places = (),
        with_: Places = (),
        where: str | None = None,
        count: int | None = None,
        as_: str | None = None,
        originals: bool = False,
        overwrite: bool = False,
        settings: Overrides = None,
        master: str | None = None,
    ) -> ResultTable:
        """Choose images by a condition, and write them as a list, class folders or tar shards."""
        from spark_bovw.queries.select.job import Selection, select_images
        from spark_bovw.queries.select.labelled import OF_LABELS
        from spark_bovw.queries.select.reading import selected_parts
        from spark_bovw.queries.select.rows import ImageFilter

        target = location_of(out)
        form = None if as_ is None else choices.one_of(choices.DataSetForm, "as_", as_)
        if target.name.lower().endswith(".csv") == bool(form):
            raise InputError(
                "--out is a .csv file for a manifest, or a folder with --as folders or "
                "--as webdataset"
            )
        if count is not None:
            count = choices.ANY_COUNT.checked("count", count)
        checked, engine = start_job(settings, master)
        selection = Selection(
            image_filter=ImageFilter.of(locations_of(with_), where, OF_LABELS),
            count=count,
            out=target,
            form=form,
            overwrite=overwrite,
            labels=label_tables(labels),
            originals=originals,
        )
        summary = select_images(self.location, selection, checked, engine)
        return ResultTable(
            target,
            title="Selection",
            summary=summary.to_json(),
            overview=overviews.of_selection(summary, target),
            parts=partial(selected_parts, target),
            gallery=partial(self._gallery, "select"),
        )

    def review(
        self,
        out: Place,
        *,
        model: Place | None = None,
        count: int = 100,
        classes: Texts = None,
        labels: Places = (),
        with_: Places = (),
        where: str | None = None,
        overwrite: bool = False,
        settings: Overrides = None,
    ) -> ResultTable:
        """Pick the images most worth labelling, as a .html page to label on or a .csv table."""
        from spark_bovw.api.reviews import class_names, start_review, write_review
        from spark_bovw.queries.select.rows import ImageFilter, is_list

        joined = locations_of(with_)
        if not (where or all(map(is_list, joined))):
            raise InputError("--with needs --where, a condition on the columns that it adds")
        names = [] if classes is None else class_names(classes, has_model=model is not None)
        review = start_review(out, count, labels, settings)
        image_filter = ImageFilter.of(joined, where) if where or joined else None
        picks = review.of_index(self.location, optional_location(model), names, image_filter)
        return write_review(review, picks, overwrite=overwrite)

    def labelling(
        self,
        labels: Place,
        *,
        out: Place | None = None,
        with_: Places = (),
        model: Place | None = None,
    ) -> "Session":
        """All that the page of `spark-bovw serve` does, as calls. Use it in a `with` block."""
        from spark_bovw.api.labelling.session import Session

        return Session(self, labels, out=out, with_=with_, model=model)

    def _in_memory(self) -> "SearchableIndex":
        from spark_bovw.api.search import SearchableIndex
        from spark_bovw.train.opening import query_latest

        if self._searchable is None:
            self._searchable = query_latest(self.location, SearchableIndex.read)
        return self._searchable

    def _answer(self, table: "AnyTable", summary: object, overview: Overview) -> ResultTable:
        return ResultTable(
            table.out,
            title=table.name.capitalize(),
            summary=table.summary_as_stored(summary),
            overview=[*overview, *overviews.of_files(table)],
            parts=partial(stored_parts, table.folder),
            gallery=partial(self._gallery, table.name),
        )

    def _parts(self) -> Sequence[PartReader]:
        return stored_parts(self.location / IMAGES)

    def _gallery(self, query: str, batches: Iterable[pa.Table]) -> "Gallery":
        from spark_bovw.api.previews import gallery_of_query
        from spark_bovw.train.opening import open_index

        return gallery_of_query(query, batches, open_index(self.location).settings)

    def _repr_html_(self) -> str:
        from spark_bovw.api.previews import preview_html

        gallery = None
        if (self.location / IMAGES / SUCCESS).stat():  # A run has no such table.
            readable = (rows.filter(pc.field("status") == OK) for rows in self._batches())
            gallery = self._gallery("index", readable)
        return preview_html("Index", self.overview, gallery)


def archive_location(images: Place) -> Location:
    if isinstance(images, Index):
        raise InputError(f"expected an archive of images, and {images.path} is an index")
    return location_of(images)
