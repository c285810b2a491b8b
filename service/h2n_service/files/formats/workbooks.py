"""A sheet of an Excel workbook, as CSV. Its header is then found like any other."""

import csv
import re
from functools import partial, reduce
from pathlib import Path
from zipfile import ZipFile

from h2n_service.files.rows import Doubt, UnreadableFile, shown

# The reader holds a sheet in memory as one rectangle, with 32 bytes a cell.
MOST_CELLS = 20_000_000
_PLACE = re.compile(rb"""\br\s*=\s*["']([A-Za-z]{1,9})(\d{1,12})""")


def write_sheet(archive: ZipFile, name: str | None, target: Path) -> str:
    """Returns the sheet's name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    _check_size(archive)
    try:
        with open(str(archive.filename), "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            read = partial(book.get_sheet_by_name, load_merged_cells=False)
            visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            filled = [each for each in visible if not visible[1:] or read(each).height]
            if name not in book.sheet_names and (name or len(filled) != 1):
                question = (
                    f"The workbook has the sheets {', '.join(map(shown, visible))}. Choose one with --sheet NAME."
                )
                raise Doubt(question, [(shown(each), ["--sheet", each]) for each in filled])
            sheet = read(name := name or filled[0])
            with target.open("w", encoding="utf-8", newline="") as out:
                rows = sheet.iter_rows() if sheet.height else ()
                csv.writer(out).writerows(map(_text, row) for row in rows)
    except CalamineError as error:
        raise UnreadableFile(f"The workbook is damaged: {error}.") from error
    return name


def _text(cell: object) -> object:
    """A workbook has only floats. One of over 15 digits has lost its last ones, and must not pass for an id."""
    if not (isinstance(cell, float) and cell.is_integer()):
        return cell
    return int(cell) if abs(cell) < 1e15 else f"{cell:.14E}"


def _check_size(archive: ZipFile) -> None:
    """Two cells in opposite corners make a small file and a huge rectangle."""
    for part in (name for name in archive.namelist() if name.endswith(".xml")):
        columns, rows, tail = 0, 0, b""
        with archive.open(part) as file:
            for block in iter(partial(file.read, 2**20), b""):
                places, tail = _PLACE.findall(tail + block), block[-40:]
                columns = max([columns, *map(_column_number, {letters for letters, _ in places})])
                rows = max([rows, *map(int, {row for _, row in places})])
        if columns * rows > MOST_CELLS:
            raise UnreadableFile(
                f"A sheet spans {columns * rows:,} cells; the limit is {MOST_CELLS:,}. Save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter % 32, letters, 0)
