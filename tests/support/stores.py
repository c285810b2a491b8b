"""Private Postgres and Redis servers, from the binaries on this machine."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.support.process import MissingServer, Process


def _postgres_folder():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        raise MissingServer("Postgres is not installed: initdb is neither on PATH nor under /usr/lib/postgresql")
    return found[-1].parent


class Postgres(Process):
    """`stop` is a fast shutdown and `kill` a crash. `durable` turns fsync on, for benchmarks."""

    stop_signal = signal.SIGINT

    def __init__(self, durable=False):
        self._binaries, self._durable, self._names = _postgres_folder(), durable, itertools.count()
        # Postgres refuses to run as root, and another user cannot reach into root's pytest folders.
        super().__init__(tempfile.mkdtemp(prefix="h2n-postgres-"))
        if user := self.options():
            os.chown(self.folder, user["user"], user["group"])
        initdb = [
            self._binaries / "initdb",
            "-D",
            "data",
            "-U",
            "h2n",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **self.options())

    def options(self):
        if os.geteuid():
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def command(self):
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": self._durable}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return [self._binaries / "postgres", "-D", "data", "-p", str(self.port), *flags]

    def url(self, database="postgres"):
        return f"postgresql://h2n@127.0.0.1:{self.port}/{database}"

    def is_ready(self):
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self):
        """Returns the URL of a new, empty database."""
        name = f"h2n_{next(self._names)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def kill(self):
        """An immediate shutdown, which recovers like a crash but leaves no backend or shared memory behind."""
        if self.running:
            self.resume()
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)


class Redis(Process):
    """It saves nothing, so a restart wipes it."""

    def __init__(self):
        if shutil.which("redis-server") is None:
            raise MissingServer("Redis is not installed: redis-server is not on PATH")
        super().__init__(tempfile.mkdtemp(prefix="h2n-redis-"))
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def client(self):
        return redis.Redis.from_url(self.url)

    def is_ready(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.RedisError:
            return False

    def wipe(self):
        with self.client() as client:
            client.flushall()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)
