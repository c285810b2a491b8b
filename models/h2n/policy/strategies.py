"""What each strategy changes in a request: the items that it may be given, or their order."""

from h2n.history.events import tastes_of
from h2n.recommend import Stages
from h2n.retrieval import orders
from h2n.schema.pages import BUY_AGAIN, NEWEST, TRENDING
from h2n.schema.records import Request
from h2n.schema.settings import Settings

_ROUNDING = 1e-6  # a history keeps its weights in float32


def narrowed(request: Request, settings: Settings) -> Request:
    """For `buy_again`, to what weighs as much with the user as a purchase or a like."""
    if request.strategy != BUY_AGAIN:
        return request
    least = min((weight for kind in ("purchase", "like") if (weight := settings.weights_by_type[kind]) > 0), default=1)
    tastes = {} if request.history is None else tastes_of(request.history)
    own = [item_id for item_id, taste in tastes.items() if taste > least - _ROUNDING]
    return request._replace(only=own if request.only is None else sorted(set(own).intersection(request.only)))


def order_of(request: Request, stages: Stages) -> orders.Order | None:
    """None for the model's."""
    if request.fixed_order is not None:
        return orders.listed(request.fixed_order, stages.catalog.items)
    if request.strategy == TRENDING:
        history, view = stages.history()
        half_life = request.half_life_seconds or history.half_life
        return orders.trending(view, half_life, request.now, stages.snapshot.top_items)
    return orders.newest(stages.history()[1], request.now) if request.strategy == NEWEST else None
