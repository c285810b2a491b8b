"""How live a real server is, and what that costs.

    python -m benchmarks.speed.live [delay] [writes] [idle] [soak] [pages]

delay   From the answer to /events until a second replica counts the event.
writes  Bytes that all processes write for one rewarded round a second, after 10,000 visitors.
idle    The share of a core that a server and its trainer take with 200 idle bandits.
soak    A news site whose articles come and go, with short retention. It prints memory and the database's size.
pages   The median time of the tenth page of ten items over that of the first, among 10,000 items.
"""

import itertools
import os
import statistics
import time
from pathlib import Path
from random import Random

from benchmarks.speed import stack
from harness import Server, wait_for
from harness.shop import catalogue, event, purchases


def family(*pids):
    children = [
        int(child)
        for pid in pids
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]
    return [*pids, *(family(*children) if children else ())]


def written():
    """By the server, and by Postgres and Redis, which this process started too."""
    files = (Path(f"/proc/{pid}/io") for pid in family(os.getpid())[1:])
    return sum(int(file.read_text().split("wchar:")[1].split()[0]) for file in files)


def processor_seconds(server):
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in family(server.pid))
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def delay(server, _):
    server.api().put_items(catalogue())
    stack.record_events(server.api(), purchases(users=3000))
    with Server(server.folder, trainer=False, **server.settings) as other:

        def users():
            return other.api().recommend(only=["7"], preview=True, debug=True)["debug"]["items"][0]["users"]

        seconds = []
        for number in range(50):
            before = users()
            time.sleep(Random(number).random() / 5)
            server.api().record([event(f"new {number}", 7)])
            began = time.perf_counter()
            wait_for(lambda before=before: users() > before, interval=0.005)
            seconds.append(time.perf_counter() - began)
    print(f"delay: median {statistics.median(seconds):.3f} s, longest of 50 {max(seconds):.3f} s")


def writes(server, _, seconds=330):
    api, random = server.api(), Random(0)
    api.put_items(catalogue(1000))

    def visit(user):
        api.feedback(api.recommend(user_id=user)["round_id"], int(random.random() < 0.3))

    for user in range(10_000):
        visit(user)
    stack.settle(server)
    began = time.monotonic()
    for second in range(2 * seconds):
        if second == seconds:  # by now Postgres has written out what the first visitors left in its buffers
            before = written()
        visit(10_000 + second)
        time.sleep(max(0, began + second + 1 - time.monotonic()))
    size = api.call("GET", "/models")["models"][0]["bytes"]
    print(f"writes: {(written() - before) / seconds / 1000:,.0f} kB a second, for a model of {size / 1000:,.0f} kB")


def idle(server, _, seconds=60):
    for _ in range(200):
        api = server.api().new_bandit(catalogue(20))
        api.feedback(api.recommend()["round_id"])
    api.wait_until_learned(1)
    time.sleep(70)  # two prunings, after which a bandit is known to be idle
    before = processor_seconds(server)
    time.sleep(seconds)
    print(f"idle: {(processor_seconds(server) - before) / seconds:.3f} of a core")


def soak(server, minutes, readers_a_second=4, lifetime=300):
    api, random, began = server.api(), Random(0), time.monotonic()
    api.configure(retention_days=600 / 86_400, history_days=600 / 86_400, reward_window_seconds=10)
    for second in range(60 * minutes + 1):
        api.put_items(
            [{"id": str(second), "features": {"title": f"story {second}"}, "attributes": {"published_at": time.time()}}]
        )
        if second >= lifetime:
            api.call("DELETE", f"/items/{second - lifetime}")
        for reader in (f"{second // 20} {random.randrange(40)}" for _ in range(readers_a_second)):
            api.record([event(reader, max(0, second - int(random.expovariate(1 / 60))), "view")])
            answer = api.recommend(user_id=reader, k=5)
            if random.random() < 0.3:
                api.feedback(answer["round_id"], 1, item_id=answer["items"][0]["id"])
        if second % 300 == 0:
            files = (path.stat().st_size for path in Path(server.settings["data_dir"]).glob("h2n.db*"))
            replica, trainer = stack.resident_mib(server.pid), stack.resident_mib(*server.children())
            sizes = f"replica {replica:.0f}, trainer {trainer:.0f}, SQLite {sum(files) / 2**20:.0f}"
            print(f"minute {second // 60}, MiB: {sizes}", flush=True)
        time.sleep(max(0, began + second + 1 - time.monotonic()))


def pages(server, _, scrolls=300):
    api = server.api()
    api.put_items(catalogue(10_000))
    stack.record_events(api, purchases(users=5000, items=10_000))
    for name, body in {"user": {}, "stranger": {"user_id": None}, "trending": {"strategy": "trending"}}.items():
        seconds = [[] for _ in range(10)]
        for user in range(scrolls):
            after = None
            for times in seconds:
                began = time.perf_counter()
                after = api.recommend(**{"user_id": user, "k": 10, "after": after} | body)["round_id"]
                times.append(time.perf_counter() - began)
        first, tenth = (1000 * statistics.median(seconds[page]) for page in (0, 9))
        print(f"pages, {name}: {first:.2f} ms, then {tenth:.2f} ms, {tenth / first:.2f} times")


def main():
    parts, parser = {each.__name__: each for each in (delay, writes, idle, soak, pages)}, stack.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--minutes", type=int, default=60, help="of the soak")
    options = parser.parse_args()
    for back_end, name in itertools.product(options.back_ends, options.parts):
        with stack.running_server(back_end) as server:
            print(back_end, end=" ", flush=True)
            parts[name](server, options.minutes)


if __name__ == "__main__":
    main()
