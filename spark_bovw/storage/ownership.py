"""We remove or replace only what we wrote, and no output hides or alters an input.

Each kind of output has a few names in its folder. Before a job writes, whatever stands at those
names must be ours by its content. No marker file is needed, so every release's outputs are known,
and a file that the user has since put in the place of ours is safe too. Inside a folder of ours,
jobs remove only names of their own pattern.

A file for people to edit is ours while it has the hash in a hidden file beside it. A page is known
by its title.
"""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Literal

from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import InputError
from spark_bovw.storage.base import PARTIAL
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.tables import is_damaged_table

SELECTION = ".spark-bovw-selection"  # It marks a data set that `select` wrote.
_OUR_TITLE = b" - spark-bovw</title>"
Kind = Literal[
    "run",
    "index",
    "predictions",
    "evaluation",
    "duplicates",
    "topics",
    "audit",
    "selection",
    "model",
    "published",
    "demo",
]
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
        if (found := place.stat()) is None:
            return True  # Another attempt has just removed it.
        try:
            return not found.is_folder and test(place)
        except ValueError:
            return False
        except FileNotFoundError:
            return True

    return is_ours


def _json(*keys: str, without: str = "") -> Test:
    def has_keys(file: Location) -> bool:
        is_small = (found := file.stat()) is None or found.size < _LARGEST_JSON
        values = file.read_json() if is_small else None
        present = set(values) if isinstance(values, dict) else set()
        return {"format", *keys} <= present and without not in present

    return _file(has_keys)


def _columns(*names: str) -> Test:
    return _file(lambda file: {*names} <= {*file.read_schema().names})


def _opens_with(text: bytes) -> Test:
    return _file(lambda file: text in file.read(1024))


def _folder(members: Mapping[str, Test]) -> Test:
    """Make a test for a folder that is empty, or holds a member whose name and content match.

    `members` maps regular expressions for names to tests of the content.
    """

    def is_ours(place: Location) -> bool:
        if (found := place.stat()) and not found.is_folder:
            return False
        is_empty = True
        for name in (child.name for child in place.scan()):
            if any(re.fullmatch(p, name) and test(place / name) for p, test in members.items()):
                return True
            is_empty &= name == SUCCESS or is_debris(name) or PARTIAL.fullmatch(name) is not None
        return is_empty

    return is_ours


def _parts(*columns: str, name: str = r"part-\d+\.parquet") -> Test:
    """Make a test for a folder of parts. A damaged part is known by its name, if that is long."""
    is_whole = _folder({name: _columns(*columns), r"_parts\.json": _json("parts")})
    is_damaged = _folder({_LONG_PART: _file(is_damaged_table)})
    return lambda place: is_whole(place) or is_damaged(place)


def _table(*columns: str) -> Test:
    return lambda place: _columns(*columns)(place) or _parts(*columns)(place)


def _named(_: Location) -> bool:
    return True


def _is_as_trained(file: Location) -> bool:
    """Whether the run's records have the file's hash. Users may have corrected labels in it."""
    out, stage = file.parent, file.parent / "stages/train"
    records = [out / "run.json", out / "stages/earlier.json"]
    records += [stage / child.name / "manifest.json" for child in stage.children()]
    mark = content_hash(file.read()).encode()
    return any(record.stat() and mark in record.read() for record in records)


_MODEL = {r"model\.json": _json("arrays", "recipe"), rf"arrays-{_DIGEST}\.npz": _named}
_STAGE = _folder({_DIGEST: _folder({r"\.started": _named, r"manifest\.json": _json("stage")})})
_INTERNALS = _folder(
    {r"index\.json": _json("settings"), "ledger|retained|teachers|_bovw_temporary": _named}
)
_STAGES = "ingest|extract|dictionaries|encode|kernels|weights|train|evaluate"
_LEDGER = {r"_state\.json": _json("parts"), "_journal|_snapshots": _named}
_LEDGER[rf"(all|(part-|\d{{10}}-)?{_DIGEST})\.parquet"] = _columns("image_id", "source")
_TEST_PREDICTIONS = _table("image_id", "location", "true_label", "label", "score")
_REPORT = _opens_with(b"<title>Image classification report</title>")
_ANSWER = _folder({r"_summary\.json": _json("fingerprint")})

NAMES: dict[Kind, dict[str, Test]] = {
    "run": {
        "stages": _folder({_STAGES: _STAGE, "index": _folder({"_index": _INTERNALS})}),
        "model": _folder(_MODEL),
        "inventory.parquet": _table("image_id", "location", "hash", "trains", "tests"),
        "metrics.json": _json("model_id", "n_test"),
        "test_predictions.parquet": _TEST_PREDICTIONS,
        "kernel_sample.npz": _opens_with(b"kernel.npy"),
        "report.html": _REPORT,
        "run.json": _json("settings", "stages"),
        "suspect_labels.csv": _file(_is_as_trained),
        "kept_labels": _folder({rf"{_DIGEST}\.csv": _named, r"\..*\.spark-bovw": _named}),
    },
    "index": {
        "_index": _INTERNALS,
        "images": _parts("image_id", "location", "hash", "status", "reason"),
        "vectors": _parts("vector", name=_LONG_PART),
        "summary.json": _json("described"),
    },
    "predictions": {
        "ledger": _folder(_LEDGER),
        "predictions": _parts("image_id", "location", "model_id", "top_labels"),
        "summary.json": _json("model_id", "scored"),
    },
    "evaluation": {
        "metrics.json": _json("model_id", "n_test", without="n_train"),
        "report.html": _REPORT,
        "test_predictions.parquet": _TEST_PREDICTIONS,
    },
    "duplicates": {
        "duplicates": _ANSWER,
        "duplicates.csv": _file(is_unedited),
        "duplicates.html": _opens_with(b"<title>Duplicate images - spark-bovw</title>"),
    },
    "topics": {
        "topics": _ANSWER,
        "topics.html": _opens_with(b"<title>Topics - spark-bovw</title>"),
    },
    "audit": {
        "audit": _ANSWER,
        "audit.csv": _file(is_unedited),
        "audit.html": _opens_with(b"<title>Audit - spark-bovw</title>"),
    },
    "selection": {SELECTION: _json("finished")},
    "model": {"model.json": _json("arrays", "recipe")},
    "published": {
        "published.json": _json("history"),
        "models": _folder({_DIGEST: _folder(_MODEL)}),
    },
    "demo": {"digits": _folder({"0": _folder({r"0000\.png": _named})})},
}


def claim(out: Location, kind: Kind, *inputs: Location | None) -> None:
    """Raise if writing this kind of output would overwrite an input or a file that is not ours."""
    if (found := out.stat()) and not found.is_folder:
        raise InputError(f"{out}: a file stands where a folder should be")
    for source in filter(None, inputs):
        for name in NAMES[kind]:
            if _is_within(source, out / name):
                raise InputError(
                    f"{source} is an input, and this command writes {out / name}; "
                    "choose another folder for the output"
                )
    for name, is_ours in NAMES[kind].items():
        if (out / name).stat() and not is_ours(out / name):
            owner = next((k for k in NAMES if k != kind and name in _ours(out, k)), None)
            cause = (
                f"is part of an earlier {owner} output"
                if owner
                else "was not written by spark-bovw, or has been edited or damaged"
            )
            raise InputError(f"{out / name} {cause}; move it, or choose another folder")


def claim_file(file: Location, *inputs: Location) -> None:
    """Refuse a file that the user names outright, if it is or lies in an input."""
    if (found := file.stat()) and found.is_folder:
        raise InputError(f"{file} is a folder; --out must name a file")
    for source in inputs:
        if _is_within(file, source):
            raise InputError(f"--out would alter the input {source}; choose another name")


def our_names(out: Location, kind: Kind) -> frozenset[str]:
    """Return the names in `out` to skip if it lies inside the archive. All else there is input."""
    return frozenset(NAMES[kind]).union(*(_ours(out, other) for other in NAMES if other != "demo"))


def our_names_among(out: Location, names: Collection[str]) -> frozenset[str]:
    """Those of these names in the folder that hold results of ours."""
    tests = (each for kind in NAMES if kind != "demo" for each in NAMES[kind].items())
    found = (name for name, is_ours in tests if name in names and is_ours(out / name))
    return frozenset(found)


def _ours(out: Location, kind: Kind) -> Collection[str]:
    tests = NAMES[kind].items()
    return [name for name, is_ours in tests if (out / name).stat() and is_ours(out / name)]


def _is_within(place: Location, other: Location) -> bool:
    spellings = ((place, other), (place.resolved(), other.resolved()))
    return any(inner.path_from(outer) is not None for inner, outer in spellings)
