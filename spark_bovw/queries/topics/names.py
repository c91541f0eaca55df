"""Names for topics, from a list of words, on an index that has a teacher."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import islice

import numpy as np
import pyarrow as pa

from spark_bovw.archive.label_tables.delimited import text_lines
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Floats
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.segments import Sample, vectors_at
from spark_bovw.index.words import Words
from spark_bovw.learning.phrases import is_negated, require_readable, unquoted
from spark_bovw.learning.words import as_phrase, as_words
from spark_bovw.storage.location import Location

MOST_WORDS = 5000
_IN_A_NAME = 3  # words at most
_CLOSE = 0.015  # how far their cosines may be below the best


def vocabulary(file: Location | None) -> list[str]:
    """Read the user's file, which has a word or phrase on each line, or else the built-in list."""
    if file is None:
        return (files("spark_bovw.queries.topics") / "words.txt").read_text("utf-8").splitlines()
    found = file.stat()
    if found is None or found.is_folder:
        raise InputError(f"--words {file} is not a file")
    try:
        lines = (line.strip() for line in text_lines(file.open()))
        words = list(dict.fromkeys(filter(None, islice(lines, 2 * MOST_WORDS + 1))))
    except InputError as error:
        raise InputError(f"{file}, {error}") from error
    if not 0 < len(words) <= MOST_WORDS:
        raise InputError(f"{file} must have from 1 to {MOST_WORDS:,} words, one on each line")
    for word in words:
        _require_plain(word, file)
    return words


def _require_plain(word: str, file: Location) -> None:
    try:
        require_readable(word)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    if is_negated(as_words(word)):
        raise InputError(
            f"{file}: {word[:80]!r} has a negation, which SigLIP would read as its opposite. Say "
            "what is there instead, or put it in double quotes if it negates nothing"
        )


def topic_names(
    engine: Engine,
    words: Words,
    vocabulary: Sequence[str],
    typical: pa.Table,
    count: int,
    memory: Location,
) -> list[str | None]:
    """Name each `topic` with the words that best match its most typical images."""
    phrases = _phrase_vectors(words, vocabulary, memory / "words.npz")
    sample = Sample(typical, vectors_at(words.index.vector_store, typical))
    vectors, _ = words.fitted(engine.map).vectors(sample)
    topics = typical["topic"].to_numpy()

    def name(cosines: Floats) -> str:
        best = np.argsort(-cosines, kind="stable")[:_IN_A_NAME]
        close = [n for n in best if cosines[n] >= cosines.max() - _CLOSE]
        return ", ".join(unquoted(vocabulary[n]) for n in close)

    members = (vectors[topics == topic] for topic in range(count))
    return [name(phrases @ own.mean(axis=0)) if len(own) else None for own in members]


def _phrase_vectors(words: Words, vocabulary: Sequence[str], file: Location) -> Floats:
    key = digest(words.state.teacher, vocabulary)
    with suppress(FileNotFoundError, KeyError):
        return file.read_arrays()[key]
    vectors = words.teacher.reader()([*map(as_phrase, vocabulary)])
    file.write_arrays({key: vectors})
    return vectors
