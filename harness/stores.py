"""Private Postgres, PgBouncer and Redis servers, from the binaries on this machine."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import redis

from harness.process import MissingServer, Process, wait_for


def _postgres_folder():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        raise MissingServer("Postgres is not installed: initdb is neither on PATH nor under /usr/lib/postgresql")
    return found[-1].parent


class _Unprivileged(Process):
    """Postgres and PgBouncer refuse to run as root, and another user cannot reach into root's pytest folders."""

    def __init__(self):
        super().__init__(tempfile.mkdtemp(prefix=f"h2n-{type(self).__name__.lower()}-"))
        self.give(self.folder)

    def options(self):
        if os.geteuid():
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def give(self, path):
        if user := self.options():
            os.chown(path, user["user"], user["group"])

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)


class Postgres(_Unprivileged):
    """`stop` is a fast shutdown and `kill` a crash. `durable` turns fsync on, for benchmarks."""

    stop_signal = signal.SIGINT

    def __init__(self, durable=False, empty=False):
        """An `empty` one has no data until it follows another."""
        self._binaries, self.durable, self._names = _postgres_folder(), durable, itertools.count()
        super().__init__()
        if not empty:
            self._run("initdb", "-D", "data", "-U", "h2n", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def command(self):
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": self.durable}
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

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create_database(self, options=""):
        """Returns the URL of a new, empty database."""
        name = f"h2n_{next(self._names)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def set(self, name, value):
        """For open sessions too, and after a restart."""
        self.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        self.execute("SELECT pg_reload_conf()")
        wait_for(lambda: self.execute(f"SHOW {name}") == [(value,)], f"{name} to be {value}")

    def follow(self, primary):
        """Starts afresh as a standby."""
        self.kill()
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        self._run("pg_basebackup", "-d", primary.url(), "-D", "data", "--checkpoint=fast", "--no-sync", "--no-manifest")
        (self.folder / "data/postgresql.auto.conf").write_text(f"primary_conninfo = '{primary.url()}'")
        (self.folder / "data/standby.signal").touch()
        self.start()
        wait_for(lambda: primary.execute("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"), "streaming")

    def fall_behind(self):
        self.set("primary_conninfo", "")
        wait_for(lambda: not self.execute("SELECT 1 FROM pg_stat_wal_receiver"), "streaming to end")

    def promote(self):
        assert self.execute("SELECT pg_promote()") == [(True,)]

    def start_read_only(self):
        (self.folder / "data/postgresql.auto.conf").write_text("default_transaction_read_only = on")
        self.start()

    def kill(self):
        """An immediate shutdown, which recovers like a crash but leaves no backend or shared memory behind."""
        if self.running:
            self.resume()
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.options())


class PostgresPair:
    """Two servers behind one URL, which swap roles at each failover. The spare runs only once it has followed."""

    def __init__(self, primary):
        self.primary, self.spare = primary, Postgres(primary.durable, empty=True)
        self.database = primary.create_database().rpartition("/")[2]
        self.url = f"postgresql://h2n@127.0.0.1:{primary.port},127.0.0.1:{self.spare.port}/{self.database}"
        self._own = self.spare

    def add_standby(self, synchronous=False):
        self.spare.follow(self.primary)
        if synchronous:
            self.primary.set("synchronous_standby_names", "*")
            wait_for(lambda: self.primary.execute("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))
            # This commit waits for the standby, which then has all the earlier ones too.
            self.primary.execute("COMMENT ON DATABASE postgres IS 'replicated'")

    def promote(self):
        self.spare.promote()
        self.primary, self.spare = self.spare, self.primary

    def close(self):
        self._own.close()


class PgBouncer(_Unprivileged):
    """In transaction mode, with so few sessions that its clients must share them."""

    SESSIONS = 2

    def __init__(self, postgres):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if self._program is None:
            raise MissingServer("PgBouncer is not installed: pgbouncer is not on PATH")
        super().__init__()
        (self.folder / "users").write_text('"h2n" ""')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = {self.SESSIONS}\n"
        )
        self.url = f"postgresql://h2n@127.0.0.1:{self.port}/{postgres.create_database().rpartition('/')[2]}"

    def command(self):
        return [self._program, "pgbouncer.ini"]

    def is_ready(self):
        return self.is_listening()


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

    @contextmanager
    def full(self):
        """Under its default policy, `noeviction`."""
        with self.client() as client:
            client.config_set("maxmemory", 1)
            try:
                yield
            finally:
                client.config_set("maxmemory", 0)

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)
