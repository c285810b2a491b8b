"""What macOS needs of a server with workers, observed on any system."""

import os
import signal
import sys
from pathlib import Path

import pytest

from harness import Server, run_h2n, wait_for
from tests.service.raw_http import answer_on, connection_to, has_ended

WATCHED = """
import os, psycopg
from h2n_service.cli import main

connected, connect = set(), psycopg.connect
psycopg.connect = lambda *given, **named: connected.add(os.getpid()) or connect(*given, **named)
os.register_at_fork(before=lambda: print("forks after libpq" if os.getpid() in connected else "forks", flush=True))
main()
"""


class WatchedServer(Server):
    def command(self):
        command = super().command()
        return [sys.executable, "-c", WATCHED, *command[command.index("serve") :]]


@pytest.fixture(scope="module")
def supervised(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("supervised")
    with WatchedServer(folder, trainer=False, workers=2, database_url=postgres.create_database()) as started:
        yield started


def test_no_process_forks_after_libpq_has_connected(supervised):
    assert {line for line in supervised.log.splitlines() if line.startswith("forks")} == {"forks"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_passed_connection_stays_open_until_its_worker_has_it_and_no_longer(supervised):
    def descriptors():
        return len(list(Path(f"/proc/{supervised.pid}/fd").iterdir()))

    def signal_workers(number):
        for pid in supervised.children():
            os.kill(pid, number)

    idle = descriptors()
    signal_workers(signal.SIGSTOP)
    with connection_to(supervised) as first, connection_to(supervised) as second:
        try:
            wait_for(lambda: descriptors() == idle + 2, seconds=10)
        finally:
            signal_workers(signal.SIGCONT)
        for connection in (first, second):
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            assert answer_on(connection) == {"status": "ok"}
            assert has_ended(connection)
    assert descriptors() == idle


def test_a_database_that_cannot_be_opened_is_named_as_without_workers(tmp_path, postgres):
    done = run_h2n("serve", "--port", 0, "--workers", 2, data_dir=tmp_path, database_url=postgres.url("absent"))
    assert done.returncode == 1
    assert "Error: cannot open" in done.stderr
    assert "Traceback" not in done.stderr
