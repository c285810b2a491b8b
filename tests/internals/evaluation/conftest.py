import pytest

from h2n.evaluation.event_log import EventLog
from h2n.evaluation.protocol import World
from tests.evaluation.logs import shelf_log, tastes_dataset


@pytest.fixture(scope="session")
def world(tastes):
    return World(tastes, "plain", seed=0)


@pytest.fixture(scope="session")
def films():
    return EventLog.from_rows(*shelf_log(again=False))


@pytest.fixture(scope="session")
def baskets():
    return EventLog.from_rows(*shelf_log(again=True))


@pytest.fixture(scope="session")
def tastes():
    return tastes_dataset()
