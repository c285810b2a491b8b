"""`h2n serve`, `h2n trainer` and other commands as real processes."""

import os
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from harness.api import Api
from harness.process import Process
from harness.releases import python_path

H2N = [sys.executable, "-m", "h2n_service"]


def environment(settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("H2N_")}
    given = {f"H2N_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return inherited | given


def run_h2n(*arguments, **settings):
    """Runs a command to its end. Keywords are H2N_ variables, in lower case and without the prefix."""
    command = [*H2N, *map(str, arguments)]
    return subprocess.run(command, env=environment(settings), capture_output=True, text=True, timeout=300)


def http_client(url, settings, **headers):
    """With the admin key, if the settings have one."""
    if key := settings.get("admin_key"):
        headers["Authorization"] = f"Bearer {key}"
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)


def read_metric(http, name, labels):
    """The sum of the samples with that name and those labels."""
    lines = (line for line in http.get("/metrics").text.splitlines() if line.startswith(name))
    samples = (sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class _H2NProcess(Process):
    def __init__(self, folder, **settings):
        """Keywords are H2N_ variables, in lower case and without the prefix. The data folder is `folder`/data."""
        super().__init__(folder)
        self.settings = {"data_dir": self.folder / "data", "device": "cpu"} | settings
        self.url = f"http://127.0.0.1:{self.port}"
        # No connection is kept, so none goes stale when the process is restarted.
        limits = httpx.Limits(max_keepalive_connections=0)
        self._probe = httpx.Client(base_url=self.url, timeout=30, limits=limits, trust_env=False)

    def options(self):
        return {"env": environment(self.settings)}

    def is_ready(self):
        try:
            return self._probe.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def metric(self, name, **labels):
        return read_metric(self._probe, name, labels)


class Trainer(_H2NProcess):
    def command(self):
        return [*H2N, "trainer", "--port", str(self.port)]


class Server(_H2NProcess):
    def __init__(self, folder, trainer=True, workers=1, release=None, **settings):
        """`release` is the folder of another checkout, to run in place of this one."""
        super().__init__(folder, **settings)
        self.workers, self.release = workers, release
        self._flags = [] if trainer else ["--no-trainer"]
        self.http = http_client(self.url, settings)

    def command(self):
        workers = [] if self.workers == 1 else [f"--workers={self.workers}"]
        return [*H2N, "serve", "--port", str(self.port), *self._flags, *workers]

    def options(self):
        options = super().options()
        if self.release:
            options["env"]["PYTHONPATH"] = python_path(self.release)
        return options

    def api(self, bandit="default"):
        return Api(self.http, bandit)

    def close(self):
        self.http.close()
        super().close()
