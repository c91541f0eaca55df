"""What a name alone says about a file, by our rules or by a pattern that the user gives."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

IMAGE_ENDING = (
    r"\.(?i:jpe?g|jpe|jfif|png|tiff?|webp|bmp|gif|avif|hei[cf]|jp2|j2k|jxl|jls|p[bgpn]m|tga|psd"
    r"|exr|dcm|dicom|dng|cr[23w]|nef|nrw|arw|orf|raf|rw2|pef|srw|x3f|3fr|iiq|dds|qoi|pcx|ico|svg"
    r"|jxr|wdp|xcf|fits|nii|nii\.gz|nrrd|svs|ndpi|czi|nd2|pam|pfm|sgi|ras|xbm|xpm|icns|emf|wmf)"
)
# A file with such a name that cannot be decoded is reported as rejected, rather than ignored.
_HOLDS_PICTURES = re.compile(rf"({IMAGE_ENDING}|\.(?i:zip|tar|tgz|tar\.\w+|7z|rar|parquet))$")
_PICTURE = re.compile(f"{IMAGE_ENDING}$")
_RAW = re.compile(
    r"\.(?i:dng|cr[23w]|nef|nrw|arw|sr[f2w]|or[fi]|raf|rw[2l]|raw|pef|x3f|3fr|fff|iiq|mrw|erf|mef"
    r"|mos|[dk]dc|dcr|gpr)$"
)
VIDEO_ENDING = (
    "[.](mp4|m4v|mov|qt|avi|mkv|webm|wmv|asf|flv|mpe?g|m2v|m2?ts|3g[p2]|ogv|vob|mxf|dv|insv|lrv"
    "|h26[45]|hevc|mjpe?g)$"
)
_VIDEO = re.compile(VIDEO_ENDING, re.IGNORECASE)
_WITH_PAGES = re.compile(r"\.(?i:tiff?|btf|tf8|gif|png|apng|webp|avif|hei[cf]|dcm|dicom)$")
_SCENE = re.compile(r"\.(?i:btf|tf8|gtiff|geotiff|scn|bif|qptiff)$")  # other names for a TIFF
_SPLITS = dict.fromkeys(("train", "training"), "train")
_SPLITS |= dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout"), "test")
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "validation")
SAMPLE = "sample"
"""The split of a label table's random sample, which measures a model and never trains it."""
_FILLERS = ("images", "image", "imgs", "img", "data", "dataset", "set", "sets", "split", "files")
_UNKNOWN = ("unknown", "unlabeled", "unlabelled")
_UNLABELLED = re.compile(
    r"(un|not|non)(labell?ed|tagged|annotated|sorted|classified|categori[sz]ed|assigned)"
    r"|no(labels?|tags?|class)|(to|tobe|needs?)(label|labell?ed|labell?ing|sort|sorted|annotate)"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_JOINED = re.compile(f"({'|'.join(_SPLITS)})({'|'.join(_FILLERS)})?")


class SplitName(NamedTuple):
    split: str | None
    other_words: tuple[str, ...]
    """The name's other words, less those that say nothing, such as `images`."""


def is_named_like_image(path: str) -> bool:
    return _HOLDS_PICTURES.search(path) is not None


def is_named_like_picture(path: str) -> bool:
    """Unlike `is_named_like_image`, this is false for a container."""
    return _PICTURE.search(path) is not None


def is_named_like_raw(path: str) -> bool:
    return _RAW.search(path) is not None


def is_named_like_video(path: str) -> bool:
    return _VIDEO.search(path) is not None


def may_have_pages(path: str) -> bool:
    return _WITH_PAGES.search(path) is not None


def may_be_tiff(path: str) -> bool:
    return path.lower().endswith((".tif", ".tiff")) or _SCENE.search(path) is not None


def may_have_tiles(path: str) -> bool:
    is_picture = is_named_like_picture(path) and not is_named_like_raw(path)
    return is_picture or _SCENE.search(path) is not None


def split_named(word: str) -> str | None:
    """`train`, `test` or `validation`, for the usual spellings of each."""
    return _SPLITS.get(word.lower())


@lru_cache(4096)
def split_in(name: str) -> SplitName:
    """Find the split that a longer name such as `seg_train` holds."""
    splits = []
    others = []
    for word in map(str.lower, _WORDS.findall(name)):
        if match := _JOINED.fullmatch(word):
            splits.append(_SPLITS[match[1]])
        elif word not in _FILLERS:
            others.append(word)
    return SplitName(splits[0] if splits else None, tuple(others))


@lru_cache(4096)
def is_unlabelled(folder: str) -> bool:
    """Whether its name says that nobody has labelled its images. `unknown` is often a class."""
    return bool(_UNLABELLED.fullmatch("".join(split_in(folder).other_words)))


def is_filler(name: str, parent: str) -> bool:
    """Whether a folder that stands alone in its parent says nothing of its images' class."""
    split = split_in(name).split
    repeats_split = split is not None and split == split_in(parent).split
    return repeats_split or name.lower() in (*_FILLERS, *_UNKNOWN, parent.lower())


def composed(text: str) -> str:
    """Normalise to Unicode NFC, since macOS stores accents differently from other systems."""
    return unicodedata.normalize("NFC", text)


def member_name(name: str) -> str:
    """Turn a member's name into a relative path. Bytes that could not be decoded are escaped."""
    if name.isascii() or "/" not in name:  # Else a backslash may be half of a misread letter.
        name = name.replace("\\", "/")
    path = "/".join(part for part in name.split("/") if part not in ("", "."))
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 255:x}", path)


_PARTS = {f"{{{name}}}": f"(?P<{name}>[^/]+?)" for name in ("label", "split", "group")}
_PARTS |= {"**/": "(?:.*/)?", "*": "[^/]*", "#": r"\d+"}
_PART = re.compile(f"({'|'.join(map(re.escape, _PARTS))})")


def check_pattern(pattern: str) -> str:
    if re.search("[{}]", _PART.sub("", pattern)):
        raise ValueError("only {label}, {split} and {group} may be written in braces")
    if any(pattern.count(name) > 1 for name in _PARTS if "{" in name):
        raise ValueError("each name in braces may be used only once")
    if len(_PART.findall(pattern)) > 8:
        raise ValueError("it may have at most 8 names and wildcards")
    return pattern


def in_path(pattern: str, path: str) -> dict[str, str]:
    """Match a pattern at the path's start. A final name in braces matches only a folder."""
    ending = "/" if pattern.rstrip("/").endswith("}") else "(?:/|$)"
    match = _compiled(pattern.strip("/"), ending).match(path)
    return match.groupdict() if match else {}


def in_name(pattern: str, name: str) -> dict[str, str]:
    """Match a pattern against a file's name. The pattern may leave out the extension."""
    match = _compiled(pattern, r"(?:\.[A-Za-z]\w*)?$").match(name)
    return match.groupdict() if match else {}


@cache
def _compiled(pattern: str, ending: str) -> re.Pattern[str]:
    parts = (_PARTS.get(part) or re.escape(part) for part in _PART.split(pattern))
    return re.compile("".join(parts) + ending, re.DOTALL | re.IGNORECASE)
