"""The last pass, which reads the outputs again and looks for whatever is left of the images.

It knows nothing of how each output is erased, so it also finds what that has overlooked. The files
of encodings and descriptors are left out, since erasing has just gone through each of them.
"""

import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.engine import Engine
from spark_bovw.errors import DamagedFileError
from spark_bovw.forget.data_sets import stem_of
from spark_bovw.forget.identity import Identified, Images
from spark_bovw.forget.mentions import Names
from spark_bovw.forget.outputs import Output, OutputSurvey, files_below, is_link
from spark_bovw.queries.select.names import file_stem
from spark_bovw.queries.select.receipts import receipts_in
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import SELECTION

_TEXT = (".json", ".jsonl", ".csv", ".html")
_OUR_NAME = re.compile(
    r"(inventory|indexed|test_predictions|receipt|all|(part-)?[-0-9a-f]+)\.parquet|\w+-\d{6}\.tar"
)
"""The names that we give to files that name images. A user may have put others beside them."""


@dataclass(frozen=True)
class Candidate:
    """A file that may hold something of the images."""

    file: Location
    name: str
    """The name that tells its kind. For the target of a link, this is the link's."""
    output: int | None
    """The number of its output, if it is part of one."""


@dataclass(frozen=True)
class _Traces:
    """What the images leave in one output."""

    images: Images
    ids: frozenset[str]
    """Their ids there. Another archive may use the same ones for other pictures."""

    @cached_property
    def unique(self) -> pa.Array:
        return pa.array(self.images.hashes | self.images.locations, pa.string())

    @cached_property
    def names(self) -> Names:
        return Names(self.images.hashes | self.images.locations | self.ids)

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(map(file_stem, self.ids))


def behind_links(survey: OutputSurvey, found: Identified) -> list[Candidate]:
    """List the targets of the files that are links. Call it before erasing replaces the links."""
    links = (each for each in _candidates(survey, found) if is_link(each.file))
    targets = (replace(each, file=each.file.resolved()) for each in links)
    return [each for each in targets if str(each.file) not in found.images.locations]


def remains(
    engine: Engine, survey: OutputSurvey, found: Identified, targets: Sequence[Candidate]
) -> list[str]:
    """Return a line for each file that still holds something of the images, or may."""
    traces: dict[int | None, _Traces] = {None: _Traces(found.images, frozenset())}
    for output in survey.outputs:
        traces[output.number] = _Traces(found.images, _ids_in(output, found))
    candidates = [*_candidates(survey, found), *targets]
    lines = engine.map(partial(_verdict, traces), candidates)
    return sorted(set(filter(None, lines)))


def _ids_in(output: Output, found: Identified) -> frozenset[str]:
    rows = (row for row in found.rows_in(output) if row.location in found.images.locations)
    ids = frozenset(row.image_id for row in rows)
    if ids or SELECTION not in output.names:
        return ids
    # An earlier call has erased the receipts' rows, and may have named a copy that is still there.
    return found.unknown_ids


def _candidates(survey: OutputSurvey, found: Identified) -> Iterator[Candidate]:
    yield from (Candidate(file, file.name, None) for file in survey.tables)
    for output in survey.outputs:
        for file in (*output.files(), *output.unrecognised):
            yield Candidate(file, file.name, output.number)
        if SELECTION in output.names:
            yield from _of_data_set(output, set(map(file_stem, _ids_in(output, found))))


def _of_data_set(output: Output, stems: set[str]) -> Iterator[Candidate]:
    for file in receipts_in(output.folder):
        yield Candidate(file, "receipt.parquet", output.number)
    for file in files_below(output.folder):
        if stem_of(file.name) in stems or file.name.endswith((".tar", ".jsonl")):
            yield Candidate(file, file.name, output.number)


def _verdict(traces: dict[int | None, _Traces], candidate: Candidate) -> str | None:
    try:
        is_held = _holds(traces[candidate.output], candidate)
    except FileNotFoundError:
        return None
    except (DamagedFileError, tarfile.TarError):
        if not _OUR_NAME.fullmatch(candidate.name):
            return None
        return f"{candidate.file} is damaged, and cannot be checked"
    return f"{candidate.file} still holds something of the images" if is_held else None


def _holds(traces: _Traces, candidate: Candidate) -> bool:
    file = candidate.file
    name = candidate.name
    if stem_of(name) in traces.stems:
        return file.stat() is not None
    if name.endswith(".parquet"):
        return _table_holds(traces, file)
    if name.endswith(".tar"):
        with file.open() as stream, tarfile.open(fileobj=stream) as shard:
            return any(stem_of(member.name) in traces.stems for member in shard)
    if name.endswith(".jsonl"):
        text = file.read().decode(errors="replace")
        return not traces.stems.isdisjoint(map(stem_of, text.split('"')))
    return name.endswith(_TEXT) and traces.names.are_values_in(file.read())


def _table_holds(traces: _Traces, file: Location) -> bool:
    kinds = (pa.string(), pa.large_string(), pa.list_(pa.string()))
    columns = [field.name for field in file.read_schema() if field.type in kinds]
    wanted = traces.unique
    if {"hash", "location"}.isdisjoint(columns):
        wanted = pa.concat_arrays([wanted, pa.array(traces.ids, pa.string())])
    for rows in file.read_batches(columns):
        for column in rows.columns:
            cells = pc.list_flatten(column) if pa.types.is_list(column.type) else column
            if pc.any(pc.is_in(cells, wanted)).as_py():
                return True
    return False
