"""The process's settings, each read from the environment variable H2N_<NAME>."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, IPvAnyNetwork, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from h2n.schema.checks import Limits
from h2n_service.errors import StartupError

MIB = 1 << 20
ORIGIN = re.compile(r"https?://(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?")
AN_ORIGIN = "an origin, such as https://shop.example.com or https://*.example.com"
_HOST = re.compile(r"\*|[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")
_MOST_LISTED, _MOST_PROXIES = 50, 500
_BANDITS_PER_POLL, _LONGEST_POLL_SECONDS = 40, 0.5


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="H2N_", env_ignore_empty=True)

    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    data_dir: Path = Path("h2n-data")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt = 1
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, Field(max_length=_MOST_PROXIES)] = ()
    log_format: Literal["auto", "json", "text"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    image_origins: Annotated[tuple[str, ...], NoDecode] = ()

    max_body_bytes: PositiveInt = 32 * MIB
    max_items: PositiveInt = 10_000
    max_k: PositiveInt = 100
    max_id_length: int = Field(default=256, ge=1, le=512)  # an id must fit a Postgres index entry
    max_vector_length: PositiveInt = 4096
    max_object_keys: PositiveInt = 1000
    max_nesting: int = Field(default=8, ge=1, le=64)
    max_feature_values: PositiveInt = 10_000
    max_candidate_values: PositiveInt = 200_000
    max_model_bytes: PositiveInt = 128 * MIB

    max_connections: PositiveInt = 4096
    max_pending_requests: PositiveInt = 256
    max_pending_bytes: PositiveInt = 64 * MIB
    max_backlog_bytes: PositiveInt = 64 * MIB
    max_queue_seconds: PositiveFloat = 2.0
    request_timeout_seconds: PositiveFloat = 30.0
    keep_alive_seconds: PositiveInt = 620  # longer than balancers keep theirs, which is 600 on Google Cloud
    database_timeout_seconds: PositiveFloat = 5.0
    history_timeout_seconds: PositiveFloat = 1.0
    drain_seconds: PositiveFloat = 20.0

    visitors_per_minute: PositiveInt = 60
    visitors_per_item: int = Field(default=1, ge=1, le=10_000)
    token_calls_per_minute: PositiveInt = 300

    poll_seconds: PositiveFloat = 0.1
    lease_seconds: PositiveFloat = 10.0
    stall_seconds: PositiveFloat = 600.0
    prune_seconds: PositiveFloat = 30.0

    @field_validator("api_key", "admin_key")
    @classmethod
    def _trim_key(cls, key: SecretStr | None) -> SecretStr | None:
        """A key read from a file often ends in a line break, which no header can carry."""
        if key is not None and not (key := SecretStr(key.get_secret_value().strip())):
            raise ValueError("must not be blank")
        return key

    @field_validator("image_origins", mode="before")
    @classmethod
    def _split_origins(cls, given: str | tuple[str, ...]) -> tuple[str, ...]:
        """They go into a header, so nothing else may pass."""
        return _listed(given, "origins", ORIGIN, AN_ORIGIN)

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, given: str | tuple[str, ...]) -> tuple[str, ...]:
        return _listed(given, "hosts", _HOST, "a host without a scheme or a port, such as h2n.example.com")

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _split_proxies(cls, given: object) -> object:
        return given.replace(",", " ").split() if isinstance(given, str) else given

    def poll_seconds_for(self, bandits: int) -> float:
        """A poll reads every bandit's row, so many are read less often. Idle ones then cost next to nothing."""
        return max(self.poll_seconds, min(self.poll_seconds * bandits / _BANDITS_PER_POLL, _LONGEST_POLL_SECONDS))

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            self.max_id_length, self.max_vector_length, self.max_object_keys, self.max_nesting, self.max_feature_values
        )


def _listed(given: str | tuple[str, ...], plural: str, pattern: re.Pattern[str], expected: str) -> tuple[str, ...]:
    listed = given.replace(",", " ").split() if isinstance(given, str) else given
    members = tuple(each.lower().removesuffix("/") for each in listed)
    if len(members) > _MOST_LISTED:
        raise ValueError(f"lists {len(members)} {plural}; the limit is {_MOST_LISTED}")
    if wrong := next((each for each in members if not pattern.fullmatch(each)), None):
        raise ValueError(f"{wrong!r} is not {expected}")
    return members


def load_config(data_dir: Path | None = None) -> Config:
    try:
        return Config() if data_dir is None else Config(data_dir=data_dir)
    except ValidationError as error:
        problems = (f"H2N_{str(problem['loc'][0]).upper()}: {problem['msg']}" for problem in error.errors())
        raise StartupError("; ".join(problems)) from None
