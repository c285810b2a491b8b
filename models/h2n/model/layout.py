"""The inputs of the `default` preset's networks, by name. Every scorer and loss finds its columns here."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from h2n.encoding.tokens import SKETCH_SIZE


class Input(NamedTuple):
    size: int = 1
    gain: float = 1.0


class Layout:
    def __init__(self, inputs: Mapping[str, Input]) -> None:
        self.inputs, self.sizes = inputs, {name: each.size for name, each in inputs.items()}
        ends = list(accumulate(self.sizes.values()))
        self.size = ends[-1]
        self.columns = {name: slice(end - inputs[name].size, end) for name, end in zip(inputs, ends, strict=True)}
        self.gains = np.repeat([each.gain for each in inputs.values()], [*self.sizes.values()]).astype(np.float32)

    @cached_property
    def folded(self) -> "Layout":
        """What is left when a kernel has folded one request's context into the weights."""
        return Layout({name: each for name, each in self.inputs.items() if name not in ("context", "product")})


@lru_cache(maxsize=64)
def layouts(context_length: int, item_length: int, embedding_size: int, signals: int) -> tuple[Layout, Layout]:
    """Of the arm network and of the category networks. Stored models depend on the order and the gains."""
    # Relative to their dot product, each side alone counts little and their element-wise product much.
    shared = {
        "context": Input(context_length + embedding_size, 0.3),
        "item": Input(item_length + embedding_size, 0.3),  # for a category, its mean item
        "product": Input(item_length + embedding_size, 2.0),  # of the query and the item
        "dot": Input(),
        "constant": Input(),
    }
    of_arms = {"signals": Input(signals)}  # declared in signals.py
    of_nodes = {
        "summary": Input(item_length + 2 * SKETCH_SIZE + 1, 0.3),  # the rest of Eq. 4, and the category's size
        "dot_spread": Input(1, 2.0),  # its best arm lies a few of these above its mean
    }
    return Layout(shared | of_arms), Layout(shared | of_nodes)
