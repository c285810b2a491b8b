"""What another policy would have earned, from a log with true probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.intervals import Interval, t_quantile

MIN_EFFECTIVE_SAMPLES = 100
MIN_EFFECTIVE_REWARDS = 10
MIN_UNITS = 30


@dataclass(frozen=True)
class Estimates:
    """Mean reward per shown item. `difference` is the best estimate at hand minus `logged`, on the same rows."""

    logged: Interval
    ips: Interval
    snips: Interval | None  # None when the target never agrees with the log
    doubly_robust: Interval | None  # None without predictions
    difference: Interval | None
    samples: int
    effective_samples: float
    mean_weight: float
    warnings: tuple[str, ...]  # empty when the log supports the answer


def estimate(
    rewards: ArrayLike,
    probabilities: ArrayLike,
    target_probabilities: ArrayLike,
    *,
    predictions: ArrayLike | None = None,
    target_predictions: ArrayLike | None = None,
    units: ArrayLike | None = None,
) -> Estimates:
    """Every argument has one entry per shown item.

    `probabilities` and `target_probabilities` are the chances that the logging policy and the target show that item
    there. For the doubly robust estimate, `predictions` are a model's expected rewards for the shown item and
    `target_predictions` for the target's choice; that model must not have seen these rewards. Rows with the same
    value in `units`, such as a user id, are not taken as independent.
    """
    reward = _column(rewards, "rewards", None)
    size = len(reward)
    logging = _column(probabilities, "probabilities", size)
    target = _column(target_probabilities, "target_probabilities", size)
    if not ((logging > 0) & (logging <= 1 + 1e-6)).all():
        raise InvalidInput("probabilities", "must be above 0 and at most 1")
    if not ((target >= 0) & (target <= 1 + 1e-6)).all():
        raise InvalidInput("target_probabilities", "must be from 0 to 1")
    if (predictions is None) != (target_predictions is None):
        raise InvalidInput("predictions", "and target_predictions must be given together")
    if units is not None and np.shape(units) != (size,):
        raise InvalidInput("units", f"must have {size} entries, as rewards has")
    groups = np.arange(size) if units is None else np.unique(np.asarray(units), return_inverse=True)[1]

    weights = target / logging
    best = snips = doubly_robust = None
    if weights.any():
        value = weights @ reward / weights.sum()
        best = value + weights * (reward - value) / weights.mean()  # the ratio, linearised
        snips = _interval(best, groups)
    if predictions is not None and target_predictions is not None:
        errors = reward - _column(predictions, "predictions", size)
        best = _column(target_predictions, "target_predictions", size) + weights * errors
        doubly_robust = _interval(best, groups)
    return Estimates(
        logged=_interval(reward, groups),
        ips=_interval(weights * reward, groups),
        snips=snips,
        doubly_robust=doubly_robust,
        difference=None if best is None else _interval(best - reward, groups),
        samples=size,
        effective_samples=_effective_count(weights),
        mean_weight=float(weights.mean()),
        warnings=tuple(_warnings(reward, weights, groups)),
    )


def _column(values: ArrayLike, field: str, size: int | None) -> Floats:
    try:
        column = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InvalidInput(field, "must be numbers") from None
    if column.ndim != 1 or len(column) == 0 or not np.isfinite(column).all():
        raise InvalidInput(field, "must be a list of finite numbers, and not empty")
    if size is not None and len(column) != size:
        raise InvalidInput(field, f"has {len(column)} entries, but rewards has {size}")
    return column


def _effective_count(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted rows would be as informative."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _interval(terms: Floats, groups: Ints) -> Interval:
    """The mean of `terms`, with a variance over groups.

    Importance weights are skewed: a sample that lacks the rare large ones has both a low mean and a low variance.
    So the interval is a score interval, whose variance grows toward the long tail as the third moment says it does.
    """
    mean = float(terms.mean())
    shares = np.bincount(groups, terms - mean) / len(terms)
    count = len(shares)
    if count < 2:
        return Interval(mean, None, None)
    variance = float(shares @ shares)
    if variance < 1e-30:
        return Interval(mean, mean, mean)
    quantile = t_quantile(count - 1)
    shift = quantile**2 * float((shares**3).sum()) / variance / 2
    margin = (quantile**2 * variance * count / (count - 1) + shift**2) ** 0.5
    return Interval(mean, mean + shift - margin, mean + shift + margin)


def _warnings(rewards: Floats, weights: Floats, groups: Ints) -> list[str]:
    warnings = []
    effective = _effective_count(weights)
    if effective < MIN_EFFECTIVE_SAMPLES:
        warnings.append(
            f"The effective sample size is {effective:.0f}, under {MIN_EFFECTIVE_SAMPLES}: the log seldom shows what "
            "this policy would. Log more rounds, or raise epsilon."
        )
    informative = _effective_count(weights * (rewards != np.median(rewards)))
    if informative < MIN_EFFECTIVE_REWARDS:
        warnings.append(
            f"The estimates rest on about {informative:.0f} rewards that differ from the usual one, under "
            f"{MIN_EFFECTIVE_REWARDS}, so their intervals may be too narrow."
        )
    weight = _interval(weights, groups)
    if weight.low is not None and weight.high is not None:
        slack = 0.01 + (weight.high - weight.low) / 4  # about three standard errors, so that chance seldom warns
        if not weight.low - slack <= 1 <= weight.high + slack:
            warnings.append(
                f"The mean importance weight is {weight.value:.2f}, and should be near 1. This policy shows items "
                "that the log never does, or the logged probabilities are wrong."
            )
    if groups.max() + 1 < MIN_UNITS:
        warnings.append(f"The log has only {groups.max() + 1} independent users or rounds, under {MIN_UNITS}.")
    return warnings
