"""Two replicas and two trainers on one Postgres and one Redis."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from h2n_service.demo.shop import Shop
from tests.support import Postgres, Redis, Server, Trainer, wait_for

LEASE_SECONDS = 2
# A reward is learned at once, or summed when its window ends: the two paths from feedback to label.
BANDITS = {
    "default": {},
    "windowed": {"default_reward": 0, "reward_aggregation": "sum", "reward_window_seconds": 4},
}


@dataclass
class Cluster:
    postgres: Postgres
    redis: Redis
    database_url: str
    replicas: list[Server]
    trainers: list[Trainer]
    shop: Shop

    def api(self, bandit):
        return next(replica for replica in self.replicas if replica.running).api(bandit)

    def leader(self):
        return wait_for(lambda: next((each for each in self.trainers if leases(each)), None), "a leading trainer")


def leases(trainer):
    return trainer.metric("h2n_trainer_leases")


@contextmanager
def running_cluster(folder, postgres, redis):
    url = postgres.create_database()
    settings = {"database_url": url, "redis_url": redis.url, "lease_seconds": LEASE_SECONDS}
    replicas = [Server(folder, trainer=False, **settings) for _ in range(2)]
    trainers = [Trainer(folder, **settings) for _ in range(2)]
    cluster = Cluster(postgres, redis, url, replicas, trainers, Shop())
    with ExitStack() as stack:
        # All at once on an empty database, so they also race to migrate it.
        for process in (*replicas, *trainers):
            stack.callback(process.close)
            process.start(wait=False)
        for process in (*replicas, *trainers):
            process.wait_until_ready()
        for name, bandit_settings in BANDITS.items():
            cluster.api(name).configure(**bandit_settings)
            cluster.api(name).put_items(cluster.shop.items())
        previews = [(replica.api(name), {"preview": True}) for replica in replicas for name in BANDITS]
        wait_for(lambda: all(api.request("POST", "/recommend", body).is_success for api, body in previews), "items")
        yield cluster
