"""From what the model says of a request's arms to the numbers that they are ordered by."""

from typing import NamedTuple

import numpy as np

from h2n.encoding.tokens import place_token
from h2n.model.fading import faded
from h2n.model.reranking import lift_keys, lifts, sums_of
from h2n.retrieval.candidates import Query
from h2n.retrieval.prior import Prior
from h2n.runtime.arrays import Array, unnest
from h2n.scoring.scorer import Scorer, Scores
from h2n.slate.boosts import boost_factors, boosted
from h2n.slate.ties import levelled

# An item that the prior knows nothing for has a twentieth of the favourite's, so rewards can still raise it.
_LEAST_STRENGTH = 1 / 400
_FAVOURITES = 20
# Among such items the arm network decides, by less than any other difference.
_TIE_BREAK = 1e-3
# The bonus is this many standard deviations of the lift for each unit of `alpha`: two by default.
_DEVIATIONS_PER_ALPHA = 2 / 0.15
# An untrained model without a bonus scores everything 0, and boosts should still order that.
_NEARLY_NOTHING = 1e-12


class Normaliser(NamedTuple):
    """Of a request's candidates: the greatest strength, and the mean log reward that the model gives the favourites."""

    strength: float
    log_ratio: float


class FinalScores(NamedTuple):
    """For each arm. The three after `score` are for a request with a prior; model/reranking.py explains them."""

    expected: Array
    bonus: Array
    score: Array
    priors: Array | None = None
    log_ratios: Array | None = None
    normaliser: Normaliser | None = None
    # For a request with boosts or an objective: what they multiplied each score by, and the score before that.
    factors: Array | None = None
    unboosted: Array | None = None


def final_scores(scorer: Scorer, query: Query, scores: Scores) -> FinalScores:
    final = (
        _from_model(scorer, query, scores) if query.prior is None else _from_prior(scorer, query, query.prior, scores)
    )
    factors, history = boost_factors(query.pool.catalog, query.request, scores.rows), scorer.snapshot.history
    if query.worth is not None and history is not None and history.is_fitted and query.request.base_scores is None:
        final = final._replace(score=_as_chances(final, scores.matrix[:, -1]))
    if query.last is not None:
        final = final._replace(score=_below_the_others(final.score, is_last := np.isin(scores.rows, query.last), query))
    if query.worth is not None:
        worth = query.worth.of(scores.rows)
        worth = worth if query.last is None else np.where(is_last, worth.min(), worth)
        factors = worth if factors is None else factors * worth
    if factors is None:
        return final
    return final._replace(score=boosted(final.score, factors), factors=factors, unboosted=final.score)


def level_scores(*parts: FinalScores) -> Array:
    """For the arms of one request's passes, numbers in the order of their scores that are equal where those tie."""
    scores = np.concatenate([each.score if each.unboosted is None else each.unboosted for each in parts])
    # A prior's scores are products, and may all be tiny, so they tie only by their ratio.
    level = levelled(scores) if parts[0].priors is None else np.exp(levelled(np.log(scores)))
    if not (factors := [each.factors for each in parts if each.factors is not None]):
        return level
    return boosted(np.where(level == 0, _NEARLY_NOTHING, level), np.concatenate(factors))


def _as_chances(final: FinalScores, shares_kept: Array) -> Array:
    """A score leaves every item room to be tried. Times a price, that alone would put the dearest long shots first."""
    if final.priors is None:
        scores: Array = faded(final.expected.clip(_NEARLY_NOTHING) * (1 + final.bonus), shares_kept)
    else:
        scores = final.score * (final.priors - _LEAST_STRENGTH / final.priors).clip(_TIE_BREAK)
    return scores


def _below_the_others(scores: Array, is_last: Array, query: Query) -> Array:
    best, worst = scores.max(where=is_last, initial=-np.inf), scores.min(where=~is_last, initial=np.inf)
    # By a margin, as scores that are close tie.
    if query.prior is None:
        return np.where(is_last, scores - max(0, best - worst + _TIE_BREAK), scores)
    return np.where(is_last, scores * min(1, worst / best / 2), scores) if best > 0 else scores


def _from_model(scorer: Scorer, query: Query, scores: Scores) -> FinalScores:
    score = scores.expected + scores.bonus if scorer.settings.tuning.exploit else scores.bonus
    if query.request.user_id is not None:
        score = faded(score, scores.matrix[:, -1])
    return FinalScores(scores.expected, scores.bonus, score)


def _from_prior(scorer: Scorer, query: Query, prior: Prior, scores: Scores) -> FinalScores:
    arrays, mean_reward = scorer.snapshot.arrays, scorer.snapshot.totals.mean_reward
    strengths = prior.strengths(scores.rows, scores.matrix).astype(np.float64)
    log_ratios = np.log(scores.expected.clip(0, 1).astype(np.float64) + mean_reward + 1e-6)
    if query.normaliser is None:
        favourites = np.argsort(-strengths, kind="stable")[:_FAVOURITES]
        normaliser = Normaliser(float(strengths[favourites[0]]) or 1.0, float(log_ratios[favourites].mean()))
    else:
        normaliser = Normaliser(*query.normaliser)
    log_ratios -= normaliser.log_ratio
    # The root, since a showing's chance to pay differs less between items than their strengths do.
    priors = np.sqrt(strengths / normaliser.strength + _LEAST_STRENGTH)
    priors *= 1 - (strengths == 0) * _TIE_BREAK / (1 + np.exp(log_ratios))

    place, ids = place_token(query.request.placement, prior.kind), scorer.catalog.items.tokens.host[:, 0][scores.rows]
    sums = sums_of(unnest("places", arrays), place)
    rate, keys = sums.rate(mean_reward), lift_keys(place, np.array([prior.anchor]), ids)
    lift, deviation = lifts(unnest("lifts", arrays), unnest("anchors", arrays), keys, rate)
    expected = rate * priors * np.exp(sums.model_weight * log_ratios) * lift
    # In proportion to the expected reward, so that until rewards differ it changes no order.
    bonus = expected * deviation * _DEVIATIONS_PER_ALPHA * scorer.settings.bonus_weight
    return FinalScores(expected, bonus, expected + bonus, priors, log_ratios, normaliser)
