"""A team's two files as a log of events, for the protocols of `h2n simulate` that need no ratings."""

from itertools import islice

from h2n.evaluation.event_log import EventLog
from h2n_service.cli.offline import SimulatedFiles, good_rows, say_unlisted, show_columns
from h2n_service.cli.report import say
from h2n_service.files import BadRow, LogReader, LogRow
from h2n_service.files.rows import counted

_SAMPLED_ROWS = 10_000


def has_times(files: SimulatedFiles) -> bool:
    first = islice(files.open_log()[1], _SAMPLED_ROWS)
    return len({row.time for row in first if isinstance(row, LogRow)} - {None}) > 1


def read_events(files: SimulatedFiles, *, keeps_rare: bool) -> EventLog:
    (reader, read), file = files.open_log(), files.log
    items, entries = files.read_items(), list(read)
    show_columns(file, reader)
    say("This protocol uses only the user, the item and the time.", problem=True)
    # One blank cell must not quietly turn a split by time into a random one.
    timed = 2 * sum(isinstance(row, LogRow) and row.time is not None for row in entries) > len(entries)

    def checked(row: LogRow | BadRow) -> LogRow | BadRow:
        if isinstance(row, LogRow) and row.user_id is None:
            return BadRow(row.line, "the row has no user; name the column with --user", reader.table.unit)
        if isinstance(row, LogRow) and row.time is None and timed:
            return BadRow(row.line, "the row has no time, though most rows have one", reader.table.unit)
        return row

    rows = list(good_rows(file, map(checked, entries), files.skip_bad_rows))
    every_row = isinstance(reader, LogReader) and (files.log_columns.positives or not reader.reward_column)
    has_rewards = isinstance(reader, LogReader)
    events = [(str(row.user_id), row.item_id, row.time) for row in rows if every_row or (row.reward or 0) > 0]
    if failures := len(rows) - len(events):
        why = "with no reward above 0; --positives keeps them" if has_rewards else "that are dislikes or returns"
        say(f"Left out {counted(failures, 'row')} {why}.", problem=True)
    log = EventLog.from_rows(events, items, file.name, keeps_rare=keeps_rare)
    say_unlisted(log.catalogue, items, files.items)
    return log
