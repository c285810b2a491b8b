"""What a call can raise.

H2NError
    InvalidInput    the arguments cannot be sent
    ClientError
        Refused     the server answered with an error
        NoAnswer    no usable answer came
"""

from typing import Any

from h2n_common.errors import H2NError


class ClientError(H2NError):
    """A call to the service failed. `maybe_applied` says whether an attempt may have taken effect all the same."""

    maybe_applied: bool = False


class NoAnswer(ClientError):
    """The server could not be reached, timed out, or sent something that is not H2N's."""


class Refused(ClientError):
    """The server answered with an error status. `problem` is its whole RFC 9457 document."""

    def __init__(self, status: int, problem: dict[str, Any], retry_after: float | None = None) -> None:
        super().__init__(status, problem, retry_after)
        self.status = status
        self.problem = problem
        self.retry_after = retry_after
        self.code: str | None = problem.get("code")
        self.detail = str(problem.get("detail") or problem.get("title") or "no details")

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status}{f', {self.code}' if self.code else ''})"
