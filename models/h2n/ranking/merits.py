"""From what the model says of a request's arms to the numbers that they are ordered by."""

from typing import NamedTuple

import numpy as np

from h2n.archive import unnest
from h2n.device import Array
from h2n.features.tokens import place_token
from h2n.model.departures import lift_keys, lifts, sums_of
from h2n.model.scorer import Scorer, Scores
from h2n.retrieval.candidates import Query
from h2n.retrieval.prior import Prior

# An item that the prior knows nothing for has a twentieth of the favourite's, so rewards can still raise it.
_LEAST_STRENGTH = 1 / 400
_FAVOURITES = 20
# Among such items the model's opinion decides, by less than any other difference.
_TIE_BREAK = 1e-3
# The bonus is this many standard deviations of the lift for each unit of `alpha`: two by default.
_DEVIATIONS_PER_ALPHA = 2 / 0.15


class Yardstick(NamedTuple):
    """Of a request's candidates: the greatest strength, and the mean log reward that the model gives the favourites."""

    strength: float
    opinion: float


class Merits(NamedTuple):
    """For each arm. The rest are for a request with a prior; model/departures.py explains them."""

    expected: Array
    bonus: Array
    score: Array
    priors: Array | None = None
    opinions: Array | None = None
    yardstick: Yardstick | None = None


def weigh(scorer: Scorer, query: Query, scores: Scores) -> Merits:
    if query.prior is not None:
        return _from_prior(scorer, query, query.prior, scores)
    score = scores.expected + scores.bonus if scorer.settings.tuning.exploit else scores.bonus
    if scores.fades is not None:
        score = score - (1 - scores.fades) * np.abs(score)
    return Merits(scores.expected, scores.bonus, score)


def _from_prior(scorer: Scorer, query: Query, prior: Prior, scores: Scores) -> Merits:
    arrays, mean_reward = scorer.snapshot.arrays, scorer.snapshot.totals.mean_reward
    strengths = prior.strengths(scores.rows).astype(np.float64)
    opinions = np.log(scores.expected.clip(0, 1).astype(np.float64) + mean_reward + 1e-6)
    if query.yardstick is None:
        favourites = np.argsort(-strengths, kind="stable")[:_FAVOURITES]
        yardstick = Yardstick(float(strengths[favourites[0]]) or 1.0, float(opinions[favourites].mean()))
    else:
        yardstick = Yardstick(*query.yardstick)
    opinions -= yardstick.opinion
    # The root, since a showing's chance to pay differs less between items than their strengths do.
    priors = np.sqrt(strengths / yardstick.strength + _LEAST_STRENGTH)
    priors *= 1 - (strengths == 0) * _TIE_BREAK / (1 + np.exp(opinions))

    place, ids = place_token(query.request.placement, prior.kind), scorer.catalog.items.tokens.host[:, 0][scores.rows]
    sums = sums_of(unnest("places", arrays), place)
    rate, keys = sums.rate(mean_reward), lift_keys(place, np.array([prior.anchor]), ids)
    lift, deviation = lifts(unnest("lifts", arrays), unnest("anchors", arrays), keys, rate)
    expected = rate * priors * np.exp(sums.trust * opinions) * lift
    # In proportion to the expected reward, so that until rewards differ it changes no order.
    bonus = expected * deviation * _DEVIATIONS_PER_ALPHA * scorer.settings.bonus_weight
    return Merits(expected, bonus, expected + bonus, priors, opinions, yardstick)
