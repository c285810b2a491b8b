"""Learning from a log how far to trust each piece of evidence.

Evidence that has seen its own label would be trusted blindly. So some users' latest events are held out, the network
learns to find those from what came before, and only then are the neighbours built from everything.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from h2n.catalog import CatalogView
from h2n.history.affinity import FEWEST_HITS, HistoryModel
from h2n.history.events import tastes_of
from h2n.history.evidence import EVIDENCE, Index, Lookup, Profile
from h2n.history.neighbours import build_neighbours
from h2n.runtime.arrays import Array
from h2n.runtime.device import CPU
from h2n.training.adam import Adam

_HELD_OUT_SHARE = 0.15
# Holding out from every user of a sparse log would leave neighbours much poorer than those that will serve.
_MOST_HELD_OUT_USERS = 4000
# One user in this many is also asked about as a newcomer, with their last few events or none.
_USERS_PER_NEWCOMER = 4
_NEWCOMER_EVENTS = 4
# The category filter and callers bring items that no evidence proposed.
_RANDOM_CANDIDATES = 20
_INPUTS = [name for name in EVIDENCE if name != "repulsion"]
_WIDTH = 32
_BATCH = 1024
_MOST_STEPS = 1000
_RATE = 0.01
# Log odds, for a log that is too small to fit.
_FIXED_BIAS = -4.0
_FIXED_WEIGHTS = {"similar_share": 1.0, "follows_share": 1.0, "category_share": 2.0, "popularity": 2.0}


def fit_history(histories: Sequence[Array], catalog: CatalogView, random: np.random.Generator) -> HistoryModel:
    x, taken = _held_out_examples(histories, catalog, random)
    if (hits := int(taken.astype(bool).sum())) < FEWEST_HITS:
        return HistoryModel(build_neighbours(histories, catalog), list(_FIXED_WEIGHTS), _fixed_network(), 0)
    taken /= taken.max()
    weights = _train(torch.from_numpy(x), torch.from_numpy(taken), min(_MOST_STEPS, 2 * hits), random)
    del x
    return HistoryModel(build_neighbours(histories, catalog), _INPUTS, weights, hits)


def _held_out_examples(
    histories: Sequence[Array], catalog: CatalogView, random: np.random.Generator
) -> tuple[Array, Array]:
    """The evidence for each candidate, and how strongly its user went on to take it: a view is less than a sale."""
    users = random.permutation(len(histories))[:_MOST_HELD_OUT_USERS].tolist()
    cuts = {user: _cut(histories[user]) for user in users}
    pasts = [history[: cuts.get(user)] for user, history in enumerate(histories)]
    if not catalog.count or not any(map(len, pasts)):
        return np.zeros((0, len(_INPUTS))), np.zeros(0)
    index, examples = Index(build_neighbours(pasts)), []
    for number, (user, cut) in enumerate(cuts.items()):
        past, future = pasts[user], histories[user][cut:]
        examples.append(_examples(past, future, index, catalog, random))
        if not number % _USERS_PER_NEWCOMER:
            latest = past[max(0, cut - random.integers(_NEWCOMER_EVENTS)) :]
            examples.append(_examples(latest, future, index, catalog, random))
    x, taken = map(np.concatenate, zip(*examples, strict=True))
    return x, taken


def _fixed_network() -> dict[str, Array]:
    """One unit, which its bias keeps active."""
    layers = {"first": [[*_FIXED_WEIGHTS.values()]], "first_bias": [1], "last": [1], "last_bias": [_FIXED_BIAS - 1]}
    return {name: np.array(values, np.float32) for name, values in layers.items()}


def _cut(history: Array) -> int:
    """A basket is not split if that can be helped: its items would predict each other, and not the next visit."""
    cut = len(history) - math.ceil(_HELD_OUT_SHARE * len(history))
    return int(history["time"].searchsorted(history["time"][cut])) or cut


def _examples(
    past: Array, future: Array, index: Index, catalog: CatalogView, random: np.random.Generator
) -> tuple[Array, Array]:
    profile, later = Profile(past, index, catalog), tastes_of(future)
    drawn = catalog.eligible_rows[random.integers(catalog.count, size=_RANDOM_CANDIDATES)]
    # What is sold out today was not then, so it still teaches.
    rows = np.unique(np.append(profile.proposals(lambda rows: rows != 0), drawn))
    evidence = profile.evidence(rows)
    taken = np.append(later.weights.clip(0), np.float32(0))[Lookup(catalog.items.rows(later.ids))(rows)]
    return np.array([getattr(evidence, name) for name in _INPUTS], np.float32).T, taken


def _train(x: torch.Tensor, taken: torch.Tensor, steps: int, random: np.random.Generator) -> dict[str, Array]:
    """Logistic loss, on standardised inputs. The weights that it returns take them as they are."""
    mean, deviation, inputs = x.mean(0), x.std(0) + 0.01, x.shape[1]
    x.sub_(mean).div_(deviation)
    start = {
        "first": random.normal(0, (3 * inputs) ** -0.5, (_WIDTH, inputs)),
        "first_bias": np.zeros(_WIDTH),
        "last": random.normal(0, (3 * _WIDTH) ** -0.5, _WIDTH),
        "last_bias": np.array([taken.mean().logit(1e-3)]),
    }
    adam = Adam({name: array.astype(np.float32) for name, array in start.items()}, CPU)
    first, first_bias, last, last_bias = adam.values.values()
    for step in range(steps):
        batch = torch.from_numpy(random.integers(len(x), size=_BATCH))
        some = x[batch]
        hidden = torch.addmm(first_bias, some, first.T).relu_()
        errors = ((hidden @ last + last_bias).sigmoid_() - taken[batch]) / _BATCH
        by_hidden = errors.outer(last).mul_(hidden.sign())
        slopes = by_hidden.T @ some, by_hidden.sum(0), errors @ hidden, errors.sum()
        for gradient, slope in zip(adam.gradients.values(), slopes, strict=True):
            gradient.copy_(slope)
        adam.step(_RATE * (1 - step / steps))
    first /= deviation
    first_bias -= first @ mean
    return adam.export()
