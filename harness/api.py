"""A thin driver of one bandit's routes, apart from the product's own client."""

import json
import uuid

from harness.process import wait_for


class Api:
    def __init__(self, http, name="default", stepped=None):
        """`stepped` is the server, if its trainer works only when told to."""
        self.http, self.name, self._stepped = http, name, stepped

    def request(self, method, path, body=None, **params):
        """Returns the response, whatever its status. The standard encoder lets NaN and lone surrogates through."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        return self.http.request(method, path, content=content, params={"bandit": self.name, **params}, headers=headers)

    def call(self, method, path, body=None, **params):
        response = self.request(method, path, body, **params)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def new_bandit(self, items=(), **settings):
        """Creates a bandit with a fresh name. `items` may be plain ids."""
        bandit = Api(self.http, f"test-{uuid.uuid4().hex[:12]}", self._stepped)
        bandit.configure(**settings)
        if items:
            bandit.put_items(items)
        return bandit

    def configure(self, **settings):
        return self.call("PUT", f"/bandits/{self.name}", settings)

    def put_items(self, items):
        return self.call(
            "PUT", "/items", {"items": [{"id": item} if isinstance(item, str) else item for item in items]}
        )

    def recommend(self, **body):
        return self.call("POST", "/recommend", body)

    def ids(self, **body):
        """The ids that a preview recommends, in order."""
        return [item["id"] for item in self.recommend(preview=True, **body)["items"]]

    def feedback(self, round_id=None, reward=1, **body):
        """Returns the status."""
        return self.call("POST", "/feedback", {"round_id": round_id, "reward": reward, **body})["status"]

    def record(self, events, **body):
        return self.call("POST", "/events", {"events": list(events), **body})

    def history(self, user_id):
        """The entries, newest first."""
        return self.call("GET", f"/users/{user_id}", limit=10_000)["history"]

    def round(self, round_id):
        return self.call("GET", f"/rounds/{round_id}")

    def stats(self, **params):
        return self.call("GET", "/stats", **params)

    def train(self, **options):
        """Has a `LocalServer` do all that is due for this bandit, and returns /stats."""
        self._stepped.train(self.name, **options)
        return self.stats()

    def prune(self):
        """Has a `LocalServer` apply the retention rules to this bandit, once it has learned what is due."""
        self._stepped.train(self.name)
        self._stepped.prune(self.name)

    def wait_until_learned(self, count=0):
        """Returns /stats once that many labels are learned, no work is waiting, and this replica serves the result."""

        def settled():
            stats = self.train() if self._stepped else self.stats()
            serving = stats["pinned_version"] or stats["model_version"]
            idle = not stats["training_lag_seconds"] and not stats["retraining"]
            return stats["learned"] >= count and idle and stats["serving_version"] == serving and stats

        return wait_for(settled, f"{count} labels to be learned", interval=0.1)
