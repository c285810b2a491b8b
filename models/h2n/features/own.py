"""What the user did with the item itself, and what kind of request this is."""

from h2n.features.declaring import Pair, feature
from h2n.history import tastes
from h2n.history.activity import DAY
from h2n.history.tables import SIMILAR, TOGETHER
from h2n.runtime.compiled.lanes import f32, inlined

_TEN_YEARS = 3650 * DAY


@inlined
def _own(pair: Pair, column: int) -> float:
    return f32(pair.user.tastes.figures[pair.taste, column])


@inlined
def _closeness(seconds: float) -> float:
    """Its log falls as that of the seconds rises, to 0 for never."""
    return f32(_TEN_YEARS) / (seconds + f32(10))


@feature(scale=7)
def own_weight(pair: Pair) -> float:
    return f32(max(_own(pair, tastes.WEIGHT), f32(0)))


@feature(prior=0.5)
def own_count(pair: Pair) -> float:
    return _own(pair, tastes.COUNT)


@feature(tastes.OWN_HALF_LIVES, scale=10)
def own_count_within(pair: Pair, life: int) -> float:
    return f32(_own(pair, tastes.DECAYED + life))


@feature(scale=30)
def own_share_of_visits(pair: Pair) -> float:
    return f32(_own(pair, tastes.VISITS) / (pair.user.tastes.of_user[tastes.USER_VISITS] + f32(1)))


@feature(tastes.LIKE_VISITS, scale=30)
def own_share(pair: Pair, kind: int) -> float:
    return f32(_own(pair, tastes.SHARES + kind))


@feature()
def own_recency_in_events(pair: Pair) -> float:
    return f32(1000) / (_own(pair, tastes.EVENTS_SINCE) + f32(1))


@feature()
def own_recency_in_visits(pair: Pair) -> float:
    return f32(100) / (_own(pair, tastes.VISITS_SINCE) + f32(1))


@feature()
def own_recency(pair: Pair) -> float:
    return _closeness(_own(pair, tastes.AGE))


@feature(scale=4)
def own_lateness(pair: Pair) -> float:
    """The time since the user took it, over their usual time between two takings."""
    age, gaps = _own(pair, tastes.AGE), _own(pair, tastes.VISITS) - f32(1)
    return f32(age * gaps / (_own(pair, tastes.FIRST_AGE) - age) if gaps > 0 else f32(0))


@feature(["events", "items", "visits", "events_of_visit"])
def user(pair: Pair, place: int) -> float:
    return f32(pair.user.tastes.of_user[place])


@feature()
def user_recency(pair: Pair) -> float:
    return _closeness(pair.user.tastes.of_user[tastes.IDLE])


@feature(["similar", "together"], scale=15)
def relation(pair: Pair, number: int) -> float:
    return f32(pair.user.relation == (SIMILAR, TOGETHER)[number])
