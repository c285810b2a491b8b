"""One HTTP call, with its encoding, retries and errors."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    retry_if_result,
    wait_exponential,
    wait_random_exponential,
)

from h2n_client._errors import ClientError, NoAnswer, Refused
from h2n_common.errors import InvalidInput
from h2n_common.item import Item

FIRST_BACKOFF_SECONDS = 0.05
BATCH_ROWS = 1000
BATCH_BYTES = 2**20  # the most that nginx takes by default

# From half of the doubling pause to one and a half times it, so that clients which failed together part.
_BACKOFF = wait_exponential(FIRST_BACKOFF_SECONDS / 2) + wait_random_exponential(FIRST_BACKOFF_SECONDS)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol)
_ITEM_FIELDS = [field.name for field in fields(Item)]
PASSING_STATUSES = frozenset({408, 429, 502, 503, 504})


class Transport:
    """Sends a request again only when that cannot apply it twice."""

    def __init__(self, http: httpx.Client, retries: int, max_wait: float) -> None:
        self.http = http
        self._retries = retries
        self._max_wait = max_wait

    def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        params: Mapping[str, Any] | None = None,
        *,
        idempotent: bool = True,
        final_code: str = "",
        if_match: str | None = None,
    ) -> httpx.Response:
        """The successful response. A refusal whose code is `final_code` is not retried if nothing was applied."""
        maybe_applied = False

        def may_pass(error: BaseException) -> bool:
            nonlocal maybe_applied
            if not isinstance(error, ClientError):
                return False
            maybe_applied = error.maybe_applied = maybe_applied or error.maybe_applied
            if isinstance(error, Refused) and (
                error.status not in PASSING_STATUSES or (error.code == final_code and not maybe_applied)
            ):
                return False
            return idempotent or not maybe_applied

        return self._retrying(retry=retry_if_exception(may_pass))(self._attempt, method, path, body, params, if_match)

    def until(self, is_done: Callable[[], bool]) -> None:
        """Repeats a call that was answered, but refused in part, while there are tries left."""
        self._retrying(retry=retry_if_result(lambda done: not done), retry_error_callback=lambda _: False)(is_done)

    def _retrying(self, **when: Any) -> Retrying:
        return Retrying(stop=self._is_spent, wait=_pause, reraise=True, **when)

    def _is_spent(self, state: RetryCallState) -> bool:
        """`max_wait` bounds the pauses alone, so that a call which timed out is still tried again."""
        return state.attempt_number > self._retries or state.idle_for + state.upcoming_sleep > self._max_wait

    def _attempt(
        self, method: str, path: str, body: bytes | None, params: Mapping[str, Any] | None, if_match: str | None
    ) -> httpx.Response:
        headers = given({"Content-Type": None if body is None else "application/json", "If-Match": if_match})
        try:
            response = self.http.request(method, path, content=body, params=given(params or {}), headers=headers)
        except httpx.RequestError as error:
            address = self.http.base_url.copy_with(userinfo=b"")
            failure = NoAnswer(f"No answer from {address}: {str(error) or type(error).__name__}")
            failure.maybe_applied = not isinstance(error, _NEVER_SENT)
            raise failure from error
        if response.is_success:
            return response
        raise refusal(response.status_code, _problem(response), _retry_after(response))


def refusal(status: int, problem: dict[str, Any], retry_after: float | None = None) -> Refused:
    failure = Refused(status, problem, retry_after)
    # A commit that timed out, or a request that a gateway gave up on, may still have gone through.
    failure.maybe_applied = status >= 500 and problem.get("applied") is not False
    return failure


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return _BACKOFF(state) + ((error.retry_after or 0.0) if isinstance(error, Refused) else 0.0)


def _problem(response: httpx.Response) -> dict[str, Any]:
    try:
        problem = response.json()
    except ValueError:
        problem = None
    return problem if isinstance(problem, dict) else {"title": response.reason_phrase}


def _retry_after(response: httpx.Response) -> float | None:
    """The header is a number of seconds or an HTTP date."""
    header = response.headers.get("Retry-After", "")
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        except (TypeError, ValueError):
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def segment(text: object) -> str:
    """Any text as one segment of a path. Dots are escaped too, or `..` would climb out of it."""
    return quote(str(text), safe="").replace(".", "%2E")


def encode(value: object) -> bytes:
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"), default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInput("request", f"cannot be sent as JSON: {error}") from error


def _plain(value: object) -> object:
    if isinstance(value, Item):
        return given({name: getattr(value, name) for name in _ITEM_FIELDS})
    if isinstance(value, datetime):
        return unix_seconds(value)
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):  # numpy's and torch's arrays and scalars
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"{type(value).__name__} is not a JSON type")


def unix_seconds(moment: datetime | float | None) -> float | None:
    """A datetime without a zone is UTC, so that the result does not depend on the machine."""
    if isinstance(moment, datetime):
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return moment


def batched_bodies(field: str, values: Iterable[object], **beside: object) -> Iterator[bytes]:
    """Bodies of the form `{**beside, field: [...]}`, each well inside the usual limits of a server and a proxy."""
    opening = encode({**given(beside), field: []}).removesuffix(b"]}")
    batch: list[bytes] = []
    size = empty = len(opening) + len(b"]}")
    for encoded in map(encode, values):
        if batch and (len(batch) == BATCH_ROWS or size + len(encoded) > BATCH_BYTES):
            yield opening + b",".join(batch) + b"]}"
            batch, size = [], empty
        batch.append(encoded)
        size += len(encoded) + len(b",")
    if batch:
        yield opening + b",".join(batch) + b"]}"
