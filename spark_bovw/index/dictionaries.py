"""dictionaries: learn from the stored sample those that the index lacks."""

from functools import partial

from spark_bovw.archive.entries import chunks
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine.base import Engine
from spark_bovw.index.describer import Describer
from spark_bovw.index.descriptors import read_descriptors
from spark_bovw.index.extract import IMAGES
from spark_bovw.index.folder import Index, Learned, hashes_array
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.learning.vocabulary.fitting import join, learn_dictionaries, with_idf
from spark_bovw.storage.location import Location


def fingerprints(settings: Settings) -> dict[str, list[object]]:
    """For each channel, all the settings that decide its dictionary."""
    shared = [settings.seed, settings.extract.plain("keep"), settings.dictionaries.plain()]
    return {name: [*shared, settings.dictionary_settings(name)] for name in settings.channels}


def reusable(index: Index | None, settings: Settings) -> dict[str, Learned]:
    """The index's dictionaries that these settings would have given, under their names here."""
    wanted, found = fingerprints(settings).items(), dict[str, Learned]()
    for each in index.versions() if index else ():
        known = fingerprints(each.settings).items()
        found = {n: each.vocabulary[old] for n, a in wanted for old, b in known if a == b} | found
        if len(found) == len(wanted):
            break
    return found


def run(
    engine: Engine, sample: Location, extracted: Json, describer: Describer, settings: Settings
) -> tuple[dict[str, Learned], int]:
    """Also gives the number of rounds."""
    recipe, images = settings.only(extracted["channels"]), (sample / IMAGES).read_table()
    partitions = engine.read_each_round(
        [sample / name for name in extracted["shards"]], _read_partition
    )
    sizes = extracted["descriptors"]
    codebooks, rounds = learn_dictionaries(
        recipe, partitions, sizes, settings.dictionaries, settings.seed
    )
    if recipe.needs_idf:
        whole = engine.read_each_round(chunks(images), partial(describer, [*recipe.channels]))
        codebooks = with_idf(codebooks, whole)
    seen = hashes_array(images["hash"].to_pylist())
    return {name: Learned(each, seen) for name, each in codebooks.dictionaries.items()}, rounds


def _read_partition(file: Location) -> ImageFeatures:
    return join(list(read_descriptors(file).values()))
