"""Settings written as text, such as `h2n:alpha=0.3,advanced.levels=3`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from h2n.errors import InvalidInput


def parse_policy(spec: str) -> tuple[str, dict[str, Any]]:
    name, _, settings = spec.partition(":")
    return name.strip().lower(), parse_settings(re.split(r",(?=\s*[\w.]+\s*=)", settings) if settings else [])


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """A value is JSON if it can be, and text otherwise. A dot in the key reaches into an object."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        outer, dot, inner = key.partition(".")
        if not equals or not key or (dot and not isinstance(settings.get(outer, {}), dict)):
            raise InvalidInput(assignment, "must look like alpha=0.3 or advanced.width=200")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        if dot:
            settings.setdefault(outer, {})[inner] = value
        else:
            settings[key] = value
    return settings
