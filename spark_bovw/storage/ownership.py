"""We remove or replace only what we wrote, and no output hides or alters an input.

Each kind of output has a few names in its folder. Before a job writes, whatever stands at those
names must be ours by its content. No marker file is needed, so every release's outputs are known,
and a file that the user has since put in the place of ours is safe too. Inside a folder of ours,
jobs remove only names of their own pattern.

A file for people to edit is ours while it has the hash in a hidden file beside it. A page is known
by its title.

`NAMES` has the names of most outputs. A derived table declares its own, with the tests here.
"""

import html
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Literal

from spark_bovw.common.declared import load_declarations
from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import InputError
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.tables import is_damaged_table

SELECTION = ".spark-bovw-selection"  # It marks a data set that `select` wrote.
_OUR_TITLE = b" - spark-bovw</title>"
Kind = Literal["run", "index", "evaluation", "selection", "model", "published", "demo"]
Test = Callable[[Location], bool]

_LARGEST_JSON = 1 << 28  # metrics.json, with its confusion matrix, stays far under this.
_DEBRIS = re.compile(
    r"(^|/)((__MACOSX|@eaDir|@Recycle|@Recently-Snapshot|@tmp|@sharebin|#recycle|[#~]snapshot"
    r"|\$RECYCLE\.BIN|(?-i:RECYCLER)|System Volume Information|Network Trash Folder"
    r"|Temporary Items|lost\+found|__pycache__|(_bovw)?_temporary|\._[^/]*|\.DS_Store"
    r"|\.spark-bovw-[^/]*"
    r"|(eh)?Thumbs\.db|desktop\.ini)(/|$)|\.[^./\d][^/]*/)",  # The last is any hidden folder.
    re.IGNORECASE,
)
_DIGEST = "[0-9a-f]{16}"
_LONG_PART = r"part-\d{20}\.parquet"


def is_unedited(file: Location) -> bool:
    if _is_page(file):
        return _OUR_TITLE in file.read(1024)
    with suppress(FileNotFoundError):
        return content_hash(file.read()).encode() in _receipt(file).read().split()
    return False


def write_named(file: Location, data: bytes, *, overwrite: bool = False) -> None:
    earlier = file.read() if file.stat() else data
    if earlier != data and not overwrite and not is_unedited(file):
        raise InputError(
            f"{file} has been edited, or was not written by spark-bovw, and may hold corrections; "
            "choose another --out, or add --overwrite to replace it"
        )
    if not _is_page(file):  # Record both hashes, so the file is ours even if the write is killed.
        _receipt(file).write(f"{content_hash(data)}\n{content_hash(earlier)}\n".encode())
    file.write(data)


def remove_named(file: Location) -> None:
    if file.stat() and is_unedited(file):
        file.delete()
        _receipt(file).delete()


def _is_page(file: Location) -> bool:
    return file.name.lower().endswith(".html")


def _receipt(file: Location) -> Location:
    return file.parent / f".{file.name}.spark-bovw"


def is_debris(path: str) -> bool:
    """Whether an operating system, a file server or a tool left this behind."""
    return _DEBRIS.search(path) is not None


def _file(test: Test) -> Test:
    def is_ours(place: Location) -> bool:
        found = place.stat()
        if found is None:
            return True  # Another attempt has just removed it.
        try:
            return not found.is_folder and test(place)
        except ValueError:
            return False
        except FileNotFoundError:
            return True

    return is_ours


def json_with(*keys: str, without: str = "") -> Test:
    def has_keys(file: Location) -> bool:
        found = file.stat()
        is_small = found is None or found.size < _LARGEST_JSON
        values = file.read_json() if is_small else None
        present = set(values) if isinstance(values, dict) else set()
        return {"format", *keys} <= present and without not in present

    return _file(has_keys)


def _columns(*names: str) -> Test:
    return _file(lambda file: {*names} <= {*file.read_schema().names})


def _opens_with(*texts: bytes) -> Test:
    """The test that one of the texts stands near a file's start."""

    def has_one(file: Location) -> bool:
        start = file.read(1024)
        return any(text in start for text in texts)

    return _file(has_one)


def page_titled(title: str) -> Test:
    return _opens_with(f"<title>{html.escape(title)}".encode() + _OUR_TITLE)


def unedited_file() -> Test:
    return _file(is_unedited)


def folder_with(members: Mapping[str, Test], passing_over: Collection[str] = ()) -> Test:
    """Make a test for a folder that is empty, or holds a member whose name and content match.

    `members` maps regular expressions for names to tests of the content. The names in
    `passing_over` prove nothing either way.
    """

    def is_member(place: Location, name: str) -> bool:
        tests = (test for pattern, test in members.items() if re.fullmatch(pattern, name))
        return any(test(place / name) for test in tests)

    def proves_nothing(name: str) -> bool:
        return name in (SUCCESS, *passing_over) or is_debris(name) or bool(PARTIAL.fullmatch(name))

    def is_ours(place: Location) -> bool:
        found = place.stat()
        if found and not found.is_folder:
            return False
        is_empty = True
        for child in place.scan():
            if is_member(place, child.name):
                return True
            if not proves_nothing(child.name):
                is_empty = False
        return is_empty

    return is_ours


def ledger_with(*columns: str) -> Test:
    segment = rf"(all|(part-|\d{{10}}-)?{_DIGEST})\.parquet"
    return folder_with(
        {
            r"_state\.json": json_with("parts"),
            "_journal|_snapshots": _named,
            segment: _columns(*columns),
        }
    )


def parts_with(*columns: str, name: str = r"part-\d+\.parquet") -> Test:
    """Make a test for a folder of parts. A damaged part is known by its name, if that is long."""
    is_whole = folder_with({name: _columns(*columns), r"_parts\.json": json_with("parts")})
    is_damaged = folder_with({_LONG_PART: _file(is_damaged_table)})
    return lambda place: is_whole(place) or is_damaged(place)


def _table(*columns: str) -> Test:
    return lambda place: _columns(*columns)(place) or parts_with(*columns)(place)


def _named(_: Location) -> bool:
    return True


def _is_as_trained(file: Location) -> bool:
    """Whether the run's records have the file's hash. Users may have corrected labels in it."""
    out = file.parent
    stage = out / "stages/train"
    records = [out / "run.json", out / "stages/earlier.json"]
    records += [stage / child.name / "manifest.json" for child in stage.children()]
    mark = content_hash(file.read()).encode()
    return any(record.stat() and mark in record.read() for record in records)


_MODEL = {r"model\.json": json_with("arrays", "recipe"), rf"arrays-{_DIGEST}\.npz": _named}
_STAGE = folder_with(
    {_DIGEST: folder_with({r"\.started": _named, r"manifest\.json": json_with("stage")})}
)
_INTERNALS = folder_with(
    {r"index\.json": json_with("settings"), "ledger|retained|teachers|_bovw_temporary": _named}
)
_STAGES = "ingest|extract|dictionaries|encode|kernels|weights|train|evaluate"
_TEST_PREDICTIONS = _table("image_id", "location", "true_label", "label", "score")
_REPORT = _opens_with(
    b"<title>Image classification report</title>", b"<title>Flaw detection report</title>"
)

NAMES: dict[Kind, dict[str, Test]] = {
    "run": {
        "stages": folder_with({_STAGES: _STAGE, "index": folder_with({"_index": _INTERNALS})}),
        "model": folder_with(_MODEL),
        "inventory.parquet": _table("image_id", "location", "hash", "trains", "tests"),
        "metrics.json": json_with("model_id", "n_test"),
        "test_predictions.parquet": _TEST_PREDICTIONS,
        "kernel_sample.npz": _opens_with(b"kernel.npy"),
        "report.html": _REPORT,
        "run.json": json_with("settings", "stages"),
        "suspect_labels.csv": _file(_is_as_trained),
        "kept_labels": folder_with({rf"{_DIGEST}\.csv": _named, r"\..*\.spark-bovw": _named}),
    },
    "index": {
        "_index": _INTERNALS,
        "images": parts_with("image_id", "location", "hash", "status", "reason"),
        "vectors": parts_with("vector", name=_LONG_PART),
        "summary.json": json_with("described"),
    },
    "evaluation": {
        "metrics.json": json_with("model_id", "n_test", without="n_train"),
        "report.html": _REPORT,
        "test_predictions.parquet": _TEST_PREDICTIONS,
    },
    "selection": {SELECTION: json_with("finished")},
    "model": {"model.json": json_with("arrays", "recipe")},
    "published": {
        "published.json": json_with("history"),
        "models": folder_with({_DIGEST: folder_with(_MODEL)}),
    },
    "demo": {"digits": folder_with({"0": folder_with({r"0000\.png": _named})})},
}


def claim(out: Location, kind: Kind, *inputs: Location | None) -> None:
    """Raise if writing this kind of output would overwrite an input or a file that is not ours."""
    claim_names(out, kind, NAMES[kind], filter(None, inputs))


def claim_names(
    out: Location, kind: str, names: Mapping[str, Test], inputs: Iterable[Location]
) -> None:
    """Like `claim`, for an output that declares its own names."""
    found = out.stat()
    if found and not found.is_folder:
        raise InputError(f"{out}: a file stands where a folder should be")
    for source in inputs:
        for name in names:
            if _is_within(source, out / name):
                raise InputError(
                    f"{source} is an input, and this command writes {out / name}; "
                    "choose another folder for the output"
                )
    for name, is_ours in names.items():
        if (out / name).stat() and not is_ours(out / name):
            cause = _why_taken(out / name, kind)
            raise InputError(f"{out / name} {cause}; move it, or choose another folder")


def _why_taken(place: Location, kind: str) -> str:
    for other, names in _all_kinds().items():
        if other != kind and place.name in names and names[place.name](place):
            return f"is part of an earlier {other} output"
    return "was not written by spark-bovw, or has been edited or damaged"


def claim_file(file: Location, *inputs: Location) -> None:
    """Refuse a file that the user names outright, if it is or lies in an input."""
    found = file.stat()
    if found and found.is_folder:
        raise InputError(f"{file} is a folder; --out must name a file")
    for source in inputs:
        if _is_within(file, source):
            raise InputError(f"--out would alter the input {source}; choose another name")


def our_names(out: Location, kind: Kind) -> frozenset[str]:
    """Return the names in `out` to skip if it lies inside the archive. All else there is input."""
    return our_names_beside(out, NAMES[kind])


def our_names_beside(out: Location, own: Collection[str]) -> frozenset[str]:
    """Return an output's `own` names, and those of any other results of ours in its folder."""
    found = out.stat()
    if not (found and found.is_folder) or all(child.name in own for child in out.scan()):
        return frozenset(own)
    present = [name for name in all_names() if (out / name).stat()]
    return our_names_among(out, present).union(own)


def our_names_among(out: Location, names: Collection[str]) -> frozenset[str]:
    """Those of these names in the folder that hold results of ours."""
    found = set()
    for kind, tests in _all_kinds().items():
        if kind != "demo":  # Its files are images, and no results.
            found |= {name for name in tests if name in names and tests[name](out / name)}
    return frozenset(found)


def all_names() -> frozenset[str]:
    """The names that any kind of output takes in its folder."""
    return frozenset(name for names in _all_kinds().values() for name in names)


def _all_kinds() -> dict[str, Mapping[str, Test]]:
    kinds: dict[str, Mapping[str, Test]] = {str(kind): names for kind, names in NAMES.items()}
    return kinds | {table.name: table.owned_names() for table in load_declarations()}


def _is_within(place: Location, other: Location) -> bool:
    spellings = ((place, other), (place.resolved(), other.resolved()))
    return any(inner.path_from(outer) is not None for inner, outer in spellings)
