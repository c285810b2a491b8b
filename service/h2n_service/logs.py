"""Logging: one JSON object a line, or plain text on a terminal. Keys and passwords never appear in either."""

from __future__ import annotations

import logging
import sys
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

import orjson

from h2n_service.config import Config

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_SHORTEST_SECRET = 6  # masking a password such as "h2n" wherever it occurs would garble the log, and give it away


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, secrets: list[str]) -> None:
        super().__init__()
        self._as_json, self._secrets = as_json, secrets

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        fields = {name: self._mask(value) if isinstance(value, str) else value for name, value in fields.items()}
        moment, message = datetime.fromtimestamp(record.created, UTC), self._mask(record.getMessage())
        if self._as_json:
            head = {"time": moment, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return orjson.dumps(head | fields, default=str).decode()
        details = "".join(f" {name}={value}" for name, value in fields.items())
        return f"{moment:%H:%M:%S} {record.levelname:<7} {message}{details}"

    def _mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text.encode(errors="backslashreplace").decode()


def configure_logging(config: Config) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(config))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("h2n_service").setLevel(config.log_level.upper())
    logging.captureWarnings(True)


def formatter(config: Config) -> logging.Formatter:
    secrets = [key.get_secret_value() for key in (config.api_key, config.admin_key) if key]
    for url in (config.database_url, config.redis_url):
        if url:
            secrets += [url.get_secret_value(), *_passwords(url.get_secret_value())]
    as_json = config.log_format == "json" or (config.log_format == "auto" and not sys.stderr.isatty())
    return _Formatter(as_json, [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET])


def _passwords(url: str) -> list[str]:
    try:
        password = urlsplit(url).password
    except ValueError:
        return []
    return [password, unquote(password)] if password else []
