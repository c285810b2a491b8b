"""The parts of a `Bandit`: the service's catalogue, policy and learner, run in turn by one caller."""

from collections.abc import Sequence

from h2n.catalog import Catalog
from h2n.errors import DamagedModel, InvalidInput
from h2n.learning import Learner
from h2n.model import Snapshot, snapshot_bytes_bound
from h2n.policy import Policy
from h2n.records import Label, Shown
from h2n.settings import Settings

_MOST_MODEL_BYTES = 2**31


def check_size(settings: Settings, context_length: int, item_length: int) -> None:
    size = snapshot_bytes_bound(settings, context_length, item_length)
    if size > _MOST_MODEL_BYTES:
        remedy = "use the diagonal covariance, a narrower network or shorter vectors"
        raise InvalidInput("advanced", f"would give a model of {size / 2**30:.1f} GiB; {remedy}")


class State:
    def __init__(self, snapshot: Snapshot) -> None:
        self.settings, self.snapshot = snapshot.settings, snapshot
        self.catalog = Catalog(self.settings, snapshot.device)
        self.policy = Policy(self.settings, self.settings.seed)
        self.learner = Learner(self.settings, snapshot.device, snapshot)
        self.context_length, self.item_length = snapshot.lengths
        # What the learner has not seen yet.
        self.shown: list[Shown] = []
        self.labels: list[Label] = []

    def fix_lengths(self, context_length: int, item_length: int) -> None:
        if (context_length, item_length) != (self.context_length, self.item_length):
            check_size(self.settings, context_length, item_length)
            self.context_length, self.item_length = context_length, item_length

    def catch_up(self) -> None:
        shown, labels, self.shown, self.labels = self.shown, self.labels, [], []
        self.learner.observe(shown)
        self.learner.learn(labels)
        self._publish(self.snapshot.version + bool(labels))

    def fit(self, labels: Sequence[Label]) -> None:
        self.catch_up()
        if labels:
            self.learner.fit(labels, self.catalog.view())
            self._publish(self.snapshot.version + 1)

    def _publish(self, version: int) -> None:
        try:
            self.snapshot = self.learner.snapshot(version)
        except DamagedModel:
            # The last good model goes on serving and learning, and the caller hears of it.
            replay, self.learner = self.learner.replay, Learner(self.settings, self.snapshot.device, self.snapshot)
            self.learner.replay = replay
            raise
