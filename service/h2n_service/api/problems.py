"""Every failure as an RFC 9457 problem document."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from h2n.errors import InvalidInput
from h2n_service import metrics
from h2n_service.codec import dumps
from h2n_service.errors import PROBLEMS, InternalError, Problem, RateLimited

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
# The tags of a field that takes one value or a list. They are no part of its name.
ONE, SEVERAL = "(one)", "(several)"
_LONGEST_DETAIL = 1000
_TOO_DEEP = "is nested over 200 levels deep; the depth of features is limited by H2N_MAX_NESTING, 8 by default"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_REWORDED = {
    "extra_forbidden": "is not a known field; /docs lists those there are",
    "missing": "is required",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "string_unicode": "must not contain a lone surrogate; send valid Unicode",
}


def problem_response(error: Exception) -> Response:
    document = problem_document(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(document["status"])
    if isinstance(error, RateLimited):
        headers = {"Retry-After": str(error.retry_after)}
    return Response(dumps(document), document["status"], headers, MEDIA_TYPE)


def problem_document(error: BaseException) -> dict[str, Any]:
    problem = as_problem(error)
    if problem.code == "overloaded":
        metrics.SHED.inc()
    document = {
        "type": f"urn:h2n:problem:{problem.code}",
        "title": problem.title,
        "status": problem.status,
        "code": problem.code,
        "detail": _printable(problem.detail),
        "field": problem.field and _printable(problem.field),
    }
    if problem.applied is not None:
        document["applied"] = problem.applied
    return document


def refuse_unknown_parameters(given: Iterable[str], *known: str) -> None:
    """Ignoring a misspelt `?bandit=` would apply the call to the default bandit."""
    for name in given:
        if name not in known:
            raise InvalidInput(name, f"is not a query parameter of this route, which takes {', '.join(known)}")


def unreadable(cause: object) -> InvalidInput:
    """For a parser's error or its message. Each of the parsers has its own words for its limits."""
    if isinstance(cause, RecursionError) or "recursion" in str(cause):
        return InvalidInput("body", _TOO_DEEP)
    if "integer string conversion" in str(cause):
        return InvalidInput("body", "holds a number that is too long")
    return InvalidInput("body", f"is not valid JSON: {cause}")


def documented(*codes: str) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that needs a key: these problems, and those that any such route can give."""
    by_status = defaultdict(list)
    for code in (*codes, "unauthorized", "forbidden", "body_too_large", "invalid_input", "overloaded"):
        by_status[PROBLEMS[code][0]].append(code)
    by_status[503] += ["database_unavailable", "not_ready"]
    by_status[408] += ["request_timeout"]
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    return {
        status: {"description": " ".join(f"`{code}`: {PROBLEMS[code][1]}." for code in named), "content": content}
        for status, named in sorted(by_status.items())
    }


def as_problem(error: BaseException) -> Problem:
    match error:
        case Problem():
            return error
        case InvalidInput():
            return Problem("invalid_input", str(error), error.field)
        case ValidationError():
            return _invalid(error.errors(include_url=False, include_input=False)[0], 0)
        case RequestValidationError():
            return _invalid(error.errors()[0], 1)
        case HTTPException(status_code=404):
            return Problem("not_found", "There is no such route. /docs lists those there are.")
        case HTTPException(status_code=405):
            return Problem("method_not_allowed", "The Allow header lists the methods that this route takes.")
        case HTTPException(__cause__=InvalidInput() as cause):
            return as_problem(cause)
        case HTTPException():
            return as_problem(unreadable(error.__cause__))
    log.error("A request failed", exc_info=error)
    return InternalError()


def _invalid(error: Mapping[str, Any], skip: int) -> Problem:
    """Never echoes the input, which may be huge, or impossible to encode."""
    if error["type"] == "json_invalid":
        return as_problem(unreadable(error["ctx"]["error"]))
    field = field_at(error["loc"][skip:])
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return Problem("invalid_input", f"{field}: {_REWORDED.get(error['type'], message)}", field)


def field_at(location: Sequence[str | int]) -> str:
    parts = (part for part in location if part not in (ONE, SEVERAL))
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".") or "body"


def _printable(text: str) -> str:
    return text[:_LONGEST_DETAIL].encode(errors="backslashreplace").decode()
