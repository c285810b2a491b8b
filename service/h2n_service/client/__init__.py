"""A typed client for the H2N service. Importing it does not import torch."""

from h2n.items import Item
from h2n_service.client._client import Client
from h2n_service.client._errors import ClientError, NoAnswer, Refused
from h2n_service.client._results import (
    BanditInfo,
    Feedback,
    Imported,
    Lift,
    Model,
    Recommendation,
    Recommended,
    Round,
    RoundItem,
    Stats,
)

__all__ = [
    "BanditInfo",
    "Client",
    "ClientError",
    "Feedback",
    "Imported",
    "Item",
    "Lift",
    "Model",
    "NoAnswer",
    "Recommendation",
    "Recommended",
    "Refused",
    "Round",
    "RoundItem",
    "Stats",
]
