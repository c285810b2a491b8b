"""Clients that write down what they sent and were told, for the checker to hold the service to."""

import random
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import httpx

from tests.faults.cluster import BANDITS

SLATE = 3
REPEATED_SHARE = 0.1
DRAIN_SECONDS = 120


@dataclass
class Feedback:
    bandit: str
    round_id: str
    slot: int
    item_id: str
    reward: float
    served: tuple[float, float]
    """When its round was asked for and when it was answered."""
    answers: list[str] = field(default_factory=list)
    """The definite ones. A 503 or a broken connection leaves the outcome unknown, so it is sent again."""

    @property
    def acknowledged(self):
        # A `duplicate` answers the retry of a call that was committed and whose own answer was lost.
        return "recorded" in self.answers or "duplicate" in self.answers


@dataclass
class Ledger:
    feedback: list[Feedback] = field(default_factory=list)
    served: list[float] = field(default_factory=list)
    acknowledged: list[float] = field(default_factory=list)
    retried: list[float] = field(default_factory=list)
    database_outages: list[tuple[float, float]] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)


@contextmanager
def running_traffic(cluster, clients, pause_seconds):
    """Yields the ledger. On leaving, every reward is sent until it has a definite answer."""
    ledger, stop = Ledger(), threading.Event()
    with ThreadPoolExecutor(clients) as pool:
        runs = [pool.submit(_Client(cluster, ledger, seed).run, stop, pause_seconds) for seed in range(clients)]
        try:
            yield ledger
        finally:
            stop.set()
        for run in runs:
            run.result()


class _Client:
    def __init__(self, cluster, ledger, seed):
        self._shop, self._ledger, self._rng = cluster.shop, ledger, random.Random(seed)
        self._urls = [replica.url for replica in cluster.replicas]
        self._http = httpx.Client(timeout=30, trust_env=False)
        self._waiting = deque()

    def run(self, stop, pause_seconds):
        with self._http:
            while not stop.wait(pause_seconds):
                self._open_round()
                self._send_waiting(2 * SLATE)
            deadline = time.monotonic() + DRAIN_SECONDS
            while self._waiting and time.monotonic() < deadline:
                self._send_waiting(len(self._waiting))
                time.sleep(0.05)

    def _post(self, route, bandit, body):
        """As a load balancer would: to a random replica, and to the other if that one cannot be reached."""
        for url in self._rng.sample(self._urls, len(self._urls)):
            with suppress(httpx.TransportError):
                return self._http.post(url + route, params={"bandit": bandit}, json=body)
        return None

    def _open_round(self):
        bandit, visit, began = self._rng.choice(list(BANDITS)), self._shop.visit(self._rng), time.monotonic()
        response = self._post("/recommend", bandit, {"user_id": visit.user_id, "context": visit.context, "k": SLATE})
        if response is None or response.status_code != 200:
            self._ledger.surprises.append(f"/recommend failed: {response.text if response else 'no answer'}")
            return
        shown, served = response.json(), (began, time.monotonic())
        self._ledger.served.append(served[1])
        for slot, item in enumerate(shown["items"]):
            if self._rng.random() < 0.9:
                # Values that differ, so that one reward stored or learned in place of another would show.
                reward = round(self._rng.uniform(0.01, 0.49), 4)
                feedback = Feedback(bandit, shown["round_id"], slot, item["id"], reward, served)
                self._ledger.feedback.append(feedback)
                self._waiting.append(feedback)

    def _send_waiting(self, most):
        for _ in range(min(most, len(self._waiting))):
            feedback = self._waiting.popleft()
            body = {"round_id": feedback.round_id, "item_id": feedback.item_id, "reward": feedback.reward}
            response = self._post("/feedback", feedback.bandit, {**body, "event_id": f"slot-{feedback.slot}"})
            if response is None or response.status_code in (429, 503):
                self._ledger.retried.append(time.monotonic())
                self._waiting.append(feedback)
                return
            answer = response.json()
            feedback.answers.append(answer["status"] if response.is_success else answer["code"])
            if feedback.acknowledged and len(feedback.answers) == 1:
                self._ledger.acknowledged.append(time.monotonic())
                if self._rng.random() < REPEATED_SHARE:
                    self._waiting.append(feedback)
