"""Types and checks that several bodies share. A schema fixes shapes and types; the library judges the values."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema

from h2n.errors import InvalidInput
from h2n.schema.checks import Limits, check_id
from h2n_service.config import Config

T = TypeVar("T")

LAST_TIME = 1e11  # about the year 5000: refuses milliseconds passed for seconds


def _unix_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value)  # a query string has only text
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise ValueError("must be Unix seconds or a time such as 2031-05-01T12:00:00Z") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


_ID_SCHEMA = core_schema.union_schema(
    [core_schema.str_schema(strict=True), core_schema.int_schema(strict=True)],
    custom_error_type="id_type",
    custom_error_message="must be a string or an integer",
)
Id = Annotated[
    str | int,
    GetPydanticSchema(lambda _type, _handler: _ID_SCHEMA),
    WithJsonSchema({"anyOf": [{"type": "string", "minLength": 1}, {"type": "integer"}]}),
]
# Only the first error is reported, and collecting one for each entry of a long list takes seconds.
Many = Annotated[list[T], Field(fail_fast=True)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Vector = Annotated[
    Any,
    WithJsonSchema(
        {
            "anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "null"}],
            "description": "An embedding of one fixed length, beside an object of raw values.",
        }
    ),
]
Time = Annotated[
    float,
    Field(ge=-LAST_TIME, le=LAST_TIME, allow_inf_nan=False),
    BeforeValidator(_unix_seconds),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "number", "minimum": -LAST_TIME, "maximum": LAST_TIME},
                {"type": "string", "format": "date-time"},
            ],
            "description": "Unix seconds, or an RFC 3339 time.",
        }
    ),
]
Features = Annotated[
    Any,
    WithJsonSchema(
        {
            "anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "object"}, {"type": "null"}],
            "description": "A list of numbers of one fixed length, or an object of raw values.",
        }
    ),
]


class Body(BaseModel):
    """A request body: no unknown fields, and no guessing at types."""

    model_config = ConfigDict(extra="forbid", strict=True)


def example(*bodies: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


class ProblemDocument(BaseModel):
    """An error, as RFC 9457 describes it. Branch on `code`; show `detail`."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    field: str | None = None
    applied: bool | None = Field(None, description="False on a 503 that is known to have come before any write.")


class Deleted(BaseModel):
    deleted: int


class Status(BaseModel):
    status: str


def checked_ids(values: Sequence[Any], field: str, config: Config) -> list[str]:
    check_count(values, field, config)
    ids = list(map(str, values))
    # The usual case is decided in C: a long `only` list would otherwise cost more than its decision.
    joined = "".join(ids)
    if joined.isascii() and "\0" not in joined and all(ids) and max(map(len, ids), default=0) <= config.max_id_length:
        return ids
    return [check_id(value, f"{field}[{index}]", config.limits) for index, value in enumerate(ids)]


def optional_id(value: object, field: str, limits: Limits) -> str | None:
    return None if value is None else check_id(value, field, limits)


def check_count(values: Sized, field: str, config: Config) -> None:
    if len(values) > config.max_items:
        raise InvalidInput(field, f"has {len(values):,} entries; the limit for one call is {config.max_items:,}")
