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
from pathlib import Path
from typing import IO, TextIO, cast

from h2n_service.files.rows import UnreadableFile, shown

CHUNK_BYTES = 2**20

_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel 97 workbook. Save the sheet as CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"%PDF-": "a PDF. Export the data as CSV",
    b"SQLite format": "an SQLite database. Export the table as CSV",
}
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")
# Western text has its accents one or two at a time, among plain letters, and no such symbols inside words.
_NOT_WESTERN = re.compile("[^\x00-\x7f\xa0]{4,}|[\udc80-\udcff]|[a-z][ƒˆ‡†‰‹Ÿ¡£¥§¨¯±¹³¿][a-z]|[a-z][ŠŽŒ]")


class Source:
    """A path that can be read any number of times. `-` and pipes are first copied to a temporary file."""

    def __init__(self, path: str | Path) -> None:
        self.name = str(path)
        self.path = Path(path)
        self._raw: IO[bytes] | None = None
        try:
            if self.name == "-":
                self.path = self._spool(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self.path = self._spool(pipe)
            self._size = self.path.stat().st_size
            with self.path.open("rb") as raw:
                self.gzipped = raw.read(2) == _GZIP
        except OSError as error:
            raise UnreadableFile(f"Cannot read {self.name}: {error.strerror}.") from error
        with self.binary() as stream:
            self.head = stream.read(4096)
        for magic, advice in _OTHER_FORMATS.items():
            if self.head.startswith(magic):
                raise UnreadableFile(f"The file is {advice}.")

    def _spool(self, stream: IO[bytes]) -> Path:
        with tempfile.NamedTemporaryFile(prefix="h2n-", delete=False) as copy:
            path = Path(copy.name)
            weakref.finalize(self, path.unlink, missing_ok=True)
            shutil.copyfileobj(stream, copy)
        return path

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") as raw:
                self._raw = raw
                if self.gzipped:
                    with gzip.GzipFile(fileobj=raw) as unpacked:
                        yield cast(IO[bytes], unpacked)
                else:
                    yield raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UnreadableFile(f"The gzip file is damaged or cut short: {error}.") from error

    @contextmanager
    def text(self, encoding: str) -> Iterator[TextIO]:
        """Lines keep their ends. Bytes that are not text become lone surrogates, so that only their row is bad."""
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        try:
            with self.binary() as stream, io.TextIOWrapper(stream, codec, "surrogateescape", newline="") as text:
                yield text
        except UnicodeError as error:
            raise UnreadableFile(f"The file is not valid {encoding} text, or is cut short: {error}.") from error

    def progress(self) -> float:
        return 1.0 if self._raw is None or self._raw.closed else self._raw.tell() / max(self._size, 1)

    def encoding(self, stated: str | None) -> str:
        """The name of the text's codec."""
        if stated:
            try:
                "".encode(stated)
                return codecs.lookup(stated).name
            except LookupError:
                raise UnreadableFile(f"--encoding {stated} is not a known encoding.") from None
        for mark, encoding in _MARKS.items():
            if self.head.startswith(mark):
                return encoding
        even, odd = self.head[::2].count(0), self.head[1::2].count(0)
        if max(even, odd) > len(self.head) / 8 and min(even, odd) < max(even, odd) / 4:
            return "utf-16-le" if odd > even else "utf-16-be"
        if self.head.count(0) > len(self.head) / 8:
            raise UnreadableFile("The file is not text. H2N reads CSV, TSV, JSON, JSON Lines and Parquet.")
        return "utf-8" if self._mostly_utf8() else self._western()

    def _mostly_utf8(self) -> bool:
        """The whole file is read, since the first accent may be on the last line."""
        good = bad = 0
        for chunk in self._non_ascii_chunks("utf-8"):
            good += len(_DECODED.findall(chunk))
            bad += len(_UNDECODED.findall(chunk))
            if good > 1000 + bad:
                break
        return good >= bad

    def _western(self) -> str:
        for chunk in self._non_ascii_chunks("cp1252"):
            if odd := _NOT_WESTERN.search(chunk):
                around = chunk[max(odd.start() - 10, 0) : odd.end() + 10]
                raise UnreadableFile(
                    f"The file is not UTF-8, and as Windows-1252 it reads {shown(around)}. Save it as UTF-8, or name "
                    "its encoding with --encoding (such as cp1252, cp1251, cp1250, mac-roman, shift_jis or gbk)."
                )
        return "windows-1252"

    def _non_ascii_chunks(self, encoding: str) -> Iterator[str]:
        with self.text(encoding) as text:
            while chunk := text.read(CHUNK_BYTES):
                if not chunk.isascii():
                    yield chunk

    def describe(self, kind: str, encoding: str | None = None) -> str:
        return ", ".join(filter(None, [kind, encoding and encoding.upper(), "gzip" if self.gzipped else None]))


def undecodable(text: str) -> bool:
    return not text.isascii() and _UNDECODED.search(text) is not None
