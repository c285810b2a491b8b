"""A file's bytes, unpacked into a workspace, and its text."""

import codecs
import gzip
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO, cast

from h2n_service.files.dialect import Dialect
from h2n_service.files.formats import workbooks
from h2n_service.files.rows import UnreadableFile, shown
from h2n_service.files.workspace import Workspace

LONGEST_ROW = 2**24  # characters
# What is packed may grow to the larger of these. Real tables shrink to about a thirtieth at most.
ANY_SIZE, MOST_GROWTH = 2**28, 200
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Excel 97 workbook, or one with a password. Save it as .xlsx or CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"%PDF-": "a PDF. Export the data as CSV",
    b"SQLite format": "an SQLite database. Export the table as CSV",
    b"PK\x03\x04": "an archive within an archive. Unpack it",
    bytes(8): "not text. H2N reads CSV, TSV, Excel, JSON, JSON Lines, XML feeds and Parquet",
}
# With other Latin code pages to choose from, a third of short Western files are misread.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "cp932"]
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']((?!utf)[\w-]+)""", re.IGNORECASE)
_NAME_IT = "Save it as UTF-8, or name its encoding with --encoding, such as cp1250, mac-roman or gbk."


class Source:
    """`-` is standard input."""

    def __init__(self, name: str | Path, dialect: Dialect | None = None) -> None:
        self.name, self._dialect, self.db = str(name), dialect or Dialect(), Workspace()
        self.notes: dict[str, None] = {}
        self._stated, self._packing = self._dialect.encoding, list[str]()
        # DuckDB would read the file's own name as a pattern, and its ending as a compression.
        self.path = self.db.folder / "file"
        try:
            with open(sys.stdin.fileno() if self.name == "-" else name, "rb", closefd=self.name != "-") as given:
                self._keep(given, sys.maxsize)
            self._unpack()
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
            raise UnreadableFile(f"The archive is damaged, locked or cut short: {error}.") from error
        except OSError as error:
            raise UnreadableFile(f"Cannot read {self.name}: {error.strerror}.") from error
        for magic, advice in _OTHER_FORMATS.items():
            if self.head.startswith(magic):
                raise UnreadableFile(f"The file is {advice}.")

    @property
    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(4096)

    def _keep(self, stream: IO[bytes], limit: int) -> None:
        with (self.path.parent / f"file{len(self._packing)}").open("wb") as copy:
            while block := stream.read(2**20):
                _check_size(copy.tell() + copy.write(block), limit)
        self.path = Path(copy.name)

    def _unpack(self) -> None:
        limit = max(ANY_SIZE, MOST_GROWTH * self.path.stat().st_size)
        if self.head.startswith(b"\x1f\x8b"):
            self._packing.append("gzip")
            with gzip.open(self.path) as unpacked:
                self._keep(cast(IO[bytes], unpacked), limit)
        while self.head.startswith(b"PK\x03\x04") and len(self._packing) < 2:  # a workbook may come zipped
            with zipfile.ZipFile(self.path) as archive:
                _check_size(sum(each.file_size for each in archive.infolist()), limit)
                if "xl/workbook.xml" in archive.namelist():
                    self.path, self._stated = self.path.with_name("sheet"), "utf-8"
                    self._packing.append(
                        f"the sheet {shown(workbooks.write_sheet(archive, self._dialect.sheet, self.path))}"
                    )
                    return
                self._packing.append(f"{shown(member := _only_file(archive))} of a zip archive")
                with archive.open(member) as unpacked_member:
                    self._keep(unpacked_member, limit)

    @property
    def is_sheet(self) -> bool:
        return self.path.name == "sheet"

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Lines keep their ends. Bytes that are not text become lone surrogates, so that only their row is bad."""
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self.path.open(encoding=codec, errors="surrogateescape", newline="") as text:
                yield text
        except UnicodeError as error:
            raise UnreadableFile(f"The file is not valid {self.encoding} text, or is cut short: {error}.") from error

    def lines(self, text: TextIO) -> Iterator[str]:
        while line := text.readline(LONGEST_ROW):
            if len(line) == LONGEST_ROW:
                raise UnreadableFile(f"The file has a line of over {LONGEST_ROW:,} characters, which is the limit.")
            yield line

    @cached_property
    def encoding(self) -> str:
        declared = _DECLARED.match(self.head)
        name = self._stated or (declared[1].decode() if declared else self._detect())
        try:
            "".encode(name)
        except LookupError:
            raise UnreadableFile(f"{shown(name)} is not a known encoding. {_NAME_IT}") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    def _detect(self) -> str:
        """From the first stretch that is not plain ASCII, which may be the last."""
        with self.path.open("rb") as file:
            blocks = iter(lambda: file.read(4096), b"")
            if (sample := next((block for block in blocks if not block.isascii() or 0 in block[:2]), None)) is None:
                return "utf-8"
            sample += file.read(4096)
        import chardet

        found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        if not found.lower().startswith("utf"):
            word = re.search(r"\w*[^\0-\x7f][^\0-/:-@]*", sample.decode(found, "replace"))
            self.notes[f"As {found} the file has {shown(word and word[0])}. Is that wrong? {_NAME_IT}"] = None
        return found

    def describe(self, kind: str) -> str:
        encoding = [] if kind == "Parquet" else [self.encoding.replace("cp125", "windows-125").upper()]
        return ", ".join(([] if self.is_sheet else [kind, *encoding]) + self._packing[::-1])


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UnreadableFile(f"The file unpacks to over {limit:,} bytes, which is the limit for its size. Unpack it.")


def _only_file(archive: zipfile.ZipFile) -> str:
    """Beside what macOS adds, and a note."""
    names = [
        name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX|readme|licen[cs]e)", name, re.I)
    ]
    if len(names) != 1:
        held = ", ".join(map(shown, names[:5])) or "no table"
        raise UnreadableFile(f"The zip archive holds {held}. H2N reads one that holds one table, or an .xlsx workbook.")
    return names[0]
