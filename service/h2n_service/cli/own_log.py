"""`h2n simulate --protocol own-log`: reading a team's two files, and playing them."""

from collections.abc import Sequence

from h2n.evaluation.own_log.comparison import Comparison
from h2n.evaluation.own_log.log import EventLog
from h2n.evaluation.own_log.results import Results
from h2n.evaluation.own_log.study import Study
from h2n_service.cli.offline import SimulatedFiles, good_rows, say_unlisted, show_columns
from h2n_service.cli.report import progress, say
from h2n_service.files import BadRow, LogReader, LogRow
from h2n_service.files.rows import counted


def read_events(files: SimulatedFiles) -> EventLog:
    (reader, read), file = files.open_log(), files.log
    items, entries = files.read_items(), list(read)
    show_columns(file, reader)
    say("The own-log protocol uses only the user, the item and the time.", problem=True)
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
    log = EventLog.from_rows(events, items, file.name)
    say_unlisted(log.catalogue, items, files.items)
    return log


def compare(study: Study, policies: Sequence[str] | None, seeds: Sequence[int]) -> Results:
    comparison = Comparison(study, policies, seeds)
    for note in comparison.notes:
        say(note, problem=True)
    with progress("Simulating") as advance:
        return comparison.run(advance)
