"""Time and memory per round with a log of 100,000 rounds, and with ten times as many.

Two servers play 1,000 real rounds each. While they are stopped, their logs are filled in SQL with copies of those
rounds, rewards and labels. Then they take turns under the same traffic, so that drift in the machine hits both.
"""

import itertools
import os
import statistics
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, Table, create_engine, literal, select, text, update

from benchmarks.figures import report
from benchmarks.speed import stack
from benchmarks.speed.load import closed_loop
from h2n_service.storage import tables
from harness import Server

BATCH = 1000
TURNS = 21
COPY_PREFIX = "00"  # real ids begin with the time, which sorts after this


def play_rounds(server: Server) -> float:
    """Milliseconds per round for its recommendation and its feedback, over 32 connections."""
    served = closed_loop(server.port, itertools.islice(stack.recommendations(), BATCH), 120)
    rewarded = closed_loop(server.port, stack.rewards_for(served), 120)
    assert len(rewarded.having(200)) == BATCH
    stack.settle(server)
    return 1000 * (served.seconds + rewarded.seconds) / BATCH


def copy_rows(connection: Connection, table: Table, number: int, copies: int) -> None:
    key = table.c.id if table is tables.rounds else table.c.round_id
    age = copies - number + 1
    changed = {key.name: literal(f"{COPY_PREFIX}{number:06}") + key}
    if table is tables.rounds:
        changed["logged_at"] = table.c.logged_at - 600 * age
    if table is tables.labels:
        changed["position"] = table.c.position - BATCH * age
    originals = select(*(changed.get(column.name, column) for column in table.c))
    bandit = select(tables.bandits.c.id).scalar_subquery()
    originals = originals.where(table.c.bandit_id == bandit, key >= f"{COPY_PREFIX}z")
    connection.execute(table.insert().from_select(list(table.c), originals))


def fill_log(server: Server, rounds: int) -> float:
    """Returns the database's growth in bytes for each round added."""
    url = server.settings.get("database_url") or f"sqlite:///{next(server.settings['data_dir'].glob('*.db'))}"
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    sqlite, copies = engine.dialect.name == "sqlite", rounds // BATCH - 1
    size = (
        "page_count * page_size FROM pragma_page_count, pragma_page_size"
        if sqlite
        else "pg_database_size(current_database())"
    )
    with engine.connect() as connection:
        before = connection.scalar(text(f"SELECT {size}"))
        connection.execute(text("PRAGMA synchronous = OFF" if sqlite else "SET synchronous_commit = off"))
        # The real labels become the newest, and the copies count up to them.
        connection.execute(update(tables.labels).values(position=tables.labels.c.position + copies * BATCH))
        connection.execute(update(tables.models).values(learned=tables.models.c.learned + copies * BATCH))
        total = (copies + 1) * BATCH
        connection.execute(update(tables.training).values(rounds=total, rewards=total, learned=total))
        for number in range(1, copies + 1):
            for table in (tables.rounds, tables.rewards, tables.labels):
                copy_rows(connection, table, number, copies)
        assert connection.scalar(text("SELECT count(*) FROM rounds")) == total
        for statement in ["PRAGMA wal_checkpoint(TRUNCATE)"] if sqlite else ["VACUUM ANALYZE", "CHECKPOINT"]:
            connection.execute(text(statement))
        grown = connection.scalar(text(f"SELECT {size}")) - before
    engine.dispose()
    return grown / (copies * BATCH)


def measure(rounds: int, back_end: str, release: Path | None) -> dict[str, float]:
    with ExitStack() as running:
        servers = {
            size: running.enter_context(stack.running_server(back_end, release)) for size in (rounds // 10, rounds)
        }
        for size, server in servers.items():
            stack.load_items(server, 10_000)
            play_rounds(server)
            server.stop()
            disk = fill_log(server, size)
        os.sync()
        for server in servers.values():
            play_rounds(server.start())
        turns = [[play_rounds(server) for server in servers.values()] for _ in range(TURNS)]
        readings = {
            "Time per round (ms)": [statistics.median(times) for times in zip(*turns, strict=True)],
            "Replica and trainer (MiB)": [stack.resident_mib(each.pid, *each.children()) for each in servers.values()],
        }
    figures = {"Disk per round, with its reward and label (bytes)": disk}
    for name, (small, large) in readings.items():
        figures |= {
            f"{name} at {rounds // 10:,}": small,
            f"{name} at {rounds:,}": large,
            f"{name}, ratio": large / small,
        }
    return figures


def main() -> None:
    parser = stack.comparing_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=1_000_000, help="size of the larger log; 20,000 or more")
    options = parser.parse_args()
    report("growing_log", vars(options), stack.columns(options, partial(measure, options.rounds)))


if __name__ == "__main__":
    main()
