"""A child process that can be stopped, killed, paused and started again."""

import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path


class MissingServer(Exception):
    """A server's binary is not installed."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_for(condition, what="the condition", seconds=90, interval=0.05):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(interval)
    return value


class Process(ABC):
    """A context manager, which starts the process and kills it. It keeps its port when it is started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.log_path = self.folder / f"{type(self).__name__.lower()}-{self.port}.log"
        self.process = None
        self._paused = False

    @abstractmethod
    def command(self): ...

    @abstractmethod
    def is_ready(self): ...

    def options(self):
        return {}

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self, wait=True):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, **self.options()
            )
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        def ready():
            if not self.running:
                raise RuntimeError(f"{type(self).__name__} exited with {self.process.returncode}:\n{self.log[-4000:]}")
            return self.is_ready()

        try:
            wait_for(ready, f"{type(self).__name__} to be ready; see {self.log_path}", 180)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """Stops it gracefully, and returns its exit status."""
        if self.running:
            self.resume()
            self.process.send_signal(self.stop_signal)
        return self.process.wait(60)

    def kill(self):
        """`kill -9` of this one process. Its children are left to notice."""
        if self.running:
            self.resume()
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def pause(self):
        self._paused = True
        self._signal_family(signal.SIGSTOP)

    def resume(self):
        if self._paused:
            self._paused = False
            self._signal_family(signal.SIGCONT)

    def children(self):
        """By id, which is the order in which they were started unless ids have wrapped around."""
        listed = subprocess.run(["ps", "-A", "-o", "ppid=", "-o", "pid="], capture_output=True, text=True, check=True)
        return [int(pid) for parent, pid in map(str.split, listed.stdout.splitlines()) if int(parent) == self.pid]

    def close(self):
        self.kill()

    def _signal_family(self, number):
        self.process.send_signal(number)
        for pid in self.children():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def __enter__(self):
        return self if self.running else self.start()

    def __exit__(self, *_):
        self.close()
