"""A trained model. It labels a few images in this process, or an archive on any engine."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from spark_bovw.api import overviews
from spark_bovw.api.arguments import (
    Config,
    Overrides,
    Place,
    Saved,
    Texts,
    as_toml_values,
    image_name,
    location_of,
    optional_location,
    output_file,
    texts_of,
)
from spark_bovw.api.choices import checked_share
from spark_bovw.api.index import Index, archive_location
from spark_bovw.api.overviews import Overview
from spark_bovw.api.predictions import Evaluation, Predictions
from spark_bovw.api.starting import start_job
from spark_bovw.archive.options import USUAL_LIMITS, IngestOptions
from spark_bovw.archive.parts.refusal import SceneLimit
from spark_bovw.archive.sources import ImageSource, checked_bytes
from spark_bovw.common.alarms import warn_of_shortfalls
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.types import Floats
from spark_bovw.common.uris import without_secrets
from spark_bovw.config.loading import load_rule
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.index.describer import encoded_batches
from spark_bovw.learning.encoding import as_vectors
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location, read_versioned
from spark_bovw.storage.ownership import claim, write_named
from spark_bovw.train import models
from spark_bovw.train.lineage import Lineage, published_history
from spark_bovw.train.scoring import ranking
from spark_bovw.train.training_set import load_to_test

if TYPE_CHECKING:
    from spark_bovw.report.panels import Explanation


ROW = schema_of(
    schema_of("label", probability=float, decision=str, novelty=float, labels=list[str]), "reason"
)
NEEDS_HOLDOUT = "checking a model before it is published needs both --holdout and --model"


class Model(Saved):
    """A trained classifier. Get one from `Model.load`, or from a run.

    Images are paths or URIs, encoded bytes, Pillow images, or grey, RGB or RGBA arrays. One that
    cannot be read raises `UnreadableImageError`.
    """

    def __init__(
        self,
        folder: Location | None,
        predictor: Predictor | None = None,
        limits: IngestOptions = USUAL_LIMITS,
    ) -> None:
        """One that scikit-learn has fitted has a `predictor`, and no folder until it is saved."""
        self._folder = folder
        self._loaded = predictor
        self._limits = limits

    @classmethod
    def load(cls, path: Place) -> "Model":
        """Read a model's folder, a run's folder or a published location, by path or URI."""
        folder = location_of(path)
        return cls(folder, models.load_model(folder))

    @classmethod
    def open(cls, path: Place) -> "Model":
        """Like `load`, but the model is read when it is first used."""
        return cls(location_of(path))

    def save(self, path: Place) -> None:
        folder = location_of(path)
        models.save_model(self._predictor, folder)
        self._folder = folder

    @property
    def location(self) -> Location:
        """The folder that holds this very model."""
        if self._folder is None:
            raise InputError("this model has no folder yet; call its save method first")
        if self._loaded and _stored_id(self._folder) != self._loaded.model_id:
            raise InputError(
                f"{self._folder} now holds another model than this one. Load that one, or save "
                "this one in another folder"
            )
        return self._folder

    def __getstate__(self) -> object:
        """A pickle holds the model itself, and no credentials of its folder."""
        folder = Location.parse(str(self._folder)) if self._folder else None
        return vars(Model(folder, self._predictor, self._limits))

    def __repr__(self) -> str:
        return f"Model({str(self._folder)!r})" if self._folder else f"<Model {self.model_id}>"

    @property
    def _predictor(self) -> Predictor:
        if self._loaded is None:
            self._loaded = models.load_model(self.location)
        return self._loaded

    def _to_test(self) -> Predictor:
        """The model, with the record of its training images."""
        if self._loaded and (self._loaded.training_set or self._folder is None):
            return self._loaded
        return load_to_test(self.location)

    @property
    def model_id(self) -> str:
        return self._predictor.model_id

    @property
    def classes(self) -> list[str]:
        return list(self._predictor.classes)

    @property
    def is_tagger(self) -> bool:
        """Whether it gives an image any number of labels."""
        return self._predictor.is_tagger

    @property
    def needs_network(self) -> bool:
        """Whether it describes images with a pretrained network."""
        return bool(self._predictor.codebooks.recipe.networks)

    @property
    def weights(self) -> dict[str, float]:
        """Each channel's learned weight."""
        return dict(self._predictor.classifier.weights)

    def predict(self, images: Iterable[ImageSource]) -> list[str]:
        """Each image's label."""
        return [self._predictor.classes[best] for best in self.margins(images).argmax(axis=1)]

    def margins(self, images: Iterable[ImageSource]) -> Floats:
        """(images, classes): the SVM's margins, in the order of `classes`. Higher is surer."""
        return np.vstack(
            [self._predictor.classifier.margins(each) for each in self._encoded(images)]
        )

    def _encoded(self, images: Iterable[ImageSource]) -> Iterator[Encodings]:
        scenes = SceneLimit(self._predictor.usual_side)
        return encoded_batches(self._predictor.codebooks, images, self._limits, scenes)

    def tags(self, images: Iterable[ImageSource]) -> list[list[str]]:
        """Each image's labels, most confident first. A model that is not a tagger gives one."""
        return self._predictor.tags(self.margins(images))

    def decide(self, images: Iterable[ImageSource]) -> list[tuple[str, str | None, float | None]]:
        """Each image's `(label, decision, novelty)`. A model of format 1 gives only the label."""
        found: list[tuple[str, str | None, float | None]] = []
        for batch in self._encoded(images):
            rows = ranking(self._predictor, batch, 1).select(["label", "decision", "novelty"])
            found += zip(*rows.to_pydict().values(), strict=True)
        return found

    def encode(self, images: Iterable[ImageSource]) -> Floats:
        """(images, values): all channels side by side at unit length, histograms square-rooted."""
        codebooks = self._predictor.codebooks
        codebooks.recipe.refuse_flaws("encode")
        batches = encoded_batches(codebooks, images, self._limits)
        return np.vstack([as_vectors(codebooks.recipe, batch) for batch in batches])

    def probabilities(self, images: Iterable[ImageSource]) -> Floats:
        """(images, classes): calibrated probabilities, in the order of `classes`."""
        return self._predictor.probabilities(self.margins(images))

    def rows(self, images: Iterable[bytes | None]) -> pa.Table:
        """A row for each file's bytes. An image that cannot be read has only a `reason`."""
        return pa.concat_tables([ROW.empty_table(), *map(self._row, images)])

    def _row(self, image: bytes | None) -> pa.Table:
        try:
            (encodings,) = self._encoded([checked_bytes(image)])
        except UnreadableImageError as error:
            return padded(pa.table({"reason": [error.reason]}), ROW).select(ROW.names)
        return padded(ranking(self._predictor, encodings, 1), ROW).select(ROW.names)

    def register(self, spark: Any, name: str) -> None:
        """Give a Spark session a SQL function from an image's bytes to a struct of its `rows`."""
        from spark_bovw.engine.spark.frames import register_function

        portable = Model(None, replace(self._predictor, training_set=None), self._limits)
        register_function(spark, name, portable._row, ROW)

    def score(
        self,
        images: Place | None = None,
        out: Place | None = None,
        *,
        index: Place | None = None,
        only: Texts = (),
        drop_missing: bool = False,
        config: Config = None,
        settings: Overrides = None,
        master: str | None = None,
    ) -> Predictions:
        """`spark-bovw predict`: label an archive or an index. Later calls label what is new."""
        from spark_bovw.predict.job import predict_images, predict_index
        from spark_bovw.predict.table import PredictionTable

        if isinstance(images, Index) and index is None:
            index = images
            images = None
        source = images if index is None else index
        if source is None or (images is not None and index is not None):
            raise InputError("predict takes either --images or --index")
        if out is None:
            raise InputError("score needs out, the folder for the predictions")
        folder = location_of(out)
        checked, engine = start_job(settings, master, config)
        job = predict_images if index is None else predict_index
        summary = job(
            self._predictor,
            location_of(source),
            folder,
            checked,
            engine,
            texts_of(only),
            drop_missing=drop_missing,
        )
        table = PredictionTable(folder)
        return Predictions(
            folder,
            table.summary_as_stored(summary),
            overviews.of_predictions(summary, table),
            self._predictor.codebooks.recipe.image,
        )

    def evaluate(
        self,
        images: Place,
        out: Place | None = None,
        *,
        config: Config = None,
        settings: Overrides = None,
        master: str | None = None,
    ) -> Evaluation:
        """`spark-bovw evaluate --model`: measure accuracy on labelled images."""
        from spark_bovw.predict.evaluate import evaluate_model

        archive = archive_location(images)
        folder = optional_location(out)
        checked, engine = start_job(settings, master, config)
        predictor = self._to_test()
        metrics = evaluate_model(predictor, archive, folder, checked, engine)
        return Evaluation(folder, metrics, predictor.codebooks.recipe.image)

    def explain(
        self,
        image: Place,
        out: Place | None = None,
        *,
        label: str | None = None,
        hog: bool = False,
        overwrite: bool = False,
    ) -> "Explanation":
        """Draw the evidence for and against a label. `image` is a file, or a table's `location`."""
        from spark_bovw.archive.locating import find_image, read_image
        from spark_bovw.report.explain import explain

        name = image_name(image)
        source, _ = find_image(name)
        file = None if out is None else output_file(out, (".png",), source)
        try:
            explanation = explain(self._predictor, read_image(name), label, hog=hog)
        except UnreadableImageError as error:
            raise InputError(f"{without_secrets(name)}: {error}") from error
        if file:
            write_named(file, explanation.png, overwrite=overwrite)
        return explanation

    def with_rule(self, out: Place, settings: Overrides = None) -> "Model":
        """`spark-bovw decide`: save a copy whose rule is that of the `decision` settings."""
        folder = location_of(out)
        stored = self._to_test()
        options = load_rule(
            as_toml_values(settings), finds_flaws=stored.codebooks.recipe.finds_flaws
        )
        predictor = stored.under(options)
        models.claim_alone(folder)
        models.save_model(predictor, folder)
        assert predictor.rule
        warn_of_shortfalls(predictor.rule.shortfalls)
        return Model(folder, predictor, self._limits)

    @property
    def overview(self) -> Overview:
        """Its `decision` settings, its id and its folder."""
        rule = self._predictor.rule
        stated = rule.options.plain() if rule else {}
        if self._predictor.codebooks.recipe.finds_flaws:
            del stated["max_novelty"]  # It does not apply.
        lines = [(name, str(value)) for name, value in stated.items() if value is not None]
        lines.append(("model", self.model_id))
        if self._folder:
            lines.append(("at", str(self._folder)))
        return lines

    def publish(
        self,
        to: Place,
        *,
        holdout: Place | None = None,
        floor: float = 0,
        max_drop: float = 0,
        class_floor: float | Mapping[str | None, float] | None = None,
        weaker_rule: bool = False,
        config: Config = None,
        settings: Overrides = None,
        master: str | None = None,
    ) -> str:
        """Make this the current model at `to`, if it passes the checks. Returns its `model_id`.

        `class_floor` is the least recall of any class, or a mapping from classes to theirs. In
        that, the key None stands for the other classes.
        """
        from spark_bovw.predict.publish import Gate, require_good_enough, require_rule_kept

        gate = Gate(
            checked_share("floor", floor),
            checked_share("max_drop", max_drop),
            _class_floors(class_floor),
        )
        if holdout is None and (gate.floor or gate.max_drop or gate.class_floors):
            raise InputError(NEEDS_HOLDOUT)
        target = location_of(to)
        images = None if holdout is None else archive_location(holdout)
        checked, engine = start_job(settings, master, config)
        folder = models.find_model(self.location)
        claim(target, "published", images)
        candidate = self._to_test()
        current = None
        if (images or not weaker_rule) and published_history(target):
            current = models.load_model(target)
        if current and not weaker_rule:
            require_rule_kept(candidate, current)
        passed = None
        if images:
            passed = require_good_enough(candidate, current, images, gate, checked, engine)
        return models.publish(folder, target, self.lineage, passed)

    @property
    def lineage(self) -> Lineage:
        """The run that trained it, with that run's settings and figures, as far as is known."""
        from spark_bovw.api.lineage import lineage_of

        return lineage_of(self._folder, self.model_id) if self._folder else Lineage()

    @staticmethod
    def rollback(
        to: Place, *, config: Config = None, settings: Overrides = None, master: str | None = None
    ) -> str:
        """Make the previous model at `to` the current one again. Returns its `model_id`."""
        start_job(settings, master, config)
        return models.roll_back(location_of(to))

    def _repr_html_(self) -> str:
        from spark_bovw.api.previews import preview_html

        return preview_html("Model", [("classes", ", ".join(self.classes)), *self.overview])


def _stored_id(location: Location) -> str:
    return str(read_versioned(models.find_model(location) / "model.json")["model_id"])


def _class_floors(given: float | Mapping[str | None, float] | None) -> dict[str | None, float]:
    if given is None:
        return {}
    floors = given if isinstance(given, Mapping) else {None: given}
    return {name: checked_share("class_floor", share) for name, share in floors.items()}
