"""False wins under daily looks, and the users needed to find a true 10%.

    python -m benchmarks.quality.peeking DATA_FOLDER

Users join over 100 days and keep coming back, some far more often than others. Each is one of the gift shop's
customers, whose real order values they draw from. "One look" is a 95% t interval on the same standard error, without a
cap or past spending.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.quality.revenue import read_lines
from h2n.evaluation import lift, per_user
from h2n.evaluation.intervals import t_quantile

LOOKS, DAYS_BEFORE, SLOTS = 100, 365, 5
VISITS_A_DAY, CLICK_RATE, ORDERS_A_VISIT = 0.1, 0.05, 0.03
USERS_FOR_A_GAIN = {"reward per slot": 40_000, "reward per user": 60_000, "revenue": 200_000}


def one_look(error, freedom, *_):
    return t_quantile(freedom) * error


def cells_of(y, x):
    """As `per_user.cell_of` gives them, for many users at once."""
    y_bins, x_bins = (np.ceil(np.log2(each.clip(2.0**per_user.NOTHING))).astype(int) + 64 for each in (y, x))
    sums = np.array([np.bincount(y_bins * 128 + x_bins, each) for each in (None, y, x, y * y, x * x, x * y)]).T
    return {(key // 128 - 64, key % 128 - 64): sums[key].tolist() for key in np.flatnonzero(sums[:, 0]).tolist()}


def looks(orders, measure, users, gain, seed):
    """For each day, the lift's interval at any time and for one look. Odd users get the variant with the `gain`."""
    random = np.random.default_rng(seed)
    joined, gains = np.arange(users) * LOOKS // users, 1 + gain * (np.arange(users) % 2)
    rates, customers = random.gamma(1, VISITS_A_DAY, users), random.integers(len(orders.starts) - 1, size=users)
    visitors = np.append(np.arange(users), np.repeat(np.arange(users), random.poisson(rates * (LOOKS - joined))))
    days = np.append(joined, random.integers(joined[visitors[users:]], LOOKS))
    before = np.repeat(np.arange(users), random.poisson(rates * DAYS_BEFORE * ORDERS_A_VISIT))
    x, y, slots = np.bincount(before, orders.draw(customers[before], random), users), np.zeros(users), np.zeros(users)
    if measure == "revenue":
        amounts = orders.draw(customers[visitors], random) * (
            random.random(len(days)) < ORDERS_A_VISIT * gains[visitors]
        )
    else:
        amounts = random.binomial(SLOTS, (random.beta(1, 1 / CLICK_RATE - 1, users) * gains)[visitors].clip(max=1))
    buckets = random.integers(lift.BUCKETS, size=users)
    for day in range(LOOKS):
        y += np.bincount(visitors[days == day], amounts[days == day], users)
        slots += np.bincount(visitors[days == day], minlength=users) * SLOTS
        sides = [slice(side, joined.searchsorted(day, "right"), 2) for side in (0, 1)]
        counts = slots if measure == "reward per slot" else np.ones(users)
        sums = [
            zip(*(np.bincount(buckets[side], each[side]).tolist() for each in (counts, y)), strict=True)
            for side in sides
        ]
        control, treated = (dict(enumerate(each)) for each in sums)
        with patch.object(lift, "anytime_margin", one_look):
            old = lift.estimate_lift(treated, control)
        if measure == "reward per slot":
            yield lift.estimate_lift(treated, control), old
        else:
            yield per_user.compare([cells_of(y[side], x[side]) for side in sides]).lifts[0], old


class Orders:
    def __init__(self, values, counts):
        self.values, self.starts = values, np.append(0, np.cumsum(counts))

    def draw(self, customers, random):
        return self.values[random.integers(self.starts[customers], self.starts[customers + 1])]


def signs(*arguments):
    """[looks, 2]: 1 where an interval is above zero, and -1 where it is below."""
    return [
        [each.enough_data and int(each.low > 0) - int(each.high < 0) for each in pair] for pair in looks(*arguments)
    ]


def users_by(share, users):
    return f"{(np.argmax(share >= 0.8) + 1) * users // LOOKS:,}" if share.max() >= 0.8 else f"over {users:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--runs", type=int, default=1000, help="of equal variants; a twentieth as many have a true gain"
    )
    parser.add_argument("--measures", nargs="+", choices=USERS_FOR_A_GAIN, default=list(USERS_FOR_A_GAIN))
    options = parser.parse_args()
    values = read_lines(options.data).groupby(["user_id", "time"]).value.sum()
    orders = Orders(values.to_numpy(), values.groupby("user_id").size())
    for measure in options.measures:
        equal = np.array([signs(orders, measure, 10_000, 0, seed) for seed in range(options.runs)], bool)
        print(
            "{}: false wins {:.1%}, and for one look {:.1%}".format(measure, *equal.any(axis=1).mean(axis=0)),
            flush=True,
        )
        users = USERS_FOR_A_GAIN[measure]
        won = np.array([signs(orders, measure, users, 0.1, seed) for seed in range(options.runs // 20)]) > 0
        shares = np.maximum.accumulate(won[..., 0], axis=1).mean(axis=0), won[..., 1].mean(axis=0)
        anytime, once = (users_by(each, users) for each in shares)
        print(f"  10% is found 4 times in 5 by {anytime} users, or in one look at {once}", flush=True)


if __name__ == "__main__":
    main()
