"""How large a model and its parts are. This needs no torch, so a process that only checks a size starts quickly."""

from typing import NamedTuple

import numpy as np

from h2n.encoding.tokens import SKETCH_SIZE
from h2n.model.layout import layouts
from h2n.model.signals import Signals
from h2n.schema.settings import Settings
from h2n.schema.tuning import MOST_LEVELS, Tuning

# Longer contexts are folded to this length before the learned map, which would otherwise be quadratic in size.
LONGEST_MAPPED = 128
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


class Lengths(NamedTuple):
    """Of context vectors and item vectors; 0 until one has been seen."""

    context: int = 0
    item: int = 0


def input_sizes(lengths: Lengths, tuning: Tuning, signals: int) -> tuple[int, int]:
    """Of the arm network and of the exploitation networks."""
    if tuning.inputs == "concatenated":
        arm = (lengths.context or SKETCH_SIZE) + (lengths.item or SKETCH_SIZE) + 1
        return arm, 2 * arm
    arms, nodes = layouts(*lengths, tuning.embedding_size, signals)
    return arms.size, nodes.size


def snapshot_bytes_bound(settings: Settings, context_length: int, item_length: int) -> int:
    """The most that a snapshot can grow to, with its id tables full."""
    tuning, lengths, signals = settings.tuning, Lengths(context_length, item_length), Signals()
    arm = arm_parameters(lengths, tuning, signals)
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


def arm_parameters(lengths: Lengths, tuning: Tuning, signals: Signals) -> int:
    return (input_sizes(lengths, tuning, len(signals))[0] + (tuning.depth - 2) * tuning.width + 1) * tuning.width
