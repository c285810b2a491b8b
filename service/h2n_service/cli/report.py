"""What `h2n import` and `h2n export` show: progress, how each column was read, and the bad rows."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from h2n.errors import H2NError
from h2n_service.files.reader import Reader
from h2n_service.files.rows import counted
from h2n_service.files.staging import Staged

BAD_ROWS_SHOWN = 20
PLAIN_PROGRESS_SECONDS = 5.0

T = TypeVar("T")


def say(text: str, *, problem: bool = False) -> None:
    """Print text that may come from a file: never as markup or terminal codes, and in any locale."""
    stream = sys.stderr if problem else sys.stdout
    plain = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
    encoding = stream.encoding or "utf-8"
    print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def progress(verb: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. A terminal gets a bar, and a log file a line now and then."""
    console = Console(stderr=True)
    columns = TextColumn(verb), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(verb, total=1.0)
        last_line = bar.get_time()

        def advance(share: float) -> None:
            nonlocal last_line
            bar.update(task, completed=share)
            if not console.is_terminal and bar.get_time() - last_line > PLAIN_PROGRESS_SECONDS:
                last_line = bar.get_time()
                say(f"{verb}: {min(share, 1):.0%}", problem=True)

        yield advance


def tracked(verb: str, values: Iterable[T], total: int) -> Iterator[T]:
    with progress(verb) as advance:
        for number, value in enumerate(values):
            if number % 500 == 0:
                advance(number / max(total, 1))
            yield value


def describe(name: str, reader: Reader, staged: Staged) -> None:
    say(f"{name}: {reader.table.description}")
    width = min(max(map(len, reader.readings)), 30)
    for column, reading in reader.readings.items():
        say(f"  {column:<{width}}  {reading}")
    for note in reader.notes + staged.notes:
        say(f"Note: {note}")


def settle_bad_rows(staged: Staged, skip: bool) -> None:
    """List the bad rows, all of them if they are to be skipped. Stop unless they are."""
    for row in islice(staged.db.bad_rows(), None if skip else BAD_ROWS_SHOWN):
        say(str(row), problem=True)
    if (bad := staged.db.bad_count) and not (skip and staged.count):
        more = f" (the first {BAD_ROWS_SHOWN} are above)" if bad > BAD_ROWS_SHOWN and not skip else ""
        rest = (
            f" Correct the file, or pass --skip-bad-rows to import the other {staged.count:,}." if staged.count else ""
        )
        raise H2NError(f"The file has {counted(bad, 'bad row')}{more}, so nothing was imported.{rest}")


def skipped(staged: Staged) -> str:
    return f" Skipped {counted(bad, 'bad row')}." if (bad := staged.db.bad_count) else ""
