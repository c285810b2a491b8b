"""A model, and the history that is stored apart from it, as bytes."""

from dataclasses import asdict, replace
from mmap import mmap
from typing import Any

import numpy as np
import torch

from h2n.features.describer import affinity_of
from h2n.history.activity import EVENTS, SLOTS_PER_EVENT, USER, Activity, ActivityTables
from h2n.history.clock import Clock
from h2n.history.links import Links
from h2n.history.names import restore_names
from h2n.history.neighbours import Neighbours
from h2n.model.history import HistoryModel
from h2n.model.signals import Signals
from h2n.model.snapshot import Snapshot
from h2n.model.totals import Totals
from h2n.runtime.arrays import aligned, nest, unnest
from h2n.schema.settings import Settings
from h2n.schema.tuning import KNOBS
from h2n.storage.archive import Parts, pack, unpack
from h2n.storage.upgrade.files import upgraded_history, upgraded_model

MODEL, _HISTORY = "model", "neighbours"
_ARRAYS = ("tokens", "figures", "categories")
_LINKS = ("similar", "follows", "together", "category_lifts")
_FIGURES = ("hits", "typical_affinity", "repeats_up_to", "built_at", "half_life")


def model_bytes(snapshot: Snapshot) -> bytes:
    return pack(MODEL, *model_parts(snapshot))


def model_parts(snapshot: Snapshot) -> Parts:
    document = {
        "settings": snapshot.settings.to_dict(),
        "network": snapshot.settings.tuning.network_shape,
        "signals": snapshot.signals.names,
        "version": snapshot.version,
        "totals": asdict(snapshot.totals),
        "top_items": snapshot.top_items,
    }
    return document, dict(snapshot.arrays)


def read_model(data: bytes, device: torch.device, history: HistoryModel | None = None) -> Snapshot:
    return model_of(read_parts(data), device, history)


def read_parts(data: bytes) -> Parts:
    return upgraded_model(*unpack(MODEL, data))


def model_of(parts: Parts, device: torch.device, history: HistoryModel | None) -> Snapshot:
    document, arrays = parts
    # A knob under `advanced` may have gone since the model was stored.
    advanced = {name: value for name, value in document["settings"]["advanced"].items() if name in KNOBS}
    settings, totals = Settings.from_dict(document["settings"] | {"advanced": advanced}), Totals(**document["totals"])
    # A model keeps the shape it was trained with, though a later release's preset may have another.
    kept = dict(document["network"].items() - settings.tuning.network_shape.items())
    settings = replace(settings, advanced={**settings.advanced, **kept}) if kept else settings
    signals = Signals(document["signals"])
    if history is not None:
        totals.affinity_unit = history.affinity_unit
    return Snapshot(settings, document["version"], totals, document["top_items"], signals, arrays, device, history)


def history_bytes(history: HistoryModel) -> bytes:
    neighbours, activity, clock = history.neighbours, history.activity, history.activity.clock
    arrays = {name: getattr(neighbours, name) for name in _ARRAYS} | nest("network", history.weights)
    arrays["values"] = history.values
    for name in _LINKS:
        arrays |= nest(name, getattr(neighbours, name)._asdict())
    used = activity.tables.events[: int(activity.tables.state[EVENTS]) + 1]
    arrays |= nest("activity", activity.tables._replace(events=used, last_of_users=used[:0, 0])._asdict())
    arrays |= nest("clock", {"pauses": clock.pauses, "skipped": clock.skipped})
    document = {name: getattr(history, name) for name in (*_FIGURES, "inputs")}
    return pack(
        _HISTORY,
        document
        | {
            "ids": activity.ids,
            "kept_events": len(activity.tables.events),
            "clock": [clock.shown, clock.last_time, clock.last_user],
        },
        arrays,
    )


def read_history(data: bytes | mmap) -> HistoryModel:
    document, arrays = upgraded_history(*unpack(_HISTORY, data))
    parts: dict[str, Any] = {name: Links(**unnest(name, arrays)) for name in _LINKS}
    parts |= {name: arrays[name] for name in _ARRAYS}
    neighbours = Neighbours(document["ids"][: len(arrays["tokens"])], **parts)
    tables = ActivityTables(**unnest("activity", arrays))
    names, kept = tables.events[:, USER], document["kept_events"]
    tables = tables._replace(
        events=aligned(tables.events, kept),
        pulses=aligned(tables.pulses),
        last_of_users=np.zeros(SLOTS_PER_EVENT * kept, np.int32),
    )
    activity = Activity(
        document["ids"], tables, Clock(arrays["clock.pauses"], arrays["clock.skipped"], *document["clock"])
    )
    restore_names(activity, names)
    history = HistoryModel(
        neighbours,
        activity,
        unnest("network", arrays),
        document["inputs"],
        **{name: document[name] for name in _FIGURES},
        values=arrays["values"],
    )
    affinity_of(history)  # which refuses the features of a later release
    return history
