"""JSON, digests and page cursors, as they are stored and sent."""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import asdict
from typing import Any

import orjson

from h2n.errors import InvalidInput
from h2n.schema.checks import check_text

loads = orjson.loads


def dumps(value: object, sort: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort else None)
    except orjson.JSONEncodeError:  # an integer past 64 bits, or a lone surrogate quoted in an error
        return json.dumps(value, sort_keys=sort, separators=(",", ":"), default=asdict).encode()


def digest(*values: object) -> str:
    return hashlib.blake2b(dumps(values, sort=True), digest_size=16).hexdigest()


def encode_cursor(*position: float | str) -> str:
    return base64.urlsafe_b64encode(dumps(position)).decode().rstrip("=")


def decode_cursor(cursor: str, *kinds: type) -> list[Any]:
    try:
        position: list[Any] = loads(base64.urlsafe_b64decode(cursor + "=="))
        if isinstance(position, list) and tuple(map(type, position)) == kinds:
            for value in position:
                if isinstance(value, str):
                    check_text(value, "cursor")
            if all(abs(value) < 2**63 for value in position if isinstance(value, int)):
                return position
    except ValueError:
        pass
    raise InvalidInput("cursor", "must be the next_cursor of an earlier page")
