"""The half-life of "trending" that suits a log: the one whose top ten best foretold what was taken next."""

import numpy as np

from h2n.history.activity import DAY, HALF_LIVES
from h2n.history.log import Log
from h2n.runtime.arrays import largest

# Beyond a month it would be a list of bestsellers.
_TRIED = np.array([seconds for seconds in HALF_LIVES.values() if seconds <= 30 * DAY])
_MOMENTS, _MOST_FORETOLD, _FEWEST_EVENTS = 100, 100, 1000
_DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
# Half-lives within this share of the best do as well, and of those the nearest to a day is taken.
_NOISE = 0.03


def suited_half_life(log: Log) -> float:
    # Only a user's first event with an item, or their view would foretell their purchase, and the shortest would win.
    taken = np.flatnonzero((log.weights > 0) & (log.tastes()[0] == 0))
    if len(taken) < _FEWEST_EVENTS:
        return DAY
    taken = taken[np.argsort(log.times[taken], kind="stable")]
    (tokens, items), times = np.unique(log.tokens[taken], return_inverse=True), log.times[taken]
    pulses, gains, start = np.zeros((len(_TRIED), len(tokens))), np.zeros(len(_TRIED)), 0
    for end in np.linspace(len(items) // 2, len(items), _MOMENTS, endpoint=False, dtype=int).tolist():
        ages, passed = times[end - 1] - times[start:end], times[end - 1] - times[max(start, 1) - 1]
        foretold = items[end : end + _MOST_FORETOLD]
        for number, (pulse, half_life) in enumerate(zip(pulses, _TRIED, strict=True)):
            pulse *= np.exp2(-passed / half_life)
            pulse += np.bincount(items[start:end], np.exp2(-ages / half_life), len(tokens))
            best = largest(pulse, len(_DISCOUNTS))
            gains[number] += (best[np.argsort(-pulse[best]), None] == foretold).sum(axis=1) @ _DISCOUNTS[: len(best)]
        start = end
    good = _TRIED[gains >= (1 - _NOISE) * gains.max()]
    return float(good[abs(np.log(good / DAY)).argmin()])
