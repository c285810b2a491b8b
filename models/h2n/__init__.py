"""H2N-Bandit: a neural model picks a few categories, then a neural UCB picks among their items."""

from typing import TYPE_CHECKING, Any

from h2n.errors import AlreadyLearned, DamagedModel, DeviceUnavailable, EmptyCatalog, H2NError, InvalidInput
from h2n.schema.items import Item

if TYPE_CHECKING:
    from h2n.bandit import Bandit
    from h2n.schema.records import Choice, Decision

__all__ = [
    "AlreadyLearned",
    "Bandit",
    "Choice",
    "DamagedModel",
    "Decision",
    "DeviceUnavailable",
    "EmptyCatalog",
    "H2NError",
    "InvalidInput",
    "Item",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and most commands do without it.
    if name == "Bandit":
        from h2n.bandit import Bandit

        return Bandit
    if name in ("Choice", "Decision"):
        from h2n.schema import records

        return getattr(records, name)
    raise AttributeError(f"module 'h2n' has no attribute {name!r}")
