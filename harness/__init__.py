"""Real processes for tests and benchmarks: Postgres, Redis, `h2n serve` and `h2n trainer`. Needs no pytest.

`in_process` has the server and the commands that most tests use. It is not imported here, since it loads torch.
"""

from harness.api import Api
from harness.h2n_processes import Server, Trainer, run_h2n
from harness.nginx import Nginx
from harness.process import MissingServer, Process, free_port, is_alive, wait_for
from harness.stores import PgBouncer, Postgres, PostgresPair, Redis

__all__ = [
    "Api",
    "MissingServer",
    "Nginx",
    "PgBouncer",
    "Postgres",
    "PostgresPair",
    "Process",
    "Redis",
    "Server",
    "Trainer",
    "free_port",
    "is_alive",
    "run_h2n",
    "wait_for",
]
