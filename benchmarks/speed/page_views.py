"""A page view on the `sessions` log: an event, then ten items for that user without what they have met.

    python -m benchmarks.speed.page_views DATA_FOLDER [--beside 0.2.0]

The server has the log's past. Its last days are then played, each visit on one connection. The load generator, the
server, its trainer and the stores share this machine's cores.
"""

import itertools
import statistics
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.figures import report
from benchmarks.quality.replay import read_log
from benchmarks.speed import stack
from benchmarks.speed.load import closed_loop, open_loop, post, top_rate
from benchmarks.speed.routes import EmptyServer

LIVE_SHARE, VISITS_AT_ONCE = 0.3, 200
LONGEST_P90_MS = 7


def split(data):
    """The past as events, and the later visits' items."""
    log = read_log(data, "sessions")
    order = np.argsort(log.times, kind="stable")
    rows = [(log.user_ids[log.users[n]], log.catalogue[log.items[n]].id, float(log.times[n])) for n in order]
    cut, visits = round((1 - LIVE_SHARE) * len(rows)), defaultdict(list)
    for user, item, _ in rows[cut:]:
        visits[user].append(item)
    past = [{"user_id": user, "item_id": item, "type": "view", "time": time} for user, item, time in rows[:cut]]
    return [{"id": item.id} for item in log.catalogue], past, list(visits.values())


def page_views(visits):
    """Each is two requests. Visits go on side by side, and under new ids once the log has run out."""
    named = enumerate(itertools.cycle(visits))
    active = [iter(())] * VISITS_AT_ONCE
    for place in itertools.cycle(range(VISITS_AT_ONCE)):
        while (step := next(active[place], None)) is None:
            number, items = next(named)
            active[place] = zip(itertools.repeat(f"live-{number}"), items)
        user, item = step
        asked = {"user_id": user, "k": 10, "exclude_history": {"event": "any"}}
        yield (
            post("/events", {"events": [{"user_id": user, "item_id": item, "type": "view"}]}),
            post("/recommend", asked),
        )


def at_rate(port, views, rate, seconds):
    run = open_loop(port, views, seconds, rate)
    return [*np.percentile([1000 * each.seconds for each in run.having(200)], [50, 90, 99]), run.summary()["others"]]


def measure(shop, turns, back_end, release):
    items, past, visits = shop
    views = page_views(visits)
    with (
        tempfile.TemporaryDirectory() as folder,
        EmptyServer(folder) as bare,
        stack.running_server(back_end, release) as server,
    ):
        for start in range(0, len(items), stack.PAGE):
            server.api().put_items(items[start : start + stack.PAGE])
        stack.record_events(server.api(), past)
        closed_loop(server.port, views, 3)
        rates, empties = [], []
        for _ in range(turns):
            stack.settle(server)
            empties.append(top_rate(bare.port, next(views)[1:], 1))
            ready = iter(list(itertools.islice(views, 10_000)))
            run = closed_loop(server.port, ready, 3)
            assert not run.summary()["others"]
            rates.append(run.summary()["per_second"])
        top, empty = statistics.median(rates), statistics.median(empties)
        p50, p90, p99, _ = at_rate(server.port, views, top / 2, 3 * turns)
        quick = 0.0
        for share in np.arange(0.05, 1, 0.1):
            _, slow, _, failed = at_rate(server.port, views, share * top, turns)
            if slow > LONGEST_P90_MS or failed:
                break
            quick = share * top
    return {
        "Empty route, per second": empty,
        "Page views, per second": top,
        "Their requests, over the empty route": 2 * top / empty,
        "At half that rate, p50 (ms)": p50,
        "At half that rate, p90 (ms)": p90,
        "At half that rate, p99 (ms)": p99,
        f"Page views a second with a p90 under {LONGEST_P90_MS} ms": quick,
    }


if __name__ == "__main__":
    parser = stack.comparing_parser(__doc__)
    parser.add_argument("data", type=Path, help="a folder with sessions/")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    figures = stack.columns(options, partial(measure, split(options.data), options.turns))
    report("page_views", vars(options), figures)
