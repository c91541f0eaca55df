"""Giving a recipe's networks their weights, and trying them, on the driver and before any work."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from spark_bovw.common.console import log
from spark_bovw.errors import InputError, SetupError
from spark_bovw.learning.recipe import Recipe
from spark_bovw.storage.location import Location
from spark_bovw.vision.features import Picture
from spark_bovw.vision.network import WEIGHT_SETTINGS, Network
from spark_bovw.vision.runtime import Graph

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


def with_weights(recipe: AnyRecipe, stored: Iterable[Recipe] = ()) -> AnyRecipe:
    """Load and test the networks. Weights in `stored`, the indexes' recipes, are reused."""
    known = [network for each in stored for network in each.networks.values()]
    for name, network in recipe.networks.items():
        try:
            recipe = recipe.with_graphs({name: _graph(network, known)})
            recipe = _without_absent_layers(recipe, name)
            _try(recipe, name)
        except InputError as error:
            raise InputError(f"descriptors.{name}: {error}") from error
    return recipe


def _graph(network: Network, known: list[Network]) -> Graph:
    """Reuse a known graph, or read it. With no hash given, a source that exists is read again."""
    for each in known:
        if _can_reuse(each, network):
            return each.graph
    from spark_bovw.networks.sources import read_graph  # It needs the extra.

    return read_graph(network)


def _can_reuse(known: Network, wanted: Network) -> bool:
    if _origin(known) != _origin(wanted):
        return False
    if wanted.sha256:
        return known.sha256 == wanted.sha256.lower()
    return Location.parse(wanted.source).stat() is None


def _origin(network: Network) -> object:
    return network.model_dump(include={*WEIGHT_SETTINGS})


def _without_absent_layers(recipe: AnyRecipe, name: str) -> AnyRecipe:
    """A preset names DINOv2's inner layers, but its `source` may be set to any network."""
    network = recipe.networks[name]
    with _running(network):
        layers = network.absent_layers
    parts = {f"{name}.{kind}{layer}" for layer in layers for kind in ("token", "patches")}
    absent = [key for key, channel in recipe.channels.items() if channel.descriptor in parts]
    if not absent:
        return recipe
    kept = {key: channel for key, channel in recipe.channels.items() if key not in absent}
    if name not in recipe.only(kept).networks:
        raise InputError(f"{network.name} has none of the layers that its channels take")
    log.info("%s lacks the layers of these channels: %s", network.name, ", ".join(absent))
    return recipe.model_copy(update={"channels": kept})


@contextmanager
def _running(network: Network) -> Iterator[None]:
    try:
        yield
    except (InputError, SetupError):
        raise
    except Exception as error:  # ONNX Runtime's errors have no other base in common.
        raise InputError(f"ONNX Runtime cannot run {network.source}: {error}") from error


def _try(recipe: Recipe, name: str) -> None:
    network = recipe.networks[name]
    picture = Picture(np.random.default_rng(0).random(network.size[::-1], np.float32))
    with _running(network):
        _check_input(network)
        for used, descriptor in recipe.used_descriptors.items():
            if used.partition(".")[0] == name:
                descriptor.describe(picture)


def _check_input(network: Network) -> None:
    inputs = network.graph.session.get_inputs()
    given = [1, 3, *network.size[::-1]]
    fits = [
        each.type == "tensor(float)"
        and len(each.shape) == len(given)
        and all(a == b or not isinstance(a, int) for a, b in zip(each.shape, given, strict=True))
        for each in inputs
    ]
    if fits != [True]:
        takes = " and ".join(f"a {each.type} of shape {each.shape}" for each in inputs)
        raise InputError(
            f"{network.source} takes {takes or 'no input'}, but with size = {[*network.size]} an "
            f"image is one tensor(float) of shape {given}"
        )
