"""Reading a file as an import does, without a server."""

from types import SimpleNamespace

from h2n.schema.settings import EVENT_WEIGHTS
from h2n_service.files import Dialect, ItemColumns, ItemReader, LogColumns, LogReader
from h2n_service.files.events import EventColumns, EventReader
from h2n_service.files.log import open_log
from h2n_service.files.staged_events import StagedEvents
from h2n_service.files.staged_log import LogOptions, StagedLog
from h2n_service.files.staging import StagedItems


def saved(folder, content, name="file.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def _outcome(reader, staged):
    return SimpleNamespace(
        rows=list(staged),
        bad=[str(row) for row in staged.bad_rows()],
        notes=" ".join(reader.notes + staged.notes),
        readings=reader.readings,
    )


def read_items(path, /, dialect=None, **columns):
    reader = ItemReader(path, ItemColumns(**columns), Dialect(**dialect or {}))
    with StagedItems() as staged:
        staged.load(reader, lambda share: None)
        return _outcome(reader, staged)


def read_log(path, dialect=None, options=None, **columns):
    reader = LogReader(path, LogColumns(**columns), Dialect(**dialect or {}))
    with StagedLog() as staged:
        staged.load(reader, lambda share: None, LogOptions(**options or {}))
        return _outcome(reader, staged)


def read_events(path, weights=None, source="", **columns):
    reader = EventReader(open_log(path), EventColumns(**columns), EVENT_WEIGHTS | (weights or {}))
    with StagedEvents() as staged:
        staged.load(reader, lambda share: None, source)
        return _outcome(reader, staged)
