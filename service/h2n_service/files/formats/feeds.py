"""XML feeds: Google Merchant's, RSS and Atom. Each `item` or `entry` is a row, and each of its children a cell."""

import json
from collections import defaultdict
from collections.abc import Iterator

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from h2n_service.files.formats.json_rows import load_lines
from h2n_service.files.formats.source import LONGEST_ROW, Source
from h2n_service.files.formats.table import Table
from h2n_service.files.rows import UnreadableFile

_ROWS = "item", "entry", "product"
# The whole text of an article is more than a model or a page needs.
_PASSED_OVER = "encoded", "comments"
_PIECE = 2**16


class _Rows:
    """A parser's target that keeps only the row at hand."""

    def __init__(self) -> None:
        self.done: list[str] = []
        self._depth = 0  # within a row
        self._cells = defaultdict[str, list[str]](list)
        self._name, self._stated, self._text = "", "", list[str]()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition("}")[2]
        self._depth += bool(self._depth or name in _ROWS)
        if self._depth == 2:
            self._text.clear()
            self._stated = attributes.get("href") or attributes.get("term") or attributes.get("url") or ""
            is_picture = "image" in attributes.get("medium", "") + attributes.get("type", "")
            is_aside = attributes.get("rel", "alternate") != "alternate" or (name == "content" and not is_picture)
            self._name = "image" if is_picture else "" if is_aside or name in _PASSED_OVER else name

    def data(self, text: str) -> None:
        if self._depth > 1:
            self._text.append(text)

    def end(self, _tag: str) -> None:
        if self._depth > 2:
            self._text.append(" ")
        elif self._depth == 2 and self._name:
            self._cells[self._name].append(self._stated or "".join(self._text).strip())
        elif self._depth == 1:
            row = {name: _cell(name, values) for name, values in self._cells.items()}
            self.done.append(json.dumps(row))
            self._cells.clear()
        self._depth = max(0, self._depth - 1)


def _cell(name: str, values: list[str]) -> str | list[str]:
    """A second title or id is the same in another namespace."""
    return values if values[1:] and name not in ("id", "title", "description", "link") else values[0]


def load(source: Source) -> Table:
    source.db.unit = "item"
    table = load_lines(source, "XML", _rows(source), typed=False)
    if not table.columns:
        raise UnreadableFile(f"The XML has no element {', '.join(_ROWS)} with anything in it, so it is no feed.")
    return table


def _rows(source: Source) -> Iterator[str]:
    parser, pending = DefusedXMLParser(target=(rows := _Rows())), 0
    try:
        with source.text() as text:
            piece = text.read(_PIECE).lstrip()
            while piece:
                parser.feed(piece)
                if (pending := 0 if rows.done else pending + len(piece)) > LONGEST_ROW:
                    raise UnreadableFile(f"The XML goes on for over {LONGEST_ROW:,} characters without an item.")
                yield from rows.done
                rows.done, piece = [], text.read(_PIECE)
        parser.close()
    except DefusedXmlException:
        raise UnreadableFile("The XML declares entities, which H2N does not expand. Save it without them.") from None
    except (ParseError, UnicodeError) as error:
        raise UnreadableFile(f"The XML is not well-formed, or is cut short: {error}.") from error
    yield from rows.done
