from datetime import datetime
from types import SimpleNamespace

import pytest

from h2n_service import clock
from h2n_service.demo.past import _events
from h2n_service.demo.shop import Shop
from h2n_service.demo.show import PAST_VISITS

_LOG_ENDS = 4e9  # far ahead, as a token expires by the real time


@pytest.fixture
def own_clock(monkeypatch):
    """Half a day after the shop's log. It moves only when a test moves `now`, so neither hour nor load has a say."""
    shown = SimpleNamespace(now=_LOG_ENDS + 12 * 3600)
    monkeypatch.setattr("time.time", lambda: shown.now)
    monkeypatch.setattr(clock, "now", lambda: shown.now)
    monkeypatch.setattr("h2n_service.api.bulk.LARGE_BYTES", 2**30)  # a helper process would have the real clock
    return shown


@pytest.fixture
def open_shop(own_clock):
    """`open_shop(api)` gives a bandit the demo's products and their past, and returns the shop."""

    def fill(api):
        shop, columns = Shop(), ("time", "user_id", "item_id", "type", "basket_id")
        rows = [(datetime.fromisoformat(time).timestamp(), *rest) for time, *rest in _events(shop, PAST_VISITS)]
        events = [dict(zip(columns, (time - rows[-1][0] + _LOG_ENDS, *rest), strict=True)) for time, *rest in rows]
        api.put_items(shop.items())
        for start in range(0, len(events), 1000):
            api.record(events[start : start + 1000])
        return shop

    return fill
