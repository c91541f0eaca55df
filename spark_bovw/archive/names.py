"""What a name alone says about a file. Whether it is an image is decided by its content."""

import re
import unicodedata
from functools import lru_cache

_DEBRIS = re.compile(
    r"(^|/)((__MACOSX|@eaDir|@Recycle|@Recently-Snapshot|@tmp|@sharebin|#recycle|[#~]snapshot"
    r"|\$RECYCLE\.BIN|(?-i:RECYCLER)|System Volume Information|Network Trash Folder"
    r"|Temporary Items|lost\+found|__pycache__|_temporary|\._[^/]*|\.DS_Store|(eh)?Thumbs\.db"
    r"|desktop\.ini)(/|$)|\.[^./\d][^/]*/)",  # The last is any hidden folder.
    re.IGNORECASE,
)
IMAGE_ENDING = (
    r"\.(?i:jpe?g|jpe|jfif|png|tiff?|webp|bmp|gif|avif|hei[cf]|jp2|j2k|jxl|jls|p[bgpn]m|tga|psd"
    r"|exr|dcm|dng|cr[23]|nef|arw|orf|raf|rw2)"
)
# With such a name, a file that cannot be decoded is a loss to report, not a stray to ignore.
_HOLDS_PICTURES = re.compile(rf"({IMAGE_ENDING}|\.(?i:zip|tar|tgz|tar\.\w+|7z|rar|parquet))$")
_SPLITS = dict.fromkeys(("train", "training"), "train")
_SPLITS |= dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout"), "test")
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "validation")
_FILLERS = ("images", "image", "imgs", "img", "data", "dataset", "set", "sets", "split", "files")
_UNKNOWN = ("unknown", "unlabeled", "unlabelled")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_JOINED = re.compile(f"({'|'.join(_SPLITS)})({'|'.join(_FILLERS)})?")


def is_debris(path: str) -> bool:
    """Whether an operating system, a file server or a tool left this behind."""
    return _DEBRIS.search(path) is not None


def is_named_like_image(path: str) -> bool:
    return _HOLDS_PICTURES.search(path) is not None


def split_named(word: str) -> str | None:
    """`train`, `test` or `validation`, for the usual spellings of each."""
    return _SPLITS.get(word.lower())


@lru_cache(4096)
def split_in(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The side that a longer name such as `seg_train` holds, and its other words that matter."""
    words = [word.lower() for word in _WORDS.findall(name)]
    sides = [_SPLITS[match[1]] for word in words if (match := _JOINED.fullmatch(word))]
    rest = tuple(word for word in words if not _JOINED.fullmatch(word) and word not in _FILLERS)
    return next(iter(sides), None), rest


def is_filler(name: str, parent: str) -> bool:
    """Whether a folder that stands alone in its parent says nothing of its images' class."""
    side = split_in(name)[0]
    return name.lower() in (*_FILLERS, *_UNKNOWN, parent.lower()) or (
        side is not None and side == split_in(parent)[0]
    )


def composed(text: str) -> str:
    """One spelling for accents, which macOS stores differently from other systems."""
    return unicodedata.normalize("NFC", text)


def member_name(name: str) -> str:
    """A container's member as a relative path. Bytes that had no letter become escapes."""
    if name.isascii() or "/" not in name:  # Else it may be half of a letter, in a wrong code page.
        name = name.replace("\\", "/")
    path = "/".join(part for part in name.split("/") if part not in ("", "."))
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 255:x}", path)
