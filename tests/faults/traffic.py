"""Clients that write down what they sent and were told, for the checker to hold the service to."""

import http.client
import itertools
import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import orjson

from tests.faults.visitors import BULK, EVENTS, IMPORT, ITEMS, REWARD, ROUND, Visitor

DRAIN_SECONDS = 120
BULK_SHARE = 0.01
GIVEN_UP = "given up"


@dataclass
class Ledger:
    visitors: list[Visitor] = field(default_factory=list)
    waiting: deque[Visitor] = field(default_factory=deque)
    turns: list = field(default_factory=list)
    """Each client holds its lock from sending a write until it has noted the answer."""
    acknowledged: list[str] = field(default_factory=list)
    """The route of each write, when it first got a 200."""
    retried: list[str] = field(default_factory=list)
    unreplicated: Counter = field(default_factory=Counter)
    """By route, acknowledged writes that a standby had not received when it took over."""
    gone_rounds: set[str] = field(default_factory=set)
    surprises: list[str] = field(default_factory=list)
    wants_bulk: bool = False
    """While it is set, many new visitors are bulk ones."""

    def send_again(self, sightings):
        """Exactly the writes that committed these. Call it while no database takes writes."""
        with ExitStack() as paused:
            for turn in self.turns:
                paused.enter_context(turn)
            for visitor in self.visitors:
                for write in (each for each in visitor.writes if each.answers and each.sighting in sightings):
                    self.unreplicated[write.route] += 1
                    if write.route != ROUND:  # it would be another round
                        write.answers.clear()
                        self.acknowledged.remove(write.route)
                if visitor.next_write() and not visitor.is_active:
                    visitor.is_active = True
                    self.waiting.append(visitor)


@contextmanager
def running_traffic(cluster, clients, pause_seconds):
    """Yields the ledger. On leaving, every story is sent to its end."""
    ledger, stop = Ledger(), threading.Event()
    with ThreadPoolExecutor(clients) as pool:
        runs = [pool.submit(_Client(cluster, ledger, seed).run, stop, pause_seconds) for seed in range(clients)]
        try:
            yield ledger
        except BaseException:
            ledger.waiting = deque(maxlen=0)
            raise
        finally:
            stop.set()
        for run in runs:
            run.result()


class _Client:
    def __init__(self, cluster, ledger, seed):
        self._shop, self._ledger, self._rng = cluster.shop, ledger, random.Random(seed)
        self._names = (f"{seed}-{number}" for number in itertools.count())
        # Not httpx, which would take more of the processor than the replicas do.
        self._links = [http.client.HTTPConnection("127.0.0.1", each.port, timeout=60) for each in cluster.replicas]
        self._turn, self._visitor = threading.Lock(), None
        ledger.turns.append(self._turn)

    def run(self, stop, pause_seconds):
        try:
            while not stop.wait(pause_seconds):
                self._step(takes_new=True)
            deadline = time.monotonic() + DRAIN_SECONDS
            while (self._visitor or self._ledger.waiting) and time.monotonic() < deadline:
                self._step(takes_new=False)
                time.sleep(pause_seconds / 4)
        finally:
            for link in self._links:
                link.close()

    def _step(self, takes_new):
        with self._turn:
            if visitor := self._visitor or self._next_visitor(takes_new):
                self._visitor = None
                if not self._send(visitor, visitor.next_write()):
                    self._ledger.waiting.append(visitor)
                elif visitor.next_write():
                    self._visitor = visitor
                else:
                    visitor.is_active = False

    def _next_visitor(self, takes_new):
        """New ones keep coming during an outage."""
        if not takes_new or self._rng.random() < 0.7:
            with suppress(IndexError):
                return self._ledger.waiting.popleft()
        if takes_new:
            is_bulk = self._rng.random() < (0.3 if self._ledger.wants_bulk else BULK_SHARE)
            self._ledger.visitors.append(visitor := Visitor(next(self._names), self._shop, self._rng, is_bulk))
            return visitor
        return None

    def _send(self, visitor, write):
        """Says whether the answer was definite."""
        status, answer = self._post(f"{write.route}?bandit={visitor.bandit}", write.body)
        if status in (None, 429, 503):
            if write.route == ROUND:
                self._ledger.surprises.append(f"{ROUND} failed: {answer}")
            elif write.route == REWARD and write.body["round_id"] in self._ledger.gone_rounds:
                write.answers.append(GIVEN_UP)  # its 503 turns into a 404 only half a minute after the last outage
                return True
            self._ledger.retried.append(write.route)
            return False
        if status == 200 and not write.answers:
            self._ledger.acknowledged.append(write.route)
        write.answers.append(_in_a_word(write, answer) if status == 200 else answer["code"])
        if status == 200 and write.route == ROUND:
            visitor.reward(write, answer)
        return True

    def _post(self, path, body):
        """As a load balancer would: to a random replica, then to the other, then again on new connections."""
        for link in 2 * self._rng.sample(self._links, len(self._links)):
            try:
                link.request(
                    "PUT" if path.startswith(ITEMS) else "POST",
                    path,
                    orjson.dumps(body),
                    {"Content-Type": "application/json"},
                )
                response = link.getresponse()
                return response.status, orjson.loads(response.read())
            except (OSError, http.client.HTTPException):
                link.close()
        return None, "no answer"


def _in_a_word(write, answer):
    if write.route in (EVENTS, IMPORT):
        is_new = answer.get("recorded") or answer.get("imported", 0)
        if answer["duplicates"] + is_new == BULK:  # a retry may overtake the staged pieces of its first try
            return "recorded" if is_new == BULK else "duplicate"
        return "in part" if is_new and answer["duplicates"] else "recorded" if is_new else "duplicate"
    return answer.get("status", "done")
