"""Cutting sources into parts: the entries that stand for a file's tiles, frames or pages."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from spark_bovw.archive.entries import MORE_FRAMES, OK, Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import Place, TimeRange
from spark_bovw.archive.parts.sources import Source, VideoSource
from spark_bovw.archive.reader import ACCESS_FAILURES, Reader
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.vision.tiles import grid_starts

TOO_MANY_PARTS = "too_many_parts"
_USUAL_PART_BYTES = 1 << 16


@dataclass(frozen=True)
class Cut:
    places: Sequence[Place] = ()
    """In the order in which they are quickest to read. Empty if the file stays whole."""
    damage: UnreadableImageError | None = None
    has_other_pages: bool = False


def may_have_parts(entry: Entry, options: IngestOptions) -> bool:
    return entry.status == OK and (entry.part is not None or options.cuts(entry.whole.image_id))


def with_parts(reader: Reader, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Replace each source with its parts, which inherit its label, its split and its group.

    A table's row for one part outranks its row for a range of time, and that one for the file.
    """
    rows_by_source: dict[str, list[Entry]] = defaultdict(list)
    for entry in list(entries):  # A container is listed to its end before any member is read.
        if may_have_parts(entry, reader.options):
            rows_by_source[entry.whole.image_id].append(entry)
        else:
            yield entry
    for rows in rows_by_source.values():
        yield from _parts_of(rows, _cut_of(reader, rows[0].whole), reader.options)


def _cut_of(reader: Reader, whole: Entry) -> Cut:
    if not reader.options.cuts(whole.image_id):
        return Cut()
    is_video = False
    try:
        with reader.source(whole) as source:
            is_video = isinstance(source, VideoSource)
            return cut_source(source)
    except UnreadableImageError as error:
        is_own_fault = is_video and error.reason not in ("missing", *ACCESS_FAILURES)
        if is_own_fault or error.reason == TOO_MANY_PARTS:
            return Cut(damage=error)
        return Cut()  # It is checked as a whole image, which finds the same fault.


def cut_source(source: Source) -> Cut:
    options = source.options
    damage = None
    views = [Place()]
    pages = 1
    if isinstance(source, VideoSource):
        assert options.frame_every
        last, damage = source.video.extent()
        count = math.floor(round(last / options.frame_every, 6)) + 1
        _check_count(count, "frames", "ingest.frame_every", options)
        views = [Place(seconds=round(n * options.frame_every, 3)) for n in range(count)]
    elif options.pages == "all":
        count = source.page_count(options.max_parts + 1)
        _check_count(count, "pages", None, options)
        views = [Place(page=page) for page in range(1, count + 1)] if count > 1 else views
    else:
        pages = source.page_count(2)
    places: list[Place] = []
    for view in views:
        places += _tiles(source, view, len(views))
    return Cut(places if places != [Place()] else (), damage, has_other_pages=pages > 1)


def _tiles(source: Source, view: Place, views: int) -> list[Place]:
    """The view's tiles; or the view itself, if it is no larger than one."""
    options = source.options
    if options.tile is None:
        return [view]
    downsample = options.tile_downsample
    side = options.tile * downsample
    if source.fits(view, options.tile):
        return [view]
    width, height = source.size_at(view)
    step = side - options.tile_overlap * downsample
    lefts = grid_starts(width, side, step)
    tops = grid_starts(height, side, step)
    remedy = "ingest.tile or ingest.tile_downsample"
    _check_count(len(lefts) * len(tops) * views, "tiles", remedy, options)
    column = source.column_width(view, side)
    corners = sorted(product(tops, lefts), key=lambda corner: corner[1] // column)
    return [
        view._replace(
            box=(x, y, min(x + side, width), min(y + side, height)), downsample=downsample
        )
        for y, x in corners
    ]


def _check_count(count: int, parts: str, setting: str | None, options: IngestOptions) -> None:
    if count > options.max_parts:
        remedy = f"{setting}, or ingest.max_parts" if setting else "ingest.max_parts"
        detail = f"it has {count:,} {parts}, and the limit is {options.max_parts:,}; raise {remedy}"
        raise UnreadableImageError(TOO_MANY_PARTS, detail)


def _parts_of(rows: Sequence[Entry], cut: Cut, options: IngestOptions) -> Iterator[Entry]:
    """`rows` are about one source: the whole of it, ranges of its time, or single parts."""
    numbers = {str(place): number for number, place in enumerate(cut.places)}
    chosen: dict[str, Entry] = {}
    for row in rows:
        if row.part is not None:
            continue
        chosen = dict.fromkeys(numbers, row)
        if not (cut.places or cut.damage):
            yield row
    chosen |= _in_ranges(rows, cut, options)
    chosen |= {
        str(Place.parse(row.part)): row
        for row in rows
        if row.part and not TimeRange.parse(row.part)
    }
    size = rows[0].size // len(numbers) if numbers else min(rows[0].size, _USUAL_PART_BYTES)
    for name, row in chosen.items():
        part = row._replace(part=name)
        if cut.has_other_pages and numbers.get(name) == 0:
            part = part._replace(detail=part.detail or MORE_FRAMES)
        if row.member is None:  # A member's own size and offset are needed to reach it.
            part = part._replace(size=max(1, size), offset=numbers.get(name, len(numbers)))
        yield part
    if cut.damage:
        yield rows[0]._replace(part="").rejected(cut.damage)


def _in_ranges(rows: Sequence[Entry], cut: Cut, options: IngestOptions) -> dict[str, Entry]:
    """Give each frame the row whose range holds it. A range with no frame gets one of its own."""
    chosen: dict[str, Entry] = {}
    times = [place.seconds or 0 for place in cut.places]
    for row in rows:
        span = TimeRange.parse(row.part or "")
        if span is None:
            continue
        if options.frame_every is None:
            raise InputError(
                f"{row.whole.image_id} has labels for ranges of time; set ingest.frame_every to "
                "the seconds between the frames to take, such as 1"
            )
        if not times:  # The video cannot be read, and its row will say why.
            chosen[str(Place(seconds=span.start))] = row
            continue
        if span.start > times[-1] + options.frame_every and not cut.damage:
            raise InputError(
                f"{row.image_id} starts after the video ends, at about {times[-1]:g} seconds; "
                "write times in seconds, or as H:MM:SS"
            )
        places = cut.places[bisect_left(times, span.start) : bisect_left(times, span.end)]
        for place in places or _at_time(span.start, cut.places):
            earlier = chosen.setdefault(str(place), row)
            if earlier.label != row.label:
                raise InputError(
                    f"{earlier.image_id} and {row.image_id} overlap, and have different labels"
                )
    return chosen


def _at_time(seconds: float, places: Sequence[Place]) -> list[Place]:
    """A frame, or its tiles, at a time that lies between those of the `places`."""
    return [place._replace(seconds=seconds) for place in places if place.seconds == 0]
