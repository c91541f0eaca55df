"""What a name alone says about a file. Whether it is an image is decided by its content."""

import re

_DEBRIS = re.compile(
    r"(^|/)(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|\.git|\.ipynb_checkpoints"
    r"|\.thumbnails|\.Trash[^/]*|\.Spotlight-V100|\.fseventsd|\.AppleDouble|lost\+found"
    r"|\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)(/|$)",
    re.IGNORECASE,
)
# With such a name, a file that cannot be decoded is a loss to report, not a stray to ignore.
_HOLDS_PICTURES = re.compile(
    r"\.(jpe?g|jpe|jfif|png|tiff?|webp|bmp|gif|avif|hei[cf]|jp2|j2k|jxl|jls|p[bgpn]m|tga|psd|exr"
    r"|dcm|dng|cr[23]|nef|arw|orf|raf|rw2|zip|tar|tgz|tar\.\w+|7z|rar|parquet)$",
    re.IGNORECASE,
)
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "validation")


def is_debris(path: str) -> bool:
    """Whether an operating system or a tool left this behind."""
    return _DEBRIS.search(path) is not None


def is_named_like_image(path: str) -> bool:
    return _HOLDS_PICTURES.search(path) is not None


def split_named(word: str) -> str | None:
    """`train`, `test` or `validation`, for the usual spellings of each."""
    return _SPLITS.get(word.lower())


def member_name(name: str) -> str:
    """A container's member as a relative path, whichever tool wrote it."""
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
