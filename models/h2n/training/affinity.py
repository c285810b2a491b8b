"""From a log to its `HistoryModel`: the neighbours, the activity, and the network that weighs their features."""

import numpy as np
import torch
from torch import Tensor, nn

from h2n.catalog import CatalogView
from h2n.features.affinity import PRIORS, Affinity, layers_of, prior_weights
from h2n.features.matrix import FEATURES, NAMES, describe
from h2n.history.activity import Activity
from h2n.history.log import Log
from h2n.history.neighbours import build_neighbours
from h2n.history.values import item_values
from h2n.history.view import HistoryView
from h2n.model.history import FEWEST_HITS, HistoryModel
from h2n.retrieval.gather import proposals
from h2n.retrieval.pool import Pool
from h2n.runtime.arrays import Array
from h2n.training.adam import Adam
from h2n.training.examples import Examples, replay
from h2n.training.half_life import suited_half_life

# With the two units that carry the linear term, they fill whole vectors.
WIDTH = 30
BATCH, MOST_STEPS, FEWEST_STEPS, EPOCHS = 64, 3500, 50, 16
RATE = 0.02
# The share of hidden units that an example goes without. What is left depends less on the replayed stretch.
DROPOUT = 0.15
# The pull toward the prior weights, in examples.
RIDGE = 3.0
# A softmax over the candidates learns their order. This much of a Poisson loss beside it makes affinities chances.
CALIBRATION = 0.1
# Any item has some chance, though a small log may never show it.
LEAST_LABEL = 1e-4
# Features are in doublings, and the network starts best with inputs of about 1.
SCALE = 2.0
# Few examples reach beyond this quantile of a feature and a doubling more, so the network cannot know what it means.
SEEN_QUANTILE, MARGIN, _NO_BOUND = 0.99, 1.0, 1e6
_MOST_LOG_SUM = 20
_TYPICAL_USERS, _TYPICAL_SLOTS = 100, 5


def fit_history(
    log: Log, catalog: CatalogView, now: float, random: np.random.Generator, senders: Array | None = None
) -> HistoryModel:
    """`senders` are the tokens under which the activity knows each event's user, if those are not the log's."""
    log = log.resolved(catalog.items.aliases)
    repeats_up_to, hits, weights = log.repeats_up_to(), 0, prior_weights()
    if len(log.users) >= FEWEST_HITS and catalog.items.row_of:
        examples = replay(log, catalog, repeats_up_to, now, random)
        if (found := int(np.count_nonzero(examples.labels))) >= FEWEST_HITS:
            hits, weights = found, train(examples, random)
        del examples
    neighbours, affinity = build_neighbours(log, catalog), Affinity(NAMES, weights)
    activity = Activity.of_items(neighbours.ids, neighbours.tokens, len(log.users))
    activity.add(log if senders is None else log._replace(users=senders), now)
    typical = _typical_affinity(log, HistoryView(neighbours, activity, catalog), catalog, affinity, repeats_up_to)
    half_life, values = suited_half_life(log), item_values(log, activity, catalog)
    return HistoryModel(neighbours, activity, weights, NAMES, hits, typical, repeats_up_to, now, half_life, values)


class Network(nn.Module):
    """Log odds: a linear term that starts at the features' priors, and a hidden layer that starts at nothing."""

    def __init__(self, priors: Tensor, bias: float, random: np.random.Generator) -> None:
        super().__init__()
        self.priors = priors
        self.first = nn.Parameter(torch.tensor(random.normal(0, len(priors) ** -0.5, (len(priors), WIDTH))).float())
        self.first_bias, self.last = nn.Parameter(torch.zeros(WIDTH)), nn.Parameter(torch.zeros(WIDTH))
        self.linear, self.bias = nn.Parameter(priors.clone()), nn.Parameter(torch.tensor(bias))

    def forward(self, x: Tensor, kept: Tensor) -> Tensor:
        """`x` is [examples, candidates, features]. An example's candidates share their dropout, as they are ranked."""
        hidden = torch.addmm(self.first_bias, x.flatten(0, 1), self.first).relu_().view(*x.shape[:2], WIDTH)
        return (hidden @ (kept * self.last)[..., None])[..., 0] + x @ self.linear + self.bias

    def penalty(self) -> Tensor:
        return self.first.square().sum() + self.last.square().sum() + (self.linear - self.priors).square().sum()


@torch.enable_grad()
def train(examples: Examples, random: np.random.Generator) -> dict[str, Array]:
    seen = _seen(examples)
    is_used = np.array([each.is_learned for each in FEATURES]) & (seen[1] > 0)
    used, margins = torch.from_numpy(np.flatnonzero(is_used)), np.where(is_used, MARGIN, _NO_BOUND)
    bounds = (seen + np.stack([-margins, margins])).astype(np.float32)
    (x, labels, stands_for, weights), (low, high) = map(torch.from_numpy, examples), torch.from_numpy(bounds)[:, used]
    x, priors = x[..., used], torch.from_numpy(PRIORS)
    mean = x[: 16 * BATCH][stands_for[: 16 * BATCH] > 0].float().clamp(low, high).mean(0)
    # Affinity is the chance of being the very next item, so the items of a basket share one label.
    sizes = ((labels > 0) * stands_for).sum(1).clamp_min(1)
    targets, chances = (labels / sizes[:, None] + LEAST_LABEL) * stands_for, (weights * sizes.sqrt()).double().numpy()
    totals, offsets = targets.sum(1), stands_for.clamp_min(1e-30).log()
    network = Network(priors[used] * SCALE, float((totals.sum() / stands_for.sum()).log()), random)
    optimiser, steps = Adam(list(network.parameters())), min(MOST_STEPS, FEWEST_STEPS + EPOCHS * len(x) // BATCH)
    # Drawing examples by their weights makes steadier steps than weighting their losses.
    for step, batch in enumerate(torch.from_numpy(random.choice(len(x), (steps, BATCH), p=chances / chances.sum()))):
        kept = torch.from_numpy(random.random((BATCH, WIDTH)) > DROPOUT) / (1 - DROPOUT)
        logits = network(x[batch].float().clamp_(low, high).sub_(mean).div_(SCALE), kept)
        log_sums = (logits + offsets[batch]).logsumexp(1)
        of_order = totals[batch] * log_sums - (targets[batch] * logits).sum(1)
        of_level = log_sums.clamp_max(_MOST_LOG_SUM).exp() - totals[batch] * log_sums.clamp_max(_MOST_LOG_SUM)
        loss = (of_order + CALIBRATION * of_level).mean() + RIDGE / len(x) * network.penalty()
        optimiser.step(torch.autograd.grad(loss, optimiser.parameters), RATE * (1 - step / steps))
    with torch.no_grad():  # the weights that are kept take the features as they are
        first, linear = torch.zeros(len(NAMES), WIDTH), priors.clone()
        first[used], linear[used] = network.first / SCALE, network.linear / SCALE
        first_bias, bias = network.first_bias - mean @ first[used], float(network.bias - mean @ linear[used])
    layers = layers_of(first.numpy(), first_bias.numpy(), network.last.detach().numpy(), linear.numpy(), bias)
    return layers | {"bounds": bounds}


def _seen(examples: Examples) -> Array:
    """[2, features]: their ranges. Examples count by their weights, so a burst of doubtful visitors sets no record."""
    x = torch.from_numpy(examples.x)
    ends = np.stack([-x.amin(1).float().numpy(), x.amax(1).float().numpy()])
    found: Array = np.quantile(ends, SEEN_QUANTILE, axis=1, weights=examples.weights, method="inverted_cdf")
    return found * [[-1], [1]]


def _typical_affinity(
    log: Log, view: HistoryView, catalog: CatalogView, affinity: Affinity, repeats_up_to: float
) -> float:
    best, bounds = [np.zeros(0)], log.bounds()
    for user in range(len(bounds) - 2, -1, -((len(bounds) - 1) // _TYPICAL_USERS + 1)):
        own = log.take(slice(*bounds[user : user + 2]))
        profile = view.of_user(own.ids, own.tokens, own.weights, own.times, view.activity.clock.shown)
        rows = proposals(profile, Pool(catalog, None, profile.rows[own.weights > repeats_up_to], False, 0))
        best.append(np.sort(affinity(describe(profile, rows)))[-_TYPICAL_SLOTS:])
    found = np.concatenate(best)
    return max(float(found.mean()), 1e-4) if len(found) else 0.01
