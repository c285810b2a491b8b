"""Where the past of a log ends, and whether taking an item again counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from h2n.evaluation.arrays import Ints
from h2n.evaluation.event_log import DAY, EventLog

USUAL_SHARE, USUAL_DAYS = 0.2, 14


@dataclass(frozen=True)
class Rules:
    """The future is the last `days` of the log if they are given, and otherwise the last `share` of each user."""

    share: float = USUAL_SHARE
    days: float | None = None
    repeats: bool = False


def choose_rules(
    log: EventLog, share: float | None = None, days: float | None = None, repeats: bool | None = None
) -> Rules:
    """What is left out follows from the log."""
    log.check_future(share, days)
    if repeats is None:
        repeats = log.has_repeats
    if share is None and days is None and repeats and log.times is not None:
        recent = np.mean(log.times > log.times.max() - USUAL_DAYS * DAY)
        days = USUAL_DAYS if 0.05 <= recent <= 0.25 else None
    return Rules(share or USUAL_SHARE, days, repeats)


def describe(log: EventLog, rules: Rules) -> list[str]:
    if rules.days is not None:
        future = f"the last {rules.days:g} days"
    elif log.times is None:
        future = f"a random {100 * rules.share:g}% of each user's events, since the log has no usable times"
    else:
        future = f"the last {100 * rules.share:g}% of each user's events"
    again = "Taking an item again counts" if rules.repeats else "What a user already has is excluded"
    return [f"The future is {future}.", f"{again} ({log.repeated_share:.0%} of the events are repeats)."]


def split(log: EventLog, rules: Rules, random: np.random.Generator) -> tuple[EventLog, EventLog]:
    """The past and the future, oldest first. Ties in time, and a log without times, are ordered at random."""
    log = log.take(random.permutation(len(log)))
    if log.times is not None:
        log = log.take(np.argsort(log.times, kind="stable"))
    if rules.days is not None and log.times is not None:
        later = log.times > log.times[-1] - rules.days * DAY
    else:
        counts = np.bincount(log.users)[log.users]
        held_out = np.minimum(np.maximum(np.rint(rules.share * counts), 1), counts - 1)
        later = _places(log.users) >= counts - held_out
    return log.take(np.flatnonzero(~later)), log.take(np.flatnonzero(later))


def settled_past(past: EventLog, future: EventLog) -> EventLog:
    """The events that are in the past however ties are broken, in an order that does not depend on that either."""
    if past.times is None or future.times is None:
        return past.take(np.arange(0))
    ends = np.full(len(past.user_ids), np.inf)
    np.minimum.at(ends, future.users, future.times)
    order = np.lexsort((past.pairs(), past.times))
    return past.take(order[(past.times < ends[past.users])[order]])


def validation_rules(past: EventLog, rules: Rules) -> Rules:
    """The same cut again, unless that many days would take most of the past."""
    if rules.days is None or past.times is None or np.mean(past.times > past.times.max() - rules.days * DAY) <= 0.5:
        return rules
    return replace(rules, days=None)


def _places(users: Ints) -> Ints:
    """How many earlier events each event's user has."""
    order = np.argsort(users, kind="stable")
    places = np.empty(len(users), dtype=np.int64)
    places[order] = np.arange(len(users)) - np.searchsorted(users[order], users[order])
    return places
