"""From a body to its document. The quick parsers hold the GIL throughout, so a heavy body takes a slower one."""

from __future__ import annotations

import asyncio
import io
import json
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, get_type_hints

import numpy as np
import rapidjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, PlainValidator, ValidationError

from h2n.errors import InvalidInput
from h2n_service.api.problems import field_at, unreadable
from h2n_service.codec import loads
from h2n_service.config import MIB, Config

_LONG_BODY = 4096
_PLAIN_BYTES = MIB // 8  # up to which the standard parser, the slowest, is quick enough
_MOST_COLLECTIONS = 1_000_000

_HEAVY_BYTES, _HEAVY_VALUES, _HEAVY_KEYS = 4 * MIB, 150_000, 40_000
_SLICE_CHARACTERS = 8192  # about half a millisecond
_PARSING = ThreadPoolExecutor(1, "parse")
_COLLECTIONS = frozenset({list, dict})


def is_heavy(body: bytes) -> bool:
    """Whether parsing and validating it at once could hold up other requests for more than some milliseconds."""
    if not _HEAVY_VALUES < len(body) <= _HEAVY_BYTES:
        return len(body) > _HEAVY_BYTES
    return _count(body, ",") > _HEAVY_VALUES or _count(body, ":") > _HEAVY_KEYS


def read_document(body: bytes, config: Config) -> object:
    """For a thread or a process that may take its time."""
    try:
        return _parse_heavy(body, config) if len(body) > _PLAIN_BYTES else json.loads(body)
    except InvalidInput as error:
        problem = InvalidInput(error.field, error.problem)
    except (ValueError, RecursionError) as error:
        problem = unreadable(error)
    raise problem  # without the frames that it came from, which would keep the whole document alive


async def read_aside(body: bytes, config: Config) -> object:
    """One at a time, as a document takes many times the memory of its body."""
    return await asyncio.get_running_loop().run_in_executor(_PARSING, read_document, body, config)


def _parse_heavy(body: bytes, config: Config) -> object:
    """Lets other threads run meanwhile, and refuses any list that no route would take."""
    # An empty list is three bytes here, and twenty times that in memory.
    if (count := _count(body, "[") + _count(body, "{")) > _MOST_COLLECTIONS:
        raise InvalidInput("body", f"opens {count:,} lists and objects; the limit is {_MOST_COLLECTIONS:,}")
    document = rapidjson.load(_Slices(io.BytesIO(body), json.detect_encoding(body)), chunk_size=_SLICE_CHARACTERS)
    if type(document) in _COLLECTIONS:
        limits = config.limits
        lengths = limits.vector_length, limits.object_keys, limits.feature_values, limits.attribute_members
        _check_lengths(document, (), max(config.max_items, *lengths))
    return document


def _check_lengths(collection: Any, location: tuple[str | int, ...], most: int) -> None:
    if len(collection) > most:
        problem = f"has {len(collection):,} entries; the limit for any list or object is {most:,}"
        raise InvalidInput(field_at(location), problem)
    is_list = type(collection) is list
    if not _COLLECTIONS.isdisjoint(map(type, collection if is_list else collection.values())):
        for place, member in enumerate(collection) if is_list else collection.items():
            if type(member) in _COLLECTIONS:
                _check_lengths(member, (*location, place), most)


class _Slices(io.TextIOWrapper):
    def read(self, size: int | None = -1) -> str:
        """Being Python, it lets the GIL change hands."""
        return super().read(size)


class Unread:
    """A body that its route does not parse, as that may be long work."""

    def __init__(self, model: type[BaseModel], data: bytes) -> None:
        self.model, self.data = model, data


def unread(model: type[BaseModel]) -> PlainValidator:
    """For the annotation of an `Unread` body, which FastAPI then documents as `model`."""
    return PlainValidator(partial(Unread, model), json_schema_input_type=model)


class ParsedRoute(APIRoute):
    """FastAPI would parse any body on the event loop."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, is_unread = super().get_route_handler(), get_type_hints(self.endpoint).get("body") is Unread

        class Parsed(Request):
            async def json(self) -> Any:
                body = await self.body()
                if is_unread:
                    return body
                if len(body) > _PLAIN_BYTES:
                    return await read_aside(body, self.app.state.replica.config)
                return await super().json()

        async def handle_parsed(request: Request) -> Response:
            return await handle(Parsed(request.scope, request.receive))

        return handle_parsed


def validated(model: type[BaseModel], body: bytes) -> BaseModel:
    """For a body that is not heavy."""
    if len(body) > _LONG_BODY:
        # Quicker than pydantic's parser on numbers. A failure may be no error: an id past 64 bits becomes a float.
        with suppress(json.JSONDecodeError, ValidationError):
            return model.model_validate(loads(body))
    try:
        return model.model_validate_json(body or b"{}")
    except ValidationError as error:
        if error.error_count() > 1 or error.errors(include_input=False)[0]["type"] != "json_invalid":
            raise
    # The fast parser stops at a lone surrogate or a huge number. This one goes on, so the error can name the field.
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise unreadable(error) from None
    return model.model_validate(document)


def _count(body: bytes, mark: str) -> int:
    """Those inside strings too. Unlike `bytes.count`, numpy lets go of the GIL."""
    return int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord(mark)))
