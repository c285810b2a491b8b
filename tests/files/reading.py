"""Reading a file as an import does, without a server."""

import io
import re
import zipfile
from types import SimpleNamespace

import openpyxl

from h2n.schema.settings import EVENT_WEIGHTS
from h2n_service.files import Dialect, ItemColumns, ItemReader, LogColumns, LogReader
from h2n_service.files.events import EventColumns, EventReader
from h2n_service.files.interactions import open_log
from h2n_service.files.staged_events import StagedEvents
from h2n_service.files.staged_log import LogOptions, StagedLog
from h2n_service.files.staging import StagedItems


def saved(folder, content, name="file.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(*sheets):
    """As when they are typed in: what looks like a number becomes one, and there is no formula."""
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet {number + 1}") if number else book.active
        for row in rows:
            sheet.append([float(cell) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", str(cell)) else cell for cell in row])
            for cell in sheet[sheet.max_row]:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(packed := io.BytesIO())
    return packed.getvalue()


def _outcome(reader, staged):
    return SimpleNamespace(
        rows=list(staged),
        bad=[str(row) for row in staged.db.bad_rows()],
        notes=" ".join(reader.notes + staged.notes),
        readings=reader.readings,
    )


def read_items(path, /, dialect=None, **columns):
    reader = ItemReader(path, ItemColumns(**columns), Dialect(**dialect or {}))
    return _outcome(reader, StagedItems(reader, lambda share: None))


def read_log(path, dialect=None, options=None, **columns):
    reader = LogReader(path, LogColumns(**columns), Dialect(**dialect or {}))
    return _outcome(reader, StagedLog(reader, lambda share: None, LogOptions(**options or {})))


def read_events(path, weights=None, source="", **columns):
    stated = EventColumns(**columns)
    reader = EventReader(open_log(path, None, stated.named), stated, EVENT_WEIGHTS | (weights or {}))
    return _outcome(reader, StagedEvents(reader, source))
