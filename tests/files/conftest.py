import contextlib
import uuid
from types import SimpleNamespace

import pytest

from h2n_service.client import Client
from harness.in_process import call_h2n


@pytest.fixture
def bandits(embedded_server):
    """Makes bandits, each with a `client` and an `h2n(*arguments)` that runs the command line against it."""

    def h2n(*arguments):
        done = call_h2n(*arguments)
        return SimpleNamespace(status=done.returncode, text=done.stdout + done.stderr)

    def create(url=embedded_server.url, **settings):
        client = stack.enter_context(Client(url, bandit=f"files-{uuid.uuid4().hex[:8]}", timeout=120))
        client.configure(**settings)
        stack.callback(client.delete_bandit)
        flags = ["--url", url, "--bandit", client.bandit]
        return SimpleNamespace(client=client, h2n=lambda *arguments: h2n(*arguments[:2], *flags, *arguments[2:]))

    with contextlib.ExitStack() as stack:
        yield create


@pytest.fixture
def shop(bandits):
    return bandits()
