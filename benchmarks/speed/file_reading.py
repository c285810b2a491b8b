"""Processor seconds and peak memory of an import's dry run, which reads and checks the whole file.

    python -m benchmarks.speed.file_reading [--rows 100000 1000000]

The reference is a Python that reads the same file with `csv.DictReader`. To measure another release, put its `models`
and `service` folders on PYTHONPATH.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from benchmarks.figures import report

FLAGS = {"items": [], "log": ["--reward-scale", "0,5"], "events": []}
PLAIN = "import csv, sys\nfor row in csv.DictReader(open(sys.argv[1], encoding='utf-8', newline='')): pass"
HEADERS = {
    "items": "id,title,category,brand,price,stock",
    "log": "user_id,item_id,rating,time",
    "events": "user_id,item_id,type,time",
}


def line(kind, number, random):
    if kind == "items":
        shelf = f"Aisle {number % 20} > Shelf {number % 400}"
        return f'{number},"Café {number}, large",{shelf},Brand {number % 900},{100 * random.random():.2f},{number % 50}'
    outcome = random.randint(1, 5) if kind == "log" else random.choice(["view", "view", "cart", "purchase"])
    moment = datetime(2020, 1, 1) + timedelta(seconds=3 * number)
    return f"u{random.randrange(50_000)},{random.randrange(20_000)},{outcome},{moment}"


def dry_run(kind, rows):
    with tempfile.TemporaryDirectory() as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path, random = Path(folder, "file.csv"), Random(0)
        with path.open("w", encoding="utf-8") as file:
            file.write(f"{HEADERS[kind]}\n")
            file.writelines(f"{line(kind, number, random)}\n" for number in range(rows))
        program = [sys.executable, "-c", "from h2n_service.cli import main; main()"]
        flags = ["--dry-run", "--url", f"http://127.0.0.1:{closed.getsockname()[1]}", *FLAGS[kind]]
        seconds, memory = measured([*program, "import", kind, path, *flags])
        plain, _ = measured([sys.executable, "-c", PLAIN, path])
    figures = {"seconds": seconds, "over DictReader": seconds / plain, "MiB": memory}
    return {f"{rows:,} rows, {name}": figure for name, figure in figures.items()}


def measured(command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--kinds", nargs="+", choices=HEADERS, default=list(HEADERS))
    arguments = parser.parse_args()
    columns = {
        kind: {name: figure for rows in arguments.rows for name, figure in dry_run(kind, rows).items()}
        for kind in arguments.kinds
    }
    report("file_reading", vars(arguments), columns)
