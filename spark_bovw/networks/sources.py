"""A network's ONNX graph: from the user's file, or from DINOv2's in a folder or on the hub."""

import re

from spark_bovw.common.console import log
from spark_bovw.common.extras import needing
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError, SetupError
from spark_bovw.vision.network import Network

with needing("network"):
    import onnx
    import safetensors.numpy
    from google.protobuf.message import DecodeError
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    from spark_bovw.networks.dinov2 import dinov2_graph

MAX_BYTES = 1_500_000_000  # An ONNX model is one protocol buffer, which ends at 2 GB.

_FILES = ("config.json", "model.safetensors")
_ON_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)")


def read_graph(network: Network) -> bytes:
    place = Location.parse(network.source)
    if (found := place.stat()) and not found.is_folder:
        return _users_graph(place)
    if found:
        return _dinov2(network, *(place / name for name in _FILES))
    if _ON_HUB.fullmatch(network.source):
        return _dinov2(network, *(_fetched(network.source, name) for name in _FILES))
    raise InputError(f"{place} does not exist")


def _users_graph(file: Location) -> bytes:
    """With the weights that an exporter has put in a file beside it."""
    try:
        model = onnx.load_from_string(_read(file))
        onnx.load_external_data_for_model(model, file.parent.path)
        return bytes(model.SerializeToString())
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"{file} is not a whole ONNX model: {error}") from error


def _dinov2(network: Network, settings: Location, weights: Location) -> bytes:
    try:
        config = settings.read_json()
        if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn"):
            raise InputError(
                f"{network.source} is not DINOv2 small, base or large; export it to an .onnx file"
            )
        if any(side % config["patch_size"] for side in network.size):
            raise InputError(f"each side of size must be a multiple of {config['patch_size']}")
        arrays = safetensors.numpy.load(_read(weights))
        return dinov2_graph(
            config,
            arrays,
            network.size,
            int8=network.precision == "int8",
            antialias=network.antialias,
        )
    except InputError:
        raise
    except (FileNotFoundError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{settings.parent} must hold DINOv2's {' and '.join(_FILES)}, whole: {error}"
        ) from error


def _read(file: Location) -> bytes:
    if (found := file.stat()) and found.size > MAX_BYTES:
        raise InputError(f"{file} exceeds a network's limit of {MAX_BYTES:,} bytes")
    return file.read()


def _fetched(repository: str, name: str) -> Location:
    # Even with local_files_only, hf_hub_download would make a request.
    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Location.parse(cached)
    log.info("fetching %s of %s", name, repository)
    try:
        return Location.parse(hf_hub_download(repository, name))
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise SetupError(
            f"{repository} is no folder here, and cannot be fetched ({type(error).__name__}). "
            f"Download {' and '.join(_FILES)} from https://huggingface.co/{repository} into a "
            "folder, and name that folder as the descriptor's source"
        ) from error
