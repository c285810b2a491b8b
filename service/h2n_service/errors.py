"""The service's errors. A Problem becomes an RFC 9457 document; its `code` is part of the public contract."""

from __future__ import annotations

from h2n.errors import H2NError

PROBLEMS: dict[str, tuple[int, str]] = {
    "malformed_request": (400, "The request is not valid HTTP"),
    "unauthorized": (401, "A valid key is needed"),
    "forbidden": (403, "This key may not do that"),
    "unknown_host": (403, "The server does not answer to this name"),
    "cross_site": (403, "Another site's page may not call this server"),
    "not_found": (404, "No such route"),
    "unknown_bandit": (404, "No such bandit"),
    "unknown_round": (404, "No such round"),
    "unknown_item": (404, "No such item"),
    "unknown_user": (404, "No such user"),
    "unknown_placement": (404, "No such saved placement"),
    "unknown_experiment": (404, "No such experiment"),
    "unknown_key": (404, "No such key"),
    "unknown_model": (404, "No such model version"),
    "method_not_allowed": (405, "The route does not take this method"),
    "request_timeout": (408, "The request arrived too slowly"),
    "empty_catalog": (409, "There is nothing to recommend"),
    "round_conflict": (409, "The round id was used for another request"),
    "reward_conflict": (409, "The item already has another reward"),
    "event_conflict": (409, "The event id was used for another reward"),
    "too_many_rewards": (409, "The round has as many rewards as it takes"),
    "not_deferred": (409, "The round takes no impressions"),
    "default_bandit": (409, "The default bandit always exists"),
    "would_forget": (409, "The retrain would forget most of what was learned"),
    "damaged_model": (409, "The stored model is damaged"),
    "changed_since": (412, "It has changed since it was read"),
    "body_too_large": (413, "The body is too large"),
    "invalid_input": (422, "A field is not valid"),
    "overloaded": (429, "The server is overloaded"),
    "rate_limited": (429, "A browser is sending too much"),
    "head_too_large": (431, "The address and the headers are too large"),
    "internal_error": (500, "The server failed"),
    "database_unavailable": (503, "The database is unavailable"),
    "not_ready": (503, "The server is not ready"),
}


class StartupError(H2NError):
    """A command cannot start as configured."""


class ConstraintViolated(H2NError):
    """SQL refused a write on every try: a key is taken, or a row that it refers to has just been deleted."""


class Problem(H2NError):
    applied: bool | None = None  # False on a 503 that is known to have come before any write

    def __init__(self, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.code, self.detail, self.field = code, detail, field
        self.status, self.title = PROBLEMS[code]

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle would call the class with `args`, which no subclass takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class DatabaseUnavailable(Problem):
    def __init__(self, cause: str = "The database cannot be reached or is too slow") -> None:
        super().__init__("database_unavailable", f"{cause}. Retry shortly.")
        self.cause = cause


class HelperEnded(Problem):
    def __init__(self, cause: Exception) -> None:
        super().__init__("not_ready", f"The process that does long work ended or did not start ({cause}). Retry.")


class InternalError(Problem):
    def __init__(self) -> None:
        super().__init__("internal_error", "The server's log has the cause.")


class Overloaded(Problem):
    def __init__(self) -> None:
        super().__init__("overloaded", "Too many requests are waiting. Retry shortly, or add replicas.")


class RateLimited(Problem):
    def __init__(self, detail: str, seconds: float) -> None:
        super().__init__("rate_limited", detail)
        self.retry_after = int(seconds) + 1
