"""A network's weights: the user's ONNX file, or published files in a folder or on the hub."""

import hashlib
import re
import tempfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from spark_bovw.common.console import log
from spark_bovw.common.records import from_json
from spark_bovw.errors import InputError, SetupError, needing
from spark_bovw.storage.location import Location
from spark_bovw.vision.network import Network
from spark_bovw.vision.runtime import Graph

with needing("network"):
    import onnx
    import safetensors.numpy
    from google.protobuf.message import DecodeError, Message
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    from spark_bovw.networks.dinov2 import Dinov2Config, dinov2_graph

MAX_BYTES = 1_500_000_000  # An ONNX model is one protocol buffer, which ends at 2 GB.

_FILES = ("config.json", "model.safetensors")
_ON_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)")


class Release(NamedTuple):
    revision: str
    hashes: tuple[str, ...]
    """The SHA-256 of each file that we take, in the order in which they are asked for."""


PINNED = {
    "facebook/dinov2-small": Release(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        (
            "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        ),
    ),
    "google/siglip-base-patch16-224": Release(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        (
            "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688",
            "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
            "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
        ),
    ),
}


def read_graph(network: Network) -> Graph:
    """Read the network's graph, and check it against the network's `sha256` if that is given."""
    place = Location.parse(network.source)
    if (found := place.stat()) and not found.is_folder:
        weights = place
        graph = Graph.of(_users_graph(place))
    else:
        setting = "the descriptor's source, which in the presets is descriptors.dino.source"
        config, weights = published_files(network.source, _FILES, setting)
        graph = Graph.of(_dinov2(network, config, weights))
    wanted = (network.sha256 or graph.sha256).lower()
    if wanted == graph.sha256:
        return graph
    of_file = _sha256(weights)
    if wanted != of_file:
        raise InputError(
            f"sha256 is {wanted}, but {weights} has the hash {of_file}, and {graph.sha256} once it "
            "is prepared. Check the file; or if it is meant to differ, set sha256 to its hash"
        )
    return graph


def published_files(source: str, names: Sequence[str], setting: str) -> list[Location]:
    """Find the files in a folder, or fetch them: a pinned revision, verified, or else `main`."""
    place = Location.parse(source)
    if place.stat():
        return [place / name for name in names]
    if not _ON_HUB.fullmatch(source):
        raise InputError(f"{place} does not exist")
    release = PINNED.get(source, Release("main", ()))
    try:
        files = [_downloaded(source, name, release.revision) for name in names]
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise SetupError(
            f"{source} is not a folder on this machine, and cannot be fetched "
            f"({type(error).__name__}). "
            f"Download {' and '.join(names)} from https://huggingface.co/{source} into a "
            f"folder, and name that folder as {setting}"
        ) from error
    for file, pinned in zip(files, release.hashes, strict=False):
        if _sha256(file) != pinned:
            raise SetupError(
                f"{file.name} of {source} is not the published file, as its SHA-256 differs. "
                f"Delete {file.resolved()}, check any mirror in HF_ENDPOINT, and try again"
            )
    return files


def _users_graph(file: Location) -> bytes:
    """Read the user's ONNX model, and embed any weights that are stored in files beside it."""
    try:
        model = onnx.load_from_string(read_weights(file))
        with tempfile.TemporaryDirectory() as folder:  # onnx reads them only from a disk.
            for name in _weights_files(model):
                copy = Location(folder) / name
                if copy.path_from(Location(folder)) is None:
                    raise ValueError(f"its weights, {name}, lie outside its folder")
                copy.write(read_weights(file.parent / name))
            onnx.load_external_data_for_model(model, folder)
        return bytes(model.SerializeToString())
    except (DecodeError, onnx.checker.ValidationError, ValueError, FileNotFoundError) as error:
        raise InputError(f"{file} is not a whole ONNX model: {error}") from error


def _weights_files(message: Any) -> set[str]:
    """Return the names of the external data files that the model's tensors refer to."""
    if isinstance(message, onnx.TensorProto):
        return {each.value for each in message.external_data if each.key == "location"}
    fields = (value for field, value in message.ListFields() if field.message_type)
    parts = (part for each in fields for part in ([each] if isinstance(each, Message) else each))
    return {name for part in parts for name in _weights_files(part)}


def _dinov2(network: Network, settings: Location, weights: Location) -> bytes:
    try:
        published = settings.read_json()
        if published.get("model_type") != "dinov2" or published.get("use_swiglu_ffn"):
            raise InputError(
                f"{network.name} is not DINOv2 small, base or large; export it to an .onnx file"
            )
        config = from_json(Dinov2Config, published)
        if any(side % config.patch_size for side in network.size):
            raise InputError(f"each side of size must be a multiple of {config.patch_size}")
        arrays = safetensors.numpy.load(read_weights(weights))
        return dinov2_graph(
            config,
            arrays,
            network.size,
            int8=network.precision == "int8",
            antialias=network.antialias,
            layers=network.layers,
        )
    except InputError:
        raise
    except (FileNotFoundError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{settings.parent} must hold DINOv2's {' and '.join(_FILES)}, whole: {error}"
        ) from error


def read_weights(file: Location) -> bytes:
    if (found := file.stat()) and found.size > MAX_BYTES:
        raise InputError(f"{file} exceeds a network's limit of {MAX_BYTES:,} bytes")
    return file.read()


def _sha256(file: Location) -> str:
    return hashlib.sha256(read_weights(file)).hexdigest()


def _downloaded(repository: str, name: str, revision: str) -> Location:
    # Even with local_files_only, hf_hub_download would make a request.
    cached = try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Location.parse(cached)
    log.info("fetching %s of %s", name, repository)
    return Location.parse(hf_hub_download(repository, name, revision=revision))
