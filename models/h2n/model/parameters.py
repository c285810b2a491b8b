"""The arrays that make up a model, by name, and their first values."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from h2n.encoding.scaling import empty_statistics
from h2n.model.inputs import Concatenation, Inputs, Interactions, Side
from h2n.model.network import initial_weights
from h2n.model.reranking import PlaceSums
from h2n.model.signals import Signals
from h2n.model.sizes import LONGEST_MAPPED, ROW_COLUMNS, SLOTS_PER_ROW, Lengths, arm_parameters, input_sizes
from h2n.runtime.arrays import Array, nest
from h2n.schema.settings import Settings
from h2n.schema.tuning import MOST_LEVELS, Tuning

SIDES = ("context", "item")
# Placements, and apart from those the places with a prior, of which only the latest used are remembered.
MOST_PLACES = 256
SLOT_BENDS = 5


def initial_networks(settings: Settings, lengths: Lengths, signals: Signals) -> dict[str, Array]:
    """Everything whose shape depends on the lengths of the vectors."""
    tuning = settings.tuning
    generator = torch.Generator().manual_seed(settings.seed or 0)
    arm_inputs, category_inputs = input_sizes(lengths, tuning, len(signals))
    networks = {"arm": initial_weights(arm_inputs, tuning.width, tuning.depth, generator)}
    for level in range(MOST_LEVELS):
        for role, inputs in (("exploitation", category_inputs), ("exploration", tuning.depth * tuning.category_width)):
            networks[f"{role}{level}"] = initial_weights(inputs, tuning.category_width, tuning.depth, generator)
    arrays = {f"{name}.{i}": layer.numpy() for name, layers in networks.items() for i, layer in enumerate(layers)}
    mapped = min(lengths.context + tuning.embedding_size, LONGEST_MAPPED)
    arrays["bridge"] = np.zeros((mapped, lengths.item + tuning.embedding_size), np.float32)
    arrays["gain"] = np.ones(1, np.float32)
    arrays["covariance"] = np.zeros(
        (arm_parameters(lengths, tuning, signals),) * (2 if tuning.covariance == "full" else 1)
    )
    return arrays


def with_other_inputs(arrays: Mapping[str, Array], dropped: int, added: int) -> dict[str, Array]:
    """The arm network without its last inputs, and with new ones, which have no weight and have never been shown."""
    first, sums = arrays["arm.0"][: len(arrays["arm.0"]) - dropped], arrays["covariance"]
    for axis in range(sums.ndim):
        sums = np.delete(sums, slice(first.size, arrays["arm.0"].size), axis)
        sums = np.insert(sums, np.full(added * first.shape[1], first.size), 0, axis)
    return {**arrays, "arm.0": np.pad(first, ((0, added), (0, 0))), "covariance": sums}


def initial_arrays(settings: Settings, signals: Signals) -> dict[str, Array]:
    table: dict[str, Array] = {name: np.zeros(1, dtype) for name, dtype in ROW_COLUMNS.items()}
    table["embedding"] = np.zeros((1, settings.tuning.embedding_size), np.float32)
    table["slots"] = np.zeros(SLOTS_PER_ROW, np.int32)
    table["vectors"], table["scale"] = empty_statistics(0), np.zeros(0, np.float32)
    tables = nest("context", table) | nest("item", table) | nothing_counted()
    return initial_networks(settings, Lengths(), signals) | tables


def nothing_counted() -> dict[str, Array]:
    """The tables by key."""
    arrays = nest("places", {"keys": np.zeros(0, np.int64), "sums": np.zeros((0, len(PlaceSums._fields)))})
    arrays |= nest("slots", {"keys": np.zeros(0, np.int64), "known": np.zeros((0, SLOT_BENDS, SLOT_BENDS + 1))})
    for name in ("pairs", "categories", "ignored", "lifts", "anchors"):
        arrays |= nest(name, {"keys": np.zeros(1, np.int64), "totals": np.zeros((1, 2), np.float32)})
    return arrays


def layer_names(network: str, tuning: Tuning) -> list[str]:
    return [f"{network}.{layer}" for layer in range(tuning.depth)]


def make_inputs(tuning: Tuning, sides: Sequence[Side], parameters: Mapping[str, Tensor], signals: Signals) -> Inputs:
    context, item = sides
    if tuning.inputs == "concatenated":
        return Concatenation(context, item)
    return Interactions(context, item, parameters["bridge"], parameters["gain"], len(signals))
