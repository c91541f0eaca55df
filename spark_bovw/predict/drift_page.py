"""The page that shows what moved in the latest batch, and the trend over earlier ones."""

import pyarrow as pa

from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import schema_of
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table
from spark_bovw.predict.batches import History
from spark_bovw.report import render
from spark_bovw.report.galleries import Figure
from spark_bovw.report.steps import Step, command
from spark_bovw.report.thumbnails import thumbnails
from spark_bovw.storage.location import Location

_SHOWN_IMAGES = 18
_SHOWN_BATCHES = 60
_CHANGED = schema_of(ITEM, "label", novelty=float)


def most_changed(batch: Table, entries: Table) -> pa.Table:
    """The most novel of a batch's rows, with what it takes to read their images."""
    scored = batch.where("novelty IS NOT NULL").select("image_id", "hash", "label", "novelty")
    places = entries.select("image_id", "location", "member", "size", "offset")
    order = "novelty DESC", "image_id"
    found = scored.top(_SHOWN_IMAGES, *order).join(places, "image_id")
    return found.top(_SHOWN_IMAGES, *order).collect(_CHANGED)


def drift_page(
    history: History, changed: pa.Table | None, settings: Settings, source: str, out: Location
) -> bytes:
    figures = []
    if changed is not None:
        for uri, row in zip(thumbnails(changed, settings), changed.to_pylist(), strict=True):
            caption = f"{row['label']} · novelty {row['novelty']:.2f}"
            figures.append(Figure(uri, row["image_id"], caption))
    measure = Step(
        "To learn the true accuracy, label a random sample of this batch.",
        command("review", "--sample", predictions=out, out="sample.html"),
    )
    return render(
        "drift.html",
        batch=history.batches[-1],
        batches=history.batches[-_SHOWN_BATCHES:],
        figures=figures,
        source=source,
        steps=[measure],
    )
