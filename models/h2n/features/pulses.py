"""What everyone does with an item, and how old it is."""

import numpy as np

from h2n.features.declaring import Pair, feature
from h2n.history.activity import (
    DAILY,
    DAY,
    FIRST_TIME,
    KINDS,
    LIVES,
    NOW,
    PULSES,
    RATES,
    REAL_NOW,
    SPANS,
    STRONGEST,
    VIEWS_PER_PURCHASE,
)
from h2n.history.events import STRONG_WEIGHT
from h2n.history.tables import PERSONAL
from h2n.history.tastes import USER_EVENTS
from h2n.runtime.compiled.lanes import f32, inlined, power_of_two, u64

_TEN_YEARS = 3650 * DAY
_FEWEST_SURGING, _SURGE_SHARE = 20, 0.3
_SHARE_SCALE = 1000  # a share starts to tell at about one in so many
_MONTH, _KIND_WEIGHTS = SPANS.index("30d"), np.array([1, 0.05, 0.01], np.float32)
PULSE_NAMES = [f"{kind}_{span}" for kind in KINDS for span in SPANS]


@inlined
def _pulse(pair: Pair, column: int) -> float:
    stored: float = pair.tables.activity.pulses[pair.item, column]
    return stored * power_of_two(-pair.idle * RATES[column % LIVES])


@inlined
def _figure(pair: Pair, column: int) -> float:
    figures = pair.tables.neighbours.figures
    return f32(figures[min(pair.item, u64(len(figures) - 1)), column])


@feature(
    PULSE_NAMES,
    prior={
        "strong_1d": 0.05,
        "strong_30d": 0.1,
        "strong_ever": 0.05,
        "weak_1d": 0.05,
        "weak_ever": 0.05,
        "first_1d": 0.02,
    },
    scale=_SHARE_SCALE,
)
def share(pair: Pair, column: int) -> float:
    """Of all items' pulse. It stays put when traffic grows.

    One user is a large share of any small total, and anyone can send an event. So the other kind sets a floor to the
    total of a kind that the log all but lacks, and one user is left out, in so far as one alone would tell.
    Strong pulses of over a day count everyone, as a small log has little else to go by.
    """
    scales, life = pair.user.pulse_scales, column % LIVES
    floor = scales[LIVES + life] * f32(VIEWS_PER_PURCHASE) if column < LIVES else scales[life]
    of_one = min(scales[column], floor)
    left_out = min(f32(column >= LIVES or life <= DAILY), f32(_SHARE_SCALE) * of_one)
    return f32(max(_pulse(pair, column) - left_out, f32(0)) * of_one)


@feature(scale=_SHARE_SCALE, prior=0.4)
def share_for_strangers(pair: Pair) -> float:
    """With nothing else to go by, an item's chance is about its share. A small log has few strangers to learn that."""
    if pair.user.tastes.of_user[USER_EVENTS]:
        return f32(0)
    own = total = f32(0)
    for kind in range(len(KINDS)):
        own += max(_pulse(pair, kind * LIVES + _MONTH) - f32(1), f32(0)) * _KIND_WEIGHTS[kind]  # one user says nothing
        total += _KIND_WEIGHTS[kind] / pair.user.pulse_scales[kind * LIVES + _MONTH]
    return own / total


@feature(scale=30, prior=3.0, is_learned=False)
def surge(pair: Pair) -> float:
    """How far its share of the last minutes' users, less its usual share, is beyond what most logs ever show."""
    pulses, user = pair.tables.activity.pulses[pair.item], pair.user
    if pulses[0] + pulses[LIVES] + pulses[2 * LIVES] < _FEWEST_SURGING or user.relation != PERSONAL:
        return f32(0)
    found = f32(0)
    # Views count only on a site that has nothing stronger, as anyone can send them.
    for first in range(0, LIVES if pair.tables.activity.state[STRONGEST] >= STRONG_WEIGHT else PULSES, LIVES):
        ever = first + LIVES - 1
        found = max(found, f32(_pulse(pair, first) * user.pulse_scales[first] - pulses[ever] * user.pulse_scales[ever]))
    return max(found - f32(_SURGE_SHARE), f32(0))


@feature()
def recent_users(pair: Pair) -> float:
    """By the order of events and not their time, which some logs lack."""
    return _figure(pair, 1)


@feature(scale=10)
def liking(pair: Pair) -> float:
    return f32(_figure(pair, 2))


@feature(scale=20)
def retaking(pair: Pair) -> float:
    """Milk is bought again, and a mop is not."""
    return _figure(pair, 3)


@feature()
def youth(pair: Pair) -> float:
    """The younger, the higher. It is 0 for an item with no date and no events."""
    log, published = pair.tables.activity, pair.tables.catalog.published[pair.row]
    has_events = log.last_events[pair.item] > 0
    age = max(
        (log.state[NOW] - log.pulses[pair.item, FIRST_TIME]) * has_events,
        (log.state[REAL_NOW] - published) * (published != 0),
    )
    return float(_TEN_YEARS / (age + pair.user.pause + 600) * (has_events or published != 0))


@feature(scale=63)
def staleness(pair: Pair) -> float:
    """A pause that counts as a day may have lasted weeks, so what was hot before it may be over."""
    return pair.user.staleness
