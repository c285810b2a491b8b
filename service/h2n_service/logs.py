"""Logging: one JSON object a line, or plain text on a terminal. Keys and passwords never appear in either."""

from __future__ import annotations

import logging
import sys
from urllib.parse import unquote, urlsplit

from pythonjsonlogger.core import RESERVED_ATTRS, LogData
from pythonjsonlogger.orjson import OrjsonFormatter

from h2n_service.config import Config

_NAMES = {"levelname": "level", "name": "logger", "exc_info": "exception"}
_SHORTEST_SECRET = 6  # masking a password such as "h2n" wherever it occurs would garble the log, and give it away


class _Json(OrjsonFormatter):
    def __init__(self, secrets: list[str]) -> None:
        unsaid = [*RESERVED_ATTRS, "color_message"]
        super().__init__(
            ["levelname", "name", "message"], rename_fields=_NAMES, reserved_attrs=unsaid, timestamp="time"
        )
        self._secrets = secrets

    def process_log_record(self, log_data: LogData) -> LogData:
        fields = {name: self._mask(value) if isinstance(value, str) else value for name, value in log_data.items()}
        return {"time": fields.pop("time"), **fields, "level": fields["level"].lower()}

    def _mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text.encode(errors="backslashreplace").decode()


class _Text(_Json):
    """The same fields, for a person."""

    def jsonify_log_record(self, log_data: LogData) -> str:
        moment, level, _, message = (log_data.pop(name) for name in ("time", "level", "logger", "message"))
        details = "".join(f" {name}={value}" for name, value in log_data.items())
        return f"{moment:%H:%M:%S} {level.upper():<7} {message}{details}"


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
    return (_Json if as_json else _Text)([secret for secret in secrets if len(secret) >= _SHORTEST_SECRET])


def _passwords(url: str) -> list[str]:
    try:
        password = urlsplit(url).password
    except ValueError:
        return []
    return [password, unquote(password)] if password else []
