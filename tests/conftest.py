"""Servers that all tests share. Take a bandit of your own, and never stop, pause or reconfigure a shared server."""

import gc
import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

from h2n import Bandit
from harness import MissingServer, Nginx, PgBouncer, Postgres, Redis
from harness.in_process import PATIENT, LocalServer

# For a real process that several tests share.
SHARED = PATIENT | {"prune_seconds": 2}
TESTS = Path(__file__).parent
# The tests under these paths are `slow`, as are those that need Postgres. Others say so themselves.
SLOW = ("browser/", "compatibility/", "contract/", "dashboard/", "deploy/", "faults/", "guides/")
SLOW += ("library/test_learning.py",)
# These start real servers or compilers.
_PROCESSES = "access", "forking", "framing", "kernel_cache", "kernel_loading", "processes", "slow_clients"
SLOW += tuple(f"service/test_{name}.py" for name in _PROCESSES)
NEED_POSTGRES = {"postgres", "own_postgres"}
BACK_ENDS = ["embedded", pytest.param("postgres", marks=pytest.mark.slow)]


def group_of(item):
    """A group runs on one worker, so what a file's tests share is made once."""
    return "dashboard" if item.path.parent.name == "dashboard" else item.path.relative_to(TESTS).as_posix()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.relative_to(TESTS).as_posix().startswith(SLOW) or NEED_POSTGRES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    yield


@pytest.fixture(autouse=True, scope="session")
def compiled_kernel():
    """Or each server would start to compile it, and be tested on the scorer that stands in meanwhile."""
    torch.set_num_threads(1)  # the networks are small, and test processes run side by side
    Bandit(device="cpu")
    gc.freeze()  # or each full collection walks torch, numba and all the collected tests


def _installed(kind):
    try:
        return kind()
    except MissingServer as missing:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(str(missing), pytrace=False)
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgres():
    with _installed(Postgres) as started:
        yield started


@pytest.fixture(scope="session")
def redis():
    with _installed(Redis) as started:
        yield started


@pytest.fixture
def own_postgres():
    """One that the test may stop or pause."""
    with _installed(Postgres) as started:
        yield started


@pytest.fixture
def own_redis():
    with _installed(Redis) as started:
        yield started


@pytest.fixture
def pgbouncer(postgres):
    with _installed(lambda: PgBouncer(postgres)) as started:
        yield started


@pytest.fixture(scope="session")
def embedded_server(tmp_path_factory):
    """On SQLite, in this process. Its trainer works only when a test steps it: see `LocalServer`."""
    with LocalServer(tmp_path_factory.mktemp("embedded")) as started:
        yield started


def documented_locations(url):
    """Serves that under /h2n/ as the docs say, and under /tidying/ in the usual way, which rewrites paths."""
    page = (TESTS.parent / "docs/operations.md").read_text(encoding="utf-8")
    documented = re.search(r"```nginx\n(.*?)```", page, re.DOTALL)[1]
    locations = f"{documented} location /tidying/ {{ proxy_pass http://127.0.0.1:8000/; }}"
    return locations.replace("http://127.0.0.1:8000", url)


@pytest.fixture(scope="session")
def nginx(tmp_path_factory, embedded_server):
    folder, locations = tmp_path_factory.mktemp("nginx"), documented_locations(embedded_server.url)
    with _installed(lambda: Nginx(folder, locations)) as started:
        yield started


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory, postgres, redis):
    """The same on Postgres and Redis."""
    stores = {"database_url": postgres.create_database(), "redis_url": redis.url}
    with LocalServer(tmp_path_factory.mktemp("replica"), **stores) as started:
        yield started


@pytest.fixture(scope="session", params=BACK_ENDS)
def server(request):
    """Runs a test on both back ends."""
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def new_bandit(server):
    """`new_bandit(items, **settings)` returns an Api. The bandits are deleted after the test."""
    created = []

    def create(items=(), **settings):
        created.append(server.api().new_bandit(items, **settings))
        return created[-1]

    yield create
    for bandit in created:
        bandit.request("DELETE", f"/bandits/{bandit.name}")


def _new_stores(request):
    if request.param == "embedded":
        return {}
    postgres, redis = request.getfixturevalue("postgres"), request.getfixturevalue("redis")
    return {"database_url": postgres.create_database(), "redis_url": redis.url}


@pytest.fixture(scope="module", params=BACK_ENDS)
def stores(request):
    """The settings that give a module's own servers a database, on each back end."""
    return _new_stores(request)


@pytest.fixture(params=BACK_ENDS)
def own_server(request, tmp_path):
    """`own_server(**settings)` starts a `LocalServer` on a new database, on each back end. A second call shares it."""
    new_stores = _new_stores(request)
    with ExitStack() as started:
        yield lambda **settings: started.enter_context(LocalServer(tmp_path, **new_stores | settings))
