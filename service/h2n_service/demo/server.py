"""A real `h2n serve` of the demo's own, on a temporary database."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from h2n_service.errors import StartupError

_H2N = (sys.executable, "-m", "h2n_service")
_HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 10


def usable_port(wanted: int) -> int:
    """`wanted` if it is free, or else any free port."""
    with socket.socket() as probe:
        # As the server does, or the connections of the last run would make its port look taken.
        if os.name == "posix":
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, wanted))
        except OSError:
            probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])


def _environment(**settings: str) -> dict[str, str]:
    """The user's H2N_ settings stay out, so that the demo can never write to their real database."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith("H2N_")} | settings


def run_command(http: httpx.Client, folder: Path, arguments: Sequence[str]) -> str:
    """What `h2n` prints when it is run there, against the demo's server."""
    environment = _environment(H2N_URL=str(http.base_url), NO_PROXY=_HOST, no_proxy=_HOST)
    done = subprocess.run([*_H2N, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise StartupError(f"`h2n {' '.join(arguments)}` failed. {done.stderr}")
    return done.stdout


@contextmanager
def temporary_server(port: int) -> Iterator[httpx.Client]:
    hosts = os.environ.get("H2N_ALLOWED_HOSTS", "")  # for a browser that comes through a forwarded port
    environment = _environment(H2N_DEVICE="cpu", H2N_LOG_LEVEL="error", H2N_ALLOWED_HOSTS=hosts)
    with (
        tempfile.TemporaryDirectory(prefix="h2n-demo-") as folder,
        httpx.Client(base_url=f"http://{_HOST}:{port}", timeout=30, trust_env=False) as http,
    ):
        command = [*_H2N, "serve", "--port", str(port), "--data-dir", folder]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        try:
            _wait_until_ready(process, http)
            yield http
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


def _wait_until_ready(process: subprocess.Popen[bytes], http: httpx.Client) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if http.get("/readyz").is_success:
                return
        time.sleep(0.2)
    raise StartupError("The demo's server did not start. Its messages, if any, are above.")
