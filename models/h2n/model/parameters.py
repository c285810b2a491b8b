"""The arrays that make up a model, by name, and their first values."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from h2n.catalog.groups import MOST_LEVELS
from h2n.encoding.scaling import empty_statistics
from h2n.model.inputs import LONGEST_MAPPED, Concatenation, Inputs, Interactions, Lengths, Side, input_sizes
from h2n.model.network import initial_weights
from h2n.model.reranking import PlaceSums
from h2n.model.signals import Signals
from h2n.runtime.arrays import Array, nest
from h2n.schema.settings import Settings
from h2n.schema.tuning import Tuning

SIDES = ("context", "item")
# What each id table keeps per row, beside its embedding.
ROW_COLUMNS = {
    "keys": np.int64,
    "mean": np.float64,  # of a number
    "variance": np.float64,
    "shown": np.float64,  # times, ever
    "recently_shown": np.float32,  # these decay
    "recently_labelled": np.float32,
    "recent_reward": np.float32,
    "recent_expected": np.float32,  # of those labels, by their affinities
    "implied": np.float32,  # appearances in logs of positives only
}
SLOTS_PER_ROW = 4
PAIRS_PER_ROW = 4
ANCHORS_PER_ROW = 2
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
        (_arm_parameters(lengths, tuning, signals),) * (2 if tuning.covariance == "full" else 1)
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


def snapshot_bytes_bound(settings: Settings, context_length: int, item_length: int) -> int:
    """The most that a snapshot can grow to, with its id tables full."""
    tuning, lengths, signals = settings.tuning, Lengths(context_length, item_length), Signals()
    arm = _arm_parameters(lengths, tuning, signals)
    category_inputs = input_sizes(lengths, tuning, len(signals))[1] + 3 * tuning.depth * tuning.category_width
    bridge = LONGEST_MAPPED * (item_length + tuning.embedding_size)
    weights = arm + MOST_LEVELS * category_inputs * tuning.category_width + bridge
    row = (
        sum(np.dtype(dtype).itemsize for dtype in ROW_COLUMNS.values()) + 4 * tuning.embedding_size + 8 * SLOTS_PER_ROW
    )
    return (
        4 * weights
        + 8 * (arm * arm if tuning.covariance == "full" else arm)
        + tuning.id_rows * (2 * row + 16 * (2 * PAIRS_PER_ROW + ANCHORS_PER_ROW + 2))
        + 2**19
    )


def _arm_parameters(lengths: Lengths, tuning: Tuning, signals: Signals) -> int:
    return (input_sizes(lengths, tuning, len(signals))[0] + (tuning.depth - 2) * tuning.width + 1) * tuning.width
