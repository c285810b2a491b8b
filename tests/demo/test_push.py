"""Someone who wants an item on the front page of the demo's shop."""

from itertools import count
from random import Random
from types import SimpleNamespace

import pytest

from h2n_service.demo.front import PLACEMENTS
from harness.in_process import LocalServer
from tests.service.helpers import shown
from tests.service.keys import new_key, new_visitor

ROWS, VISITORS = list(PLACEMENTS)[:3], 55


def front_page(api):
    requests = [{"placement": name, "preview": True} for name in ROWS]
    rows = api.call("POST", "/recommend/batch", {"requests": requests, "distinct": True})["results"]
    return [item for row in rows for item in shown(row)]


@pytest.mark.slow
@pytest.mark.parametrize(("limits", "succeeds"), [({}, False), ({"visitors_per_item": VISITORS}, True)])
def test_one_address_puts_an_item_on_the_front_page_only_if_all_its_visitors_are_let_count(
    tmp_path, monkeypatch, own_clock, open_shop, limits, succeeds
):
    # The visitors' ids and the number of their events seed the build, and any build moves items by chance.
    random = Random(0)
    names = SimpleNamespace(token_hex=lambda size: random.randbytes(size).hex())
    monkeypatch.setattr("h2n_service.api.access.routes.secrets", names)
    monkeypatch.setattr("h2n_service.serving.allowances.time", SimpleNamespace(monotonic=lambda: 0.0))
    with LocalServer(tmp_path, **limits) as server:
        api = server.api()
        api.configure(epsilon=0, seed=0)
        products, key = open_shop(api).products, new_key(api, "browser")
        for name in ROWS:
            api.call("PUT", f"/placements/{name}", PLACEMENTS[name])
        own_clock.now += 1
        api.train(rested=True)
        assert api.recommend(preview=True)["items"][0]["expected_reward"] > 0  # the past is learned
        before, ranked = front_page(api), api.ids(strategy="trending", k=100)
        # One that few want, and one just like any other.
        targets = {next(item for item in products if item not in ranked), ranked[-1]}
        assert targets.isdisjoint(before)

        events = [{"item_id": item, "type": "view"} for item in (before[0], *sorted(targets))] * 33
        visitors, sent = [new_visitor(api, key) for _ in range(VISITORS)], 0
        for turn in count():
            own_clock.now += 0.01
            if not visitors[turn % VISITORS].request("POST", "/events", {"events": events}).is_success:
                break
            sent += len(events)
        assert sent > 5000
        server.follow_events()
        at_once = front_page(api)
        api.call("POST", "/retrain", {})
        own_clock.now += 1
        api.train(rested=True)
        assert targets.intersection(at_once + front_page(api)) == (targets if succeeds else set())
