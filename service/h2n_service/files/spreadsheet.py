"""Keeping text as text in a spreadsheet, by the leading apostrophe that spreadsheets themselves use."""

import re

MISSING_IDS = frozenset({"NULL", "null", "\\N", "NaN", "nan", "None", "#N/A"})

_SHORT_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")
_CONVERTED = re.compile(
    r"""[=+\-@'#.,($€£¥＝＋－＠\d]               # formulas, errors, numbers and dates
      | (true|false)$
      | (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ./-]?\d""",
    re.IGNORECASE | re.VERBOSE,
)


class Verbatim(str):
    """A cell that was marked as text: it is neither trimmed nor read as anything else."""

    __slots__ = ()


def _at_risk(text: str) -> bool:
    if _SHORT_INTEGER.fullmatch(text):
        return False
    return text != text.strip() or text in MISSING_IDS or _CONVERTED.match(text) is not None


def protect(text: str) -> str:
    """The cell to write for a text that a spreadsheet, or this package's reader, must not interpret."""
    return f"'{text}" if _at_risk(text) else text


def restore(cell: str) -> str | None:
    """The inverse of `protect`, and of the `="007"` that some exports write. `'tis` keeps its apostrophe."""
    if found := re.fullmatch(r'="([^"]*)"', cell):
        return Verbatim(found[1]) or None
    return Verbatim(cell[1:]) if cell[0] == "'" and _at_risk(cell[1:]) else cell.strip()
