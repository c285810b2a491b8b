"""Every error the library raises on purpose."""


class H2NError(Exception):
    """The base of all of them."""


class InvalidInput(H2NError, ValueError):
    """An argument was refused, and nothing was changed."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class EmptyCatalog(H2NError):
    """There is neither a catalogue nor a list of candidates to choose from."""


class AlreadyLearned(H2NError):
    """A decision was passed to `learn` a second time."""


class DamagedModel(H2NError):
    """A model is corrupt, holds NaN, or has a format that this release cannot read."""


class DeviceUnavailable(H2NError):
    """The requested torch device does not exist on this machine."""
