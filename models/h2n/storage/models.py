"""A model, and the history that is stored apart from it, as bytes."""

from dataclasses import asdict, replace
from typing import Any

import torch

from h2n.history.affinity import HistoryModel
from h2n.history.links import Links
from h2n.history.neighbours import NO_NEIGHBOURS, Neighbours
from h2n.model import Snapshot
from h2n.model.parameters import nothing_counted
from h2n.model.signals import Signals
from h2n.model.totals import Totals
from h2n.runtime.arrays import Array, nest, unnest
from h2n.schema.settings import Settings
from h2n.schema.tuning import KNOBS
from h2n.storage.archive import pack, unpack

_MODEL, _HISTORY = "model", "neighbours"
# Release 0.1.0 did not list its signals.
_FIRST_SIGNALS = ("item_reward", "item_novelty", "pair_seen", "pair_reward")
_ARRAYS = ("tokens", "figures", "categories")
_LINKS = ("similar", "follows", "together", "category_lifts")


def model_bytes(snapshot: Snapshot) -> bytes:
    document = {
        "settings": snapshot.settings.to_dict(),
        "network": snapshot.settings.tuning.network_shape,
        "signals": snapshot.signals.names,
        "version": snapshot.version,
        "totals": asdict(snapshot.totals),
        "champions": snapshot.top_items,
    }
    return pack(_MODEL, document, snapshot.arrays)


def read_model(data: bytes, device: torch.device, history: HistoryModel | None = None) -> Snapshot:
    document, arrays = unpack(_MODEL, data)
    # A knob under `advanced` may have gone since the model was stored.
    advanced = {name: value for name, value in document["settings"]["advanced"].items() if name in KNOBS}
    settings, totals = Settings.from_dict(document["settings"] | {"advanced": advanced}), Totals(**document["totals"])
    # A model keeps the shape it was trained with, though a later release's preset may have another.
    kept = dict(document["network"].items() - settings.tuning.network_shape.items())
    settings = replace(settings, advanced={**settings.advanced, **kept}) if kept else settings
    arrays = nothing_counted() | arrays
    signals = Signals(document.get("signals", _FIRST_SIGNALS))
    return Snapshot(settings, document["version"], totals, document["champions"], signals, arrays, device, history)


def history_bytes(history: HistoryModel) -> bytes:
    neighbours = history.index.neighbours
    arrays = _arrays_of(neighbours) | nest("network", history.weights)
    return pack(_HISTORY, {"ids": neighbours.ids, "inputs": history.inputs, "hits": history.hits}, arrays)


def read_history(data: bytes) -> HistoryModel:
    document, arrays = unpack(_HISTORY, data)
    # An earlier file has nothing of baskets.
    arrays = _arrays_of(NO_NEIGHBOURS._replace(together=Links.empty(len(document["ids"])))) | arrays
    parts: dict[str, Any] = {name: Links(**unnest(name, arrays)) for name in _LINKS}
    parts |= {name: arrays[name] for name in _ARRAYS}
    neighbours = Neighbours(document["ids"], **parts)
    return HistoryModel(neighbours, document["inputs"], unnest("network", arrays), document["hits"])


def _arrays_of(neighbours: Neighbours) -> dict[str, Array]:
    arrays = {name: getattr(neighbours, name) for name in _ARRAYS}
    for name in _LINKS:
        arrays |= nest(name, getattr(neighbours, name)._asdict())
    return arrays
