"""What a request says of the row that it fills: its strategy, and the pages that came before it."""

from collections.abc import Sequence

from h2n.errors import InvalidInput
from h2n.schema.tuning import check_within

STRATEGIES = PERSONAL, TRENDING, NEWEST, BUY_AGAIN = "personal", "trending", "newest", "buy_again"
# These promise an order, so the model has no say in it and nothing is drawn.
ORDERS = TRENDING, NEWEST
LONGEST_HALF_LIFE = 3650 * 86_400
MOST_EARLIER_ITEMS = 1000
MOST_DISTINCT_REQUESTS = 100


def check_strategy(value: object) -> str:
    if value is None:
        return PERSONAL
    if not isinstance(value, str) or value not in STRATEGIES:
        raise InvalidInput("strategy", f"must be one of {', '.join(STRATEGIES)}")
    return value


def check_half_life(value: object, strategy: str) -> float | None:
    if value is None:
        return None
    seconds = check_within(value, "half_life_seconds", 1, LONGEST_HALF_LIFE)
    if strategy != TRENDING:
        raise InvalidInput("half_life_seconds", f"is only for the strategy {TRENDING}, and this is {strategy}")
    return seconds


def check_earlier(ids: Sequence[str]) -> Sequence[str]:
    """The items of all the pages that a request comes after."""
    if len(ids) > MOST_EARLIER_ITEMS:
        problem = f"ends a chain of {len(ids):,} items; the limit is {MOST_EARLIER_ITEMS:,}. Start again without it"
        raise InvalidInput("after", problem)
    return ids


def check_distinct(requests: int) -> None:
    if requests > MOST_DISTINCT_REQUESTS:
        raise InvalidInput("requests", f"has {requests} entries; with distinct the limit is {MOST_DISTINCT_REQUESTS}")
