"""Caches that spare SQL its reads. Nothing depends on them: any entry, or all, may vanish at any moment."""

from __future__ import annotations

import logging
import math
import struct
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from redis import OutOfMemoryError, Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from h2n_service import metrics
from h2n_service.codec import digest
from h2n_service.config import Config
from h2n_service.domain.history import UserKey
from h2n_service.errors import StartupError
from h2n_service.storage.copies import Copies

log = logging.getLogger(__name__)
T = TypeVar("T")
RoundKey = tuple[int, str]  # the bandit's id and the round's

ROUND_SECONDS = 600
MODEL_SECONDS = 3600
HISTORY_SECONDS = 300
_ROUND_BYTES, _HISTORY_BYTES = 16 << 20, 32 << 20
_TIMEOUT_SECONDS = 0.5
_FULL_SECONDS = 3.0
# A model is known by its time, since a version is given again after a failover has lost it.
_CREATED_AT = struct.Struct("<d")
# One call for a batch: a pipeline costs the client far more, as it packs and parses each command in Python.
_PUT_ROUNDS = "for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[i + 1], 'EX', ARGV[1]) end"
# ARGV is a lease and then each key's stamp. A key without its stamp gets the lease.
_GET_HISTORIES = """
local found = {}
for i, key in ipairs(KEYS) do
  local value, stamp = redis.call('GET', key), ARGV[i + 1]
  found[i] = value and string.sub(value, 1, #stamp) == stamp and string.sub(value, #stamp + 1)
  if not found[i] then redis.call('SET', key, ARGV[1], 'EX', 30) end
end
return found"""
# ARGV is a lease and then each key's value and milliseconds.
_PUT_HISTORIES = """
for i, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[1] then redis.call('SET', key, ARGV[2 * i], 'PX', ARGV[2 * i + 1]) end
end"""

# Enough for a copy's stamp and what tells it from any other.
_HEAD_BYTES, _LONGEST_EXTENDED = 64, 1 << 16
_HEADS = f"""
local found = {{}}
for i, key in ipairs(KEYS) do found[i] = redis.call('GETRANGE', key, 0, {_HEAD_BYTES - 1}) end
return found"""
# ARGV is each key's head and then its further bytes. A full Redis refuses those, and still drops.
_EXTEND = f"""
for i, key in ipairs(KEYS) do
  local head = ARGV[2 * i - 1]
  local is_same = head ~= '' and redis.call('GETRANGE', key, 0, #head - 1) == head
  local size = is_same and redis.pcall('APPEND', key, ARGV[2 * i])
  if type(size) ~= 'number' or size > {_LONGEST_EXTENDED} then redis.call('UNLINK', key) end
end
return 1"""


class CachedHistory(NamedTuple):
    key: UserKey
    stamp: bytes
    data: bytes
    seconds: float  # for how long it stays true


class Cache(Protocol):
    """Holds the item ids of rounds that await their rewards, users' histories, and each bandit's newest snapshot."""

    failures: int

    @property
    def is_full(self) -> bool: ...
    def put_rounds(self, rounds: dict[RoundKey, str]) -> None: ...
    def get_rounds(self, keys: Sequence[RoundKey]) -> Sequence[bytes | None]: ...
    def drop_rounds(self, keys: Sequence[RoundKey]) -> None: ...
    def history_at_hand(self, key: UserKey, stamp: bytes) -> bytes | None: ...
    def get_histories(self, stamps: Mapping[UserKey, bytes], lease: bytes) -> dict[UserKey, bytes]: ...
    def put_histories(self, histories: Iterable[CachedHistory], lease: bytes) -> None: ...
    def drop_histories(self, keys: Collection[UserKey]) -> bool: ...
    def history_heads(self, keys: Collection[UserKey]) -> dict[UserKey, bytes]: ...
    def extend_histories(self, changes: Mapping[UserKey, tuple[bytes, bytes]]) -> bool:
        """Each is a head and more bytes. A copy that does not start with its head, or has none, is dropped."""

    def put_model(self, bandit_id: int, created_at: float, data: bytes) -> None: ...
    def get_model(self, bandit_id: int, created_at: float) -> bytes | None: ...
    def is_up(self) -> bool: ...
    def close(self) -> None: ...


class MemoryCache:
    """Copies in this process. It keeps no snapshot, since the process that asks holds its own.

    `folder` is the embedded database's. Without one, a writer may be on another machine, so it keeps no history.
    """

    failures, is_full = 0, False

    def __init__(self, folder: Path | None = None) -> None:
        self._rounds = Copies(folder and folder / "rounds.marks", _ROUND_BYTES)
        self._histories = Copies(folder and folder / "users.marks", _HISTORY_BYTES if folder else 0)

    def put_rounds(self, rounds: dict[RoundKey, str]) -> None:
        self._rounds.void(rounds)  # an id can be used again once its round is gone
        for key, item_ids in rounds.items():
            self._rounds.put(key, item_ids.encode(), ROUND_SECONDS)

    def get_rounds(self, keys: Sequence[RoundKey]) -> Sequence[bytes | None]:
        return list(map(self._rounds.get, keys))

    def drop_rounds(self, keys: Sequence[RoundKey]) -> None:
        self._rounds.void(keys)

    def history_at_hand(self, key: UserKey, stamp: bytes) -> bytes | None:
        value = self._histories.get(key)
        return value[len(stamp) :] if value and value.startswith(stamp) else None

    def get_histories(self, stamps: Mapping[UserKey, bytes], lease: bytes) -> dict[UserKey, bytes]:
        found = {key: data for key, stamp in stamps.items() if (data := self.history_at_hand(key, stamp))}
        for key in stamps.keys() - found.keys():
            self._histories.put(key, lease, 0)
        return found

    def put_histories(self, histories: Iterable[CachedHistory], lease: bytes) -> None:
        for key, stamp, data, seconds in histories:
            self._histories.replace(key, lease, stamp + data, min(seconds, HISTORY_SECONDS))

    def drop_histories(self, keys: Collection[UserKey]) -> bool:
        self._histories.void(keys)
        return True

    def history_heads(self, keys: Collection[UserKey]) -> dict[UserKey, bytes]:
        return {key: value[:_HEAD_BYTES] for key in keys if (value := self._histories.get(key))}

    def extend_histories(self, changes: Mapping[UserKey, tuple[bytes, bytes]]) -> bool:
        self._histories.extend(changes, _LONGEST_EXTENDED)
        return True

    def put_model(self, bandit_id: int, created_at: float, data: bytes) -> None:
        return None

    def get_model(self, bandit_id: int, created_at: float) -> bytes | None:
        return None

    def is_up(self) -> bool:
        return True

    def close(self) -> None:
        return None


class RedisCache:
    """Every key expires. After a failure Redis is left alone until `is_up` finds it again.

    One that is full stays in use: it still reads and drops, so what it holds stays true.
    """

    def __init__(self, url: str) -> None:
        try:
            self._redis: Any = Redis.from_url(
                url,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
                max_connections=32,
            )
            # The URL's parameters are first looked at by a connection. This one is never opened.
            pool = self._redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)
        except ValueError:
            raise StartupError("H2N_REDIS_URL must look like redis://host:6379/0") from None
        except (TypeError, RedisError) as error:
            raise StartupError(f"H2N_REDIS_URL has a wrong parameter; TLS is asked for by rediss://: {error}") from None
        self._down, self.failures, self._refused_at = False, 0, -math.inf

    @property
    def is_full(self) -> bool:
        return time.monotonic() < self._refused_at + _FULL_SECONDS

    def put_rounds(self, rounds: dict[RoundKey, str]) -> None:
        if rounds:
            keys = map(_round_key, rounds)
            self._try(lambda: self._redis.eval(_PUT_ROUNDS, len(rounds), *keys, ROUND_SECONDS, *rounds.values()))

    def get_rounds(self, keys: Sequence[RoundKey]) -> Sequence[bytes | None]:
        found = self._try(lambda: self._redis.mget(list(map(_round_key, keys)))) if keys else None
        return found or [None] * len(keys)

    def drop_rounds(self, keys: Sequence[RoundKey]) -> None:
        if keys:
            self._try(lambda: self._redis.unlink(*map(_round_key, keys)))

    def history_at_hand(self, key: UserKey, stamp: bytes) -> bytes | None:
        """None ever is: the event loop asks this, and must not wait for Redis."""
        return None

    def get_histories(self, stamps: Mapping[UserKey, bytes], lease: bytes) -> dict[UserKey, bytes]:
        keys = map(_user_key, stamps)
        found = self._try(lambda: self._redis.eval(_GET_HISTORIES, len(stamps), *keys, lease, *stamps.values()))
        return {key: data for key, data in zip(stamps, found or (), strict=False) if data}

    def put_histories(self, histories: Iterable[CachedHistory], lease: bytes) -> None:
        keys, values = [], list[bytes | int]()
        for key, stamp, data, seconds in histories:
            keys.append(_user_key(key))
            values += [stamp + data, max(1, int(1000 * min(seconds, HISTORY_SECONDS)))]
        if keys:
            self._try(lambda: self._redis.eval(_PUT_HISTORIES, len(keys), *keys, lease, *values))

    def drop_histories(self, keys: Collection[UserKey]) -> bool:
        """Says whether they are known to be gone."""
        return self._try(lambda: self._redis.unlink(*map(_user_key, keys))) is not None

    def history_heads(self, keys: Collection[UserKey]) -> dict[UserKey, bytes]:
        found = self._try(lambda: self._redis.eval(_HEADS, len(keys), *map(_user_key, keys)))
        return dict(zip(keys, found or (), strict=False))

    def extend_histories(self, changes: Mapping[UserKey, tuple[bytes, bytes]]) -> bool:
        keys, values = map(_user_key, changes), chain.from_iterable(changes.values())
        return self._try(lambda: self._redis.eval(_EXTEND, len(changes), *keys, *values)) is not None

    def put_model(self, bandit_id: int, created_at: float, data: bytes) -> None:
        value = _CREATED_AT.pack(created_at) + data
        self._try(lambda: self._redis.set(f"h2n:{bandit_id}:model", value, ex=MODEL_SECONDS))

    def get_model(self, bandit_id: int, created_at: float) -> bytes | None:
        value: bytes | None = self._try(lambda: self._redis.get(f"h2n:{bandit_id}:model"))
        return value[_CREATED_AT.size :] if value and value.startswith(_CREATED_AT.pack(created_at)) else None

    def is_up(self) -> bool:
        """Also the only call that tries a Redis which was down, so no request waits to find that it still is."""
        try:
            # This stores nothing, as the key never exists. Unlike a ping, it fails where writes do.
            self._redis.set("h2n:probe", "", xx=True)
        except OutOfMemoryError as error:
            self._note_failure(error)
        except RedisError as error:
            if not self._down:
                self._note_failure(error)
            return False
        if self._down:
            self._down = False
            log.info("Redis is back")
        return True

    def close(self) -> None:
        self._redis.close()

    def _try(self, call: Callable[[], T]) -> T | None:
        if self._down:
            return None
        try:
            return call()
        except RedisError as error:
            self._note_failure(error)
            return None

    def _note_failure(self, error: RedisError) -> None:
        metrics.CACHE_ERRORS.inc()
        details = {"cause": str(error)[:200]}
        if isinstance(error, OutOfMemoryError):
            metrics.CACHE_REFUSALS.inc()
            if not self.is_full:
                log.warning("Redis is full; give it more memory, or let it evict with allkeys-lru", extra=details)
            self._refused_at = time.monotonic()
        else:
            self._down = True
            self.failures += 1
            log.warning("Redis failed; SQL answers in its place", extra=details)


def open_cache(config: Config, folder: Path | None = None) -> Cache:
    """`folder` is the database's, if it has one."""
    if config.redis_url:
        return RedisCache(config.redis_url.get_secret_value())
    try:
        return MemoryCache(folder)
    except OSError as error:
        raise StartupError(f"cannot use {folder} as the data folder: {error.strerror}") from None


def _round_key(key: RoundKey) -> str:
    return f"h2n:{key[0]}:round:{key[1]}"


def _user_key(key: UserKey) -> str:
    return f"h2n:{key[0]}:user:{digest(key[1])}"
