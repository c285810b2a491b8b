"""A `Bandit` as one file."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from h2n.runtime.arrays import nest, unnest
from h2n.schema.items import Item
from h2n.schema.records import Label, Shown
from h2n.state import State
from h2n.storage.archive import pack, unpack
from h2n.storage.models import history_bytes, model_bytes, read_history, read_model
from h2n.storage.upgrade.files import upgraded_bandit
from h2n.training.silence import Feedback

_KIND = "bandit"


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    store, replay = state.catalog.store, state.learner.replay
    rows = np.fromiter(store.row_of.values(), np.int64)
    newcomers = state.catalog.newcomers
    arrivals = [
        *(row for row in np.flatnonzero(store.arrived.host).tolist() if store.ids[row] not in newcomers),
        *newcomers.values(),
    ]
    document = {
        "lengths": [state.context_length, state.item_length],
        # Vectors go in an array, and `true` marks the items that have one.
        "items": [_plain(store.learned_item(row, in_place_of_vector=True)) for row in rows.tolist()],
        "attributes": {store.ids[row]: own for row in rows.tolist() if (own := store.attributes.of(row))},
        "blocked": sorted(store.ids[row] for row in store.blocked),
        "aliases": store.aliases.of_item,
        "added": dict(zip(store.row_of, store.added.host[rows].tolist(), strict=True)),
        # Those that are still new come last.
        "arrivals": {store.ids[row]: store.arrived.host[row] for row in arrivals},
        "labelled": state.learner.top_items.ids,
        "sightings": [list(table.sightings.items()) for table in state.learner.tables],
        "uncounted": state.uncounted,
        "random": state.policy.random.getstate(),
        "shown": [
            [s.context, s.user_id, list(map(_plain, s.items)), s.trace.hex(), s.evidence, s.placement, s.slots, s.time]
            for s in state.shown
        ],
        "labels": _plain_labels(state.labels),
        "given_item_length": state.given_item_length,
        "silence": [
            state.silence.feedback,
            state.silence.rounds,
            state.silence.last_closed,
            [(number, _plain_labels(labels)) for number, labels in state.silence.waiting.items()],
        ],
    }
    arrays = {"model": np.frombuffer(model_bytes(state.snapshot), np.uint8), "vectors": store.vectors.host[rows]}
    arrays |= nest("recent", replay.recent.export()) | nest("history", replay.long_term.export())
    document["users"], events = state.histories.export()
    document["recording"] = [state.is_recording, state.rebuild_at]
    document["has_events"] = state.has_events
    document["encounters"], encounters = state.encounters.export()
    arrays |= nest("events", events) | nest("encounters", encounters)
    if state.snapshot.history is not None:
        arrays["neighbours"] = np.frombuffer(history_bytes(state.snapshot.history), np.uint8)
    _write_atomically(Path(path), pack(_KIND, document, arrays))


def read_state(path: str | os.PathLike[str], device: torch.device) -> State:
    document, arrays = upgraded_bandit(*unpack(_KIND, Path(path).read_bytes()))
    history = read_history(arrays["neighbours"].tobytes()) if "neighbours" in arrays else None
    state = State(read_model(arrays["model"].tobytes(), device, history))
    if document["users"]:
        state.histories.restore(document["users"], unnest("events", arrays))
    state.is_recording, state.rebuild_at = document["recording"][0], tuple(document["recording"][1])
    state.has_events = document["has_events"]
    state.encounters.restore(document["encounters"], unnest("encounters", arrays))
    state.context_length, state.item_length = document["lengths"]
    blocked, aliases = set(document["blocked"]), document["aliases"]
    items = [
        replace(Item(*each), blocked=each[0] in blocked, aliases=aliases.get(each[0])) for each in document["items"]
    ]
    state.catalog.upsert(
        [
            replace(i, features=vector) if i.features is True else replace(i, vector=vector) if i.vector else i
            for i, vector in zip(items, arrays["vectors"], strict=True)
        ]
    )
    state.catalog.update_attributes(document["attributes"])
    state.catalog.note_added({item.id: document["added"].get(item.id, 0.0) for item in items})
    state.catalog.mark_arrivals(document["arrivals"])
    state.catalog.marks_arrivals = bool(state.snapshot.labels_learned or document["labels"] or history)
    version, words, gaussian = document["random"]
    state.policy.random.setstate((version, tuple(words), gaussian))
    state.shown = [
        Shown(context, user_id, [Item(*fields) for fields in shown], bytes.fromhex(trace), time, *rest)
        for context, user_id, shown, trace, *rest, time in document["shown"]
    ]
    state.uncounted = document["uncounted"]
    state.labels = _read_labels(document["labels"])
    state.given_item_length = document["given_item_length"]
    feedback, state.silence.rounds, state.silence.last_closed, waiting = document["silence"]
    state.silence.feedback = Feedback(*feedback)
    state.silence.waiting = {number: _read_labels(labels) for number, labels in waiting}
    state.learner.replay.restore(unnest("recent", arrays), unnest("history", arrays))
    for table, sightings in zip(state.learner.tables, document["sightings"], strict=True):
        table.sightings = dict(sightings)
    state.learner.top_items.name(document["labelled"])
    return state


def _plain(item: Item) -> list[Any]:
    return [item.id, item.categories, item.features, item.active, item.expires_at, item.vector]


def _plain_labels(labels: list[Label]) -> list[list[Any]]:
    return [[e.context, e.user_id, _plain(e.item), e.reward, e.evidence, e.placement, e.slot, e.time] for e in labels]


def _read_labels(rows: list[list[Any]]) -> list[Label]:
    return [
        Label(context, user, Item(*item), reward, time, False, *rest)
        for context, user, item, reward, *rest, time in rows
    ]


def _write_atomically(path: Path, data: bytes) -> None:
    """A crash leaves the old file or the new one, never half of one."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
