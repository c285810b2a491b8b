"""Reading a body: its limits on size and time, gzip, and the bytes that all bodies share."""

from __future__ import annotations

import asyncio
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from starlette.types import Receive

from h2n.errors import InvalidInput
from h2n_service.config import Config
from h2n_service.errors import Overloaded, Problem

# A body up to this size is never refused for the sake of others. The limit on connections bounds them all.
_SMALL = 16 * 1024
# One that gains less than this in a second has stalled, and gives way when others need the room.
_STEP = 64 * 1024
_GZIP, _OTHER_ENCODINGS = (b"gzip", b"x-gzip"), (b"br", b"compress", b"deflate", b"zstd")


@dataclass(slots=True, eq=False)
class _Upload:
    deadline: asyncio.Timeout
    limit: float
    started_at: float
    advanced_at: float
    size: int = 0


class Bodies:
    """What `read` returns counts toward `H2N_MAX_PENDING_BYTES` until it is released."""

    def __init__(self, config: Config) -> None:
        self._config, self._held = config, 0
        self._uploads: set[_Upload] = set()
        self._end_slow_uploads()

    @property
    def arriving(self) -> int:
        return len(self._uploads)

    async def read(self, receive: Receive, length: int, limit: float, encoding: bytes | None) -> bytes:
        """`length` is what the request declares, or 0."""
        now, parts, gzip = time.monotonic(), list[bytes](), _decoder(encoding) if encoding else None
        upload, sent, has_more = _Upload(asyncio.timeout(None), limit, now, now), 0, True
        try:
            async with upload.deadline:
                self._uploads.add(upload)
                while has_more:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise ConnectionAbortedError
                    data, has_more = message.get("body", b""), message.get("more_body", False)
                    sent += len(data)
                    if gzip is None:
                        parts.append(self._hold(upload, data))
                        continue
                    check_size(sent, limit)
                    for part in gzip.unpack(data, is_last=not has_more):
                        parts.append(self._hold(upload, part))
                        await asyncio.sleep(0)
            if sent < length:  # read as empty, it would ask for the route's defaults
                raise Problem("malformed_request", f"Only {sent:,} of the body's {length:,} bytes arrived.", "body")
            upload.size = 0
            return b"".join(parts)
        except TimeoutError:
            seconds = self._config.request_timeout_seconds
            raise Problem("request_timeout", f"Send the body without a pause, within {seconds:g} seconds.") from None
        finally:
            self._uploads.discard(upload)
            self._held -= upload.size

    def release(self, body: bytes) -> None:
        self._held -= len(body)

    def _hold(self, upload: _Upload, data: bytes) -> bytes:
        before, upload.size = upload.size, upload.size + len(data)
        self._held += len(data)
        check_size(upload.size, upload.limit)
        if upload.size > _SMALL:
            if upload.size // _STEP > before // _STEP:
                upload.advanced_at = time.monotonic()
            if self._held > max(self._config.max_pending_bytes, upload.size):
                self._make_room(upload)
        return data

    def _make_room(self, needy: _Upload) -> None:
        excess = self._held - max(self._config.max_pending_bytes, needy.size)
        stalled_at = time.monotonic() - 1
        stalled = [upload for upload in self._uploads if upload is not needy and upload.advanced_at < stalled_at]
        if sum(upload.size for upload in stalled) < excess:
            raise Overloaded
        for upload in sorted(stalled, key=lambda each: -each.size):
            if excess <= 0:
                return
            _end(upload)
            excess -= upload.size

    def _end_slow_uploads(self) -> None:
        """One timer for all. Most bodies come with their head, and a timer each would cost more than reading them."""
        overdue = time.monotonic() - self._config.request_timeout_seconds
        for upload in self._uploads:
            if upload.started_at < overdue:
                _end(upload)
        asyncio.get_running_loop().call_later(1, self._end_slow_uploads)


class _Gzip:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(16 + zlib.MAX_WBITS)

    def unpack(self, data: bytes, is_last: bool) -> Iterator[bytes]:
        """A step at a time, as a kilobyte can hold a megabyte."""
        try:
            while part := self._stream.decompress(data, _STEP):
                yield part
                data = self._stream.unconsumed_tail
        except zlib.error as error:
            raise InvalidInput("body", f"is not gzip, as Content-Encoding says: {error}") from None
        if self._stream.unused_data or (is_last and not self._stream.eof):
            raise InvalidInput("body", "must be one whole gzip stream")


def check_size(size: int, limit: float) -> None:
    if size > limit:
        raise Problem("body_too_large", f"The limit is {limit:,} bytes. Send fewer items in each call.", "body")


def _decoder(encoding: bytes) -> _Gzip | None:
    """Some clients put a character set in this header, which does no harm."""
    if (encoding := encoding.lower()) in _OTHER_ENCODINGS:
        raise InvalidInput("Content-Encoding", "must be gzip, or left out")
    return _Gzip() if encoding in _GZIP else None


def _end(upload: _Upload) -> None:
    if not upload.deadline.expired():
        upload.deadline.reschedule(0)
