"""ingest: a run's first stage, which is `labels`, `inventory` and `splits` together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pyarrow as pa

from spark_bovw.archive.census import check_rejections
from spark_bovw.archive.inspection import Reading
from spark_bovw.cluster import tables
from spark_bovw.cluster.census import duplicates
from spark_bovw.cluster.ledgers import LedgerTable
from spark_bovw.cluster.listing import Listing
from spark_bovw.cluster.sampling import within_limit
from spark_bovw.common.alarms import warn_of_flat_images
from spark_bovw.common.console import counted, log
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.stages import inventory, labels, splits
from spark_bovw.store.answers import DUPLICATES
from spark_bovw.store.index import INDEXED, IndexFolder
from spark_bovw.store.inventory import SCHEMA
from spark_bovw.store.runs import Earlier

_SIDES = pa.schema(map(SCHEMA.field, ("location", "hash", "split")))
_COPIES = pa.schema(map(DUPLICATES.field, ("hash", "group")))


def run(
    listing: Listing,
    label_tables: Sequence[Listing],
    understood: Reading | None,
    settings: Settings,
    index: IndexFolder,
    lender: IndexFolder | None,
    earlier: Earlier | None,
    copies: Location | None,
    table: Location,
) -> Json:
    """`understood` is what has been said of the whole archive already."""
    cluster, archive, options = listing.cluster, listing.archive, settings.ingest
    own = LedgerTable(cluster, index.ledger(), INDEXED)
    lent = LedgerTable(cluster, lender.ledger(), INDEXED) if lender else None
    known = understood.layout if understood else None
    entries, layout = labels.of_archive(listing, known, label_tables)
    changes, overlaid = Json(), None
    if label_tables:
        entries, changes = labels.overlaid(entries, label_tables)
        overlaid = entries.where("is_overlaid")
    if understood is None:
        announce(understood := labels.reading_of(listing, layout, entries))
    entries = within_limit(entries, options.limit, settings.seed)
    found = inventory.survey(cluster, entries, archive.base, settings, index, own, lent)
    counts = found.counts["images"]
    if earlier:
        cluster.expect(earlier.run.manifests["ingest"]["images"]["listed"])
    history = splits.History(
        tables.read(cluster, earlier.inventory, _SIDES) if earlier else None,
        earlier is not None and _draws_alike(earlier.run.settings, settings),
        overlaid,
        tables.read(cluster, copies, _COPIES) if copies else None,
    )
    try:
        check_rejections(found.counts, options.max_rejected_fraction, table)
        if not counts["accepted"]:
            raise InputError(f"{archive.location} holds no images that can be read")
        rows, sides = splits.with_sides(cluster, found.rows, settings.split, settings.seed, history)
    except InputError:  # A refusal is when the list is needed most.
        tables.write(cluster, tables.conform(found.rows, SCHEMA), counts["listed"], table, SCHEMA)
        raise
    rows = cluster.settle(rows.select(SCHEMA.names))
    facts = found.counts | changes | sides | {"duplicates": duplicates(rows)}
    facts["unlabelled"] = counts["accepted"] - facts.pop("labelled")
    written = tables.write(cluster, rows, counts["listed"], table, SCHEMA)
    ledger, _ = inventory.commit(cluster, found, index, own, archive.location)
    return facts | {
        "ledger": ledger.id,
        "levels": settings.image.levels.text,
        "reading": [*understood.rows()],
        "result": [written, ledger.id],
    }


def announce(reading: Reading) -> None:
    """Say what was understood, and refuse what cannot be trained on."""
    say(reading.rows())
    reading.check()
    if reading.is_whole and reading.counts and not reading.has_labels:
        raise InputError(reading.without_labels())


def say(rows: Iterable[Sequence[str]]) -> None:
    for name, text in rows:
        log.info("%s: %s", name, text)


def review(facts: Json, table: Location) -> None:
    """Say what the archive held, whether or not the stage was just run."""
    log.info("images: %s", counted(facts["images"]))
    if changes := facts.get("label_changes"):
        log.info("labels: %s", counted(changes).replace("_", " "))
        if example := facts["missing_example"]:
            log.warning("--labels names images that are missing, such as %s", example)
        if overruled := facts.get("overruled_predictions"):
            log.warning(
                "predictions in --labels that nobody changed, and that differ from a known label: "
                "%s. The known labels stay. To confirm one, empty its exported_label cell",
                f"{overruled:,}",
            )
    if facts["reasons"]:
        log.warning("rejected: %s; %s lists them", counted(facts["reasons"]), table)
    warn_of_flat_images(facts)
    if facts["unlabelled"]:
        log.warning("unlabelled images, left out of training: %s", f"{facts['unlabelled']:,}")
    for kind, where in (("two_labels", "under two labels"), ("across_split", "in train and test")):
        if (found := facts["duplicates"][kind])["sets"]:
            example = " = ".join(found["examples"][0])
            log.warning("duplicates %s: %d, such as %s", where, found["sets"], example)
    for alike in _look_alikes(facts["classes"])[:5]:
        log.warning("these labels are separate classes: %s", ", ".join(map(repr, alike)))
    if untrained := facts["untrained"]:
        log.warning("test classes with no training image count as errors: %s", untrained[:10])


def _draws_alike(earlier: Settings, now: Settings) -> bool:
    first, second = (
        (each.seed, each.split.plain("repeats", "train_on_new")) for each in (earlier, now)
    )
    return first == second


def _look_alikes(classes: Iterable[str]) -> list[list[str]]:
    """Sets of labels that differ as a typist or a spreadsheet would make them differ."""
    spellings = defaultdict(list)
    for label in classes:
        spellings[label.strip().casefold().lstrip("0")].append(label)
    return [alike for alike in spellings.values() if len(alike) > 1]
