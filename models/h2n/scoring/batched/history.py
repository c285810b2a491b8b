"""history/evidence.py's `Profile` for a batch, on the device. Every shape is known on the host, so nothing waits.

Shapes: R requests, T tastes each (padded), n candidates each, N items with neighbours. Item N stands for all others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from h2n.catalog.store import ItemStore
from h2n.history.affinity import HistoryModel, affinity_of
from h2n.history.events import tastes_of
from h2n.history.evidence import (
    NEIGHBOURS_PROPOSED,
    OWN_PROPOSED,
    POPULAR_PROPOSED,
    Facts,
    by_habit,
    decays,
    evidence_of,
)
from h2n.history.links import Links
from h2n.model.signals import SOFT_GAIN, history_signals
from h2n.runtime.arrays import Array

_NO_TOKEN = np.iinfo(np.int64).max


class Tastes(NamedTuple):
    """In the order of their tokens, and then at least one of padding."""

    tokens: Tensor  # [R, T]
    items: Tensor
    category_sets: Tensor
    own: Tensor  # [3, R, T]: weight, count and events since
    decays: Tensor  # [half-lives, R, T]
    habits: Tensor  # [R, T] rows, in the order in which they are proposed


class Resident:
    """Neighbours on a device."""

    def __init__(self, model: HistoryModel, device: torch.device) -> None:
        def moved(*arrays: Array) -> list[Tensor]:
            return [torch.from_numpy(array).to(device) for array in arrays]

        index, neighbours, (first, last, self.bias) = model.index, model.index.neighbours, model.network
        order, self.count = neighbours.tokens.argsort(), len(neighbours.ids)
        self.tokens, self.items = moved(np.append(neighbours.tokens[order], _NO_TOKEN), np.append(order, self.count))
        self.figures, self.popular, self.first, self.last = moved(index.figures, index.popular, first, last)
        both = neighbours.similar, neighbours.follows
        self.links = [moved(_starts(links), links.targets, links.weights) for links in both]
        self.lengths = [np.diff(_starts(links)) for links in both]
        self.find = index.find


def read_tastes(resident: Resident, store: ItemStore, histories: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """The arrays of `Tastes`, and how many links of each kind they have."""
    each = list(map(tastes_of, histories))
    shape = len(each), 1 + max(len(tastes.ids) for tastes in each)
    tokens, rows, habits = np.full(shape, _NO_TOKEN), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    own, decayed = np.zeros((3, *shape), np.float32), np.zeros((3, *shape), np.float32)
    own[2] = np.inf
    for request, tastes in enumerate(each):
        order, own_rows, at = tastes.tokens.argsort(), store.rows(tastes.ids), np.s_[request, : len(tastes.ids)]
        tokens[at], rows[at], habits[at] = tastes.tokens[order], own_rows[order], own_rows[by_habit(tastes)]
        own[:, *at] = np.array([tastes.weights, tastes.counts, tastes.events_since])[:, order]
        decayed[:, *at] = decays(len(order))[:, order]
    items, sets = resident.find(tokens), store.category_set.host[rows].astype(np.int64)
    return [tokens, items, sets, own, decayed, habits], [int(lengths[items].sum()) for lengths in resident.lengths]


class Profiles:
    def __init__(self, resident: Resident, tastes: Tastes, link_counts: Sequence[int]) -> None:
        self._resident, self._tastes, weights = resident, tastes, tastes.own[0]
        liked = tastes.decays * weights.relu()
        similar = self._spread(resident.links[0], torch.cat([liked, (-weights).relu()[None]]), link_counts[0])
        # [2, half-lives, R, N + 1]
        self._sums = torch.stack([similar[:-1], self._spread(resident.links[1], liked, link_counts[1])])
        self._like_disliked, self._best = similar[-1].relu(), self._sums.amax(3, keepdim=True).clamp_min(1e-6)

    def proposals(self, rows_of_items: Tensor, holds: Callable[[Tensor], Tensor]) -> Tensor:
        """[R, proposals], with 0 in place of each that is not made. `rows_of_items` has N + 1."""
        strength = (self._sums / self._best).sum((0, 1)).scatter_(1, self._tastes.items, 0)
        strongest, items = strength.topk(min(2 * NEIGHBOURS_PROPOSED, strength.shape[1]))
        near, popular = (
            rows_of_items[items] * (strongest > 0),
            rows_of_items[self._resident.popular].expand(len(items), -1),
        )
        sources = (near, NEIGHBOURS_PROPOSED), (self._tastes.habits, OWN_PROPOSED), (popular, POPULAR_PROPOSED)
        return torch.cat([first(rows, holds(rows), most) for rows, most in sources], 1)

    def signals(self, tokens: Tensor, sets: Tensor, categories: Tensor, category_count: int, lifts: Tensor) -> Tensor:
        """[R, n, all the history's signals], for candidates with these ids and lists of categories."""
        resident, tastes = self._resident, self._tastes
        found = torch.searchsorted(resident.tokens, tokens)
        items = torch.where(resident.tokens[found] == tokens, resident.items[found], resident.count)
        found = torch.searchsorted(tastes.tokens, tokens)
        own = torch.where(tastes.tokens.gather(1, found) == tokens, found, tastes.tokens.shape[1] - 1)
        of_items = *self._sums.take_along_dim(items[None, None], 3), *self._best, self._like_disliked.gather(1, items)
        shares = self._category_shares(categories[tastes.category_sets], categories[sets], category_count)
        length = (tastes.own[1] > 0).sum(1, keepdim=True).float().expand(tokens.shape)
        facts = Facts._make(
            (*of_items, shares, *resident.figures[:, items], *tastes.own.take_along_dim(own[None], 2), length)
        )
        evidence = evidence_of(facts, torch)
        x = torch.stack(evidence, -1)
        logits = (x @ resident.first[:-1] + resident.first[-1]).relu_() @ resident.last + resident.bias
        derived = history_signals(affinity_of(logits, evidence, torch), lifts[sets], torch)
        return torch.cat([torch.stack(derived, -1), SOFT_GAIN * x], -1)

    def _spread(self, links: Sequence[Tensor], weights: Tensor, count: int) -> Tensor:
        """[sums, R, N + 1] from [sums, R, T]."""
        (starts, targets, strengths), items, width = links, self._tastes.items.flatten(), self._resident.count + 1
        lengths = starts[items + 1] - starts[items]
        sources = torch.repeat_interleave(lengths, output_size=count)
        places = torch.arange(count, device=items.device) + (starts[items + 1] - lengths.cumsum(0))[sources]
        sums = weights.new_zeros(len(weights), weights.shape[1] * width)
        cells = sources // weights.shape[2] * width + targets[places]
        return sums.index_add_(1, cells, weights.flatten(1)[:, sources] * strengths[places]).view(
            len(weights), -1, width
        )

    def _category_shares(self, own: Tensor, asked: Tensor, count: int) -> Tensor:
        """[2, R, n]. `own` and `asked` are numbers of categories, [R, T or n, a few]."""
        weights = self._tastes.decays[:2] * (self._tastes.own[0] > 0)
        votes = (weights[..., None] * (own != 0)).flatten(2)
        shares = votes.new_zeros(2, len(own), count).scatter_add_(2, own.flatten(1).expand(2, -1, -1), votes)
        found = shares.take_along_dim(asked.flatten(1)[None], 2).view(2, *asked.shape).sum(3)
        return found / (asked != 0).sum(2).clamp_min(1) / (weights.sum(2, keepdim=True) + 1)


def first(rows: Tensor, is_allowed: Tensor, most: int) -> Tensor:
    """Of each request's allowed rows the first `most`, in some order and padded with 0."""
    kept = rows * (is_allowed & (is_allowed.cumsum(1) <= most))
    return kept if most >= rows.shape[1] else kept.topk(most, sorted=False).values


def _starts(links: Links) -> Array:
    """With a row for item N, which has none."""
    return np.append(links.starts, links.starts[-1])
