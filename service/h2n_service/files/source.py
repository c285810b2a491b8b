"""A file's bytes and text: compression and encoding are told from the content, never from the name or the locale."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO, cast

from charset_normalizer import from_bytes

from h2n_service.files.rows import UnreadableFile, shown

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel 97 workbook. Save the sheet as CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"%PDF-": "a PDF. Export the data as CSV",
    b"SQLite format": "an SQLite database. Export the table as CSV",
    bytes(8): "not text. H2N reads CSV, TSV, JSON, JSON Lines and Parquet",
}
# With more to choose from, short Western files are misread. Text in the first group has NUL bytes.
_WIDE, _NARROW = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"], ["utf_16", "utf_8", "cp1252"]
# Western text measured up to 0.36, and Cyrillic or Greek read as Windows-1252 up to 0.6.
_MOST_CHAOS = 0.45
_NAME_IT = "Save it as UTF-8, or name its encoding with --encoding, such as cp1250, cp1251, mac-roman or shift_jis."


class Source:
    """A path that can be read any number of times. `-` and pipes are first copied to a temporary file."""

    def __init__(self, path: str | Path, encoding: str | None = None) -> None:
        self.name, self.path, self._stated = str(path), Path(path), encoding
        self.notes: list[str] = []
        try:
            if self.name == "-":
                self.path = self._spool(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self.path = self._spool(pipe)
            self._size = self.path.stat().st_size
            with self.path.open("rb") as raw:
                self.gzipped = raw.read(2) == b"\x1f\x8b"
        except OSError as error:
            raise UnreadableFile(f"Cannot read {self.name}: {error.strerror}.") from error
        with self.binary() as stream:
            self.head = stream.read(4096)
        for magic, advice in _OTHER_FORMATS.items():
            if self.head.startswith(magic):
                raise UnreadableFile(f"The file is {advice}.")

    def _spool(self, stream: IO[bytes]) -> Path:
        with tempfile.NamedTemporaryFile(prefix="h2n-", delete=False) as copy:
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            shutil.copyfileobj(stream, copy)
        return Path(copy.name)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") as self._raw:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=self._raw)) if self.gzipped else self._raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UnreadableFile(f"The gzip file is damaged or cut short: {error}.") from error

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Lines keep their ends. Bytes that are not text become lone surrogates, so that only their row is bad."""
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self.binary() as stream, io.TextIOWrapper(stream, codec, "surrogateescape", newline="") as text:
                yield text
        except UnicodeError as error:
            raise UnreadableFile(f"The file is not valid {self.encoding} text, or is cut short: {error}.") from error

    @cached_property
    def encoding(self) -> str:
        if self._stated:
            try:
                "".encode(self._stated)
            except LookupError:
                raise UnreadableFile(f"--encoding {self._stated} is not a known encoding.") from None
            return codecs.lookup(self._stated).name
        sample = self._first_accents()
        # Left to its own ranking, the library misread 4% of short valid UTF-8 files that have symbols in them.
        fitting = from_bytes(sample, cp_isolation=_WIDE if sample.count(0) > len(sample) / 8 else _NARROW, threshold=99)
        found = min(fitting, key=lambda match: (match.encoding != "utf_8", match), default=None)
        if found is None or (found.encoding == "cp1252" and found.chaos > _MOST_CHAOS):
            raise UnreadableFile(f"The file is not UTF-8, UTF-16 or Windows-1252 text, or is cut short. {_NAME_IT}")
        if found.encoding == "cp1252" and (word := re.search(r"\w*[^\0-\x7f][^\0-/:-@]*", str(found))):
            self.notes.append(f"As Windows-1252 the file has {shown(word[0])}. Is that wrong? {_NAME_IT}")
        return codecs.lookup(found.encoding).name

    def _first_accents(self) -> bytes:
        """The first block that is not plain ASCII, which may be the last, up to the end of a character."""
        with self.binary() as stream:
            blocks = iter(lambda: stream.read(512), b"")
            block = next((block for block in blocks if not block.isascii() or 0 in block), b"\n")
            while block[-1] > 127 and (more := stream.read(4)):
                block += more
        return block

    def progress(self) -> float:
        return 1.0 if self._raw.closed else self._raw.tell() / max(self._size, 1)

    def describe(self, kind: str) -> str:
        encoding = [] if kind == "Parquet" else [self.encoding.replace("cp125", "windows-125").upper()]
        return ", ".join([kind, *encoding, *["gzip"] * self.gzipped])
