"""From a body to its document. The quick parsers hold the GIL throughout, so a heavy body takes a slower one."""

from __future__ import annotations

import asyncio
import io
import json
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import rapidjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

from h2n.errors import InvalidInput
from h2n.runtime.pacing import paced
from h2n_service.api.problems import field_at, unreadable
from h2n_service.codec import loads
from h2n_service.config import MIB, Config
from h2n_service.serving.background import in_background

DOCUMENT = "h2n.document"  # in a request's scope, if its body has been parsed
_LONG_BODY = 4096
_FEW_ENTRIES = 200
_MOST_COLLECTIONS = 1_000_000

_HEAVY_BYTES, _HEAVY_VALUES, _HEAVY_KEYS = 4 * MIB, 150_000, 40_000
# What is read, and checked, between two turns of the other threads: about half a millisecond.
_SLICE_CHARACTERS, _SLICE_VALUES = 8192, 10_000
_COLLECTIONS = frozenset({list, dict})


def is_heavy(body: bytes) -> bool:
    """Whether parsing and validating it at once could hold up other requests for more than some milliseconds."""
    if not _HEAVY_VALUES < len(body) <= _HEAVY_BYTES:
        return len(body) > _HEAVY_BYTES
    return _count(body, ",") > _HEAVY_VALUES or _count(body, ":") > _HEAVY_KEYS


class HeavyParser:
    """Parses one body at a time, on a thread that keeps giving way, and refuses any list that no route would take."""

    def __init__(self, config: Config) -> None:
        limits = config.limits
        self._most_entries = max(
            config.max_items, limits.vector_length, limits.object_keys, limits.feature_values, limits.attribute_members
        )
        self._thread = ThreadPoolExecutor(1, "parse")
        self._unbroken = 0

    async def parse(self, body: bytes) -> object:
        parsed = await asyncio.get_running_loop().run_in_executor(self._thread, self._parse, body)
        if isinstance(parsed, InvalidInput):
            raise InvalidInput(parsed.field, parsed.problem)
        return parsed

    def _parse(self, body: bytes) -> object:
        """An error is returned without its frames, which would keep the whole document alive."""
        # An empty list is three bytes here, and twenty times that in memory.
        if (count := _count(body, "[") + _count(body, "{")) > _MOST_COLLECTIONS:
            return InvalidInput("body", f"opens {count:,} lists and objects; the limit is {_MOST_COLLECTIONS:,}")
        try:
            text = _GivingWay(io.BytesIO(body), json.detect_encoding(body))
            document = rapidjson.load(text, chunk_size=_SLICE_CHARACTERS)
            if type(document) in _COLLECTIONS:
                self._check_lengths(document, ())
        except InvalidInput as error:
            return error.with_traceback(None)
        except (ValueError, RecursionError) as error:
            return unreadable(error)
        return document

    def _check_lengths(self, collection: Any, location: tuple[str | int, ...]) -> None:
        if len(collection) > self._most_entries:
            problem = f"has {len(collection):,} entries; the limit for any list or object is {self._most_entries:,}"
            raise InvalidInput(field_at(location), problem)
        self._unbroken += 20 + len(collection)
        if self._unbroken > _SLICE_VALUES:
            self._unbroken = 0
            time.sleep(0)
        is_list = type(collection) is list
        if not _COLLECTIONS.isdisjoint(map(type, collection if is_list else collection.values())):
            for place, member in enumerate(collection) if is_list else collection.items():
                if type(member) in _COLLECTIONS:
                    self._check_lengths(member, (*location, place))


class _GivingWay(io.TextIOWrapper):
    def read(self, size: int | None = -1) -> str:
        time.sleep(0)  # hands the GIL to whoever waits for it
        return super().read(size)


class ParsedRoute(APIRoute):
    """Takes the document that the gate has parsed, if it has. FastAPI would parse it again, on the event loop.

    The entries of a long list are made models in the background. FastAPI then passes them, and reports any bad one.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, models = super().get_route_handler(), _entry_models(get_type_hints(self.endpoint).get("body"))

        class Parsed(Request):
            async def json(self) -> Any:
                document = self.scope.pop(DOCUMENT) if DOCUMENT in self.scope else await super().json()
                for name, model in models.items() if isinstance(document, dict) else ():
                    if isinstance(entries := document.get(name), list) and len(entries) > _FEW_ENTRIES:
                        await in_background(_make_models, entries, model)
                return document

        async def handle_parsed(request: Request) -> Response:
            return await handle(Parsed(request.scope, request.receive))

        return handle_parsed


def _entry_models(body: object) -> dict[str, type[BaseModel]]:
    """By the name of their list."""
    kinds = {name: field.annotation for name, field in getattr(body, "model_fields", {}).items()}
    entries = {name: get_args(kind)[0] for name, kind in kinds.items() if get_origin(kind) is list}
    return {name: entry for name, entry in entries.items() if isinstance(entry, type) and issubclass(entry, BaseModel)}


def _make_models(entries: list[Any], model: type[BaseModel]) -> None:
    with suppress(ValidationError):
        for place, entry in enumerate(paced(entries)):
            entries[place] = model.model_validate(entry)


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
