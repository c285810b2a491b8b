"""A typed client for the H2N service. Importing it does not import torch."""

from h2n.schema.items import Item
from h2n_service.client._client import Client
from h2n_service.client._errors import ClientError, NoAnswer, Refused
from h2n_service.client._results import (
    BanditInfo,
    Erased,
    Event,
    Feedback,
    HistoryEntry,
    Imported,
    Lift,
    Model,
    Moved,
    Placement,
    Reason,
    Recommendation,
    Recommended,
    Recorded,
    Round,
    RoundItem,
    Stats,
    User,
    UserSummary,
)

__all__ = [
    "BanditInfo",
    "Client",
    "ClientError",
    "Erased",
    "Event",
    "Feedback",
    "HistoryEntry",
    "Imported",
    "Item",
    "Lift",
    "Model",
    "Moved",
    "NoAnswer",
    "Placement",
    "Reason",
    "Recommendation",
    "Recommended",
    "Recorded",
    "Refused",
    "Round",
    "RoundItem",
    "Stats",
    "User",
    "UserSummary",
]
