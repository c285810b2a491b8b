"""Models, their histories, and saved bandits."""

from typing import Any

import numpy as np

from h2n.features.affinity import prior_weights
from h2n.features.matrix import NAMES
from h2n.history.activity import HALF_LIVES, Activity
from h2n.history.links import Links
from h2n.model.parameters import nothing_counted, with_other_inputs
from h2n.model.signals import Signals
from h2n.runtime.arrays import Array, nest, unnest
from h2n.storage.archive import FORMAT, Parts
from h2n.storage.upgrade.rounds import KEPT_SIGNALS, logged_row

_COUNTED_SIGNALS = ["item_reward", "item_novelty", "pair_seen", "pair_reward"]


def upgraded_model(document: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    if document["format"] == FORMAT:
        return document, arrays
    totals, names, arrays = document["totals"], document.get("signals", _COUNTED_SIGNALS), nothing_counted() | arrays
    totals["history_weight"] = totals.pop("settled", 0.0)
    for side in ("context", "item"):
        expected = totals["history_weight"] * totals["reward"] / totals["weight"]
        arrays[f"{side}.recent_expected"] = arrays[f"{side}.recently_labelled"] * np.float32(expected)
    if len(names) > len(_COUNTED_SIGNALS):
        totals["slopes"] = 1.0, 1.0, 1.0
        kept = Signals(_COUNTED_SIGNALS + KEPT_SIGNALS)
        dropped, names = len(names) - len(kept), kept.with_history().names
        arrays = with_other_inputs(arrays, dropped, len(names) - len(kept))
        # Affinities were in another unit. Today's are 0.1 for what is usually shown.
        if totals["affinity_reward"]:
            factor = 0.1 * totals["affinity_reward"] * totals["weight"] / totals["reward"] / totals["affinity"]
            totals["affinity"] *= factor
            arrays["categories.totals"] = arrays["categories.totals"] * np.array([factor, 1], np.float32)
    return document | {"signals": names, "top_items": document["champions"]}, arrays


def upgraded_history(document: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    """Format 2 has no events, and its network read other features. Its neighbours serve until the next build."""
    if document["format"] == FORMAT:
        return document, arrays
    ids, activity = document["ids"], Activity.of_items(document["ids"], arrays["tokens"], 0)
    activity.start_from(arrays["figures"][0], arrays["figures"][1])
    of_baskets = nest("together", Links.empty(len(ids))._asdict()) | nest("category_lifts", Links.empty(0)._asdict())
    arrays = of_baskets | {"categories": np.zeros(0, np.int64)} | arrays
    repeats, weights = _favours_own_items(document["inputs"], unnest("network", arrays)), prior_weights()
    weights["first"][NAMES.index("own_count")] *= 1 if repeats else -1
    arrays = {name: array for name, array in arrays.items() if not name.startswith("network.")}
    arrays["figures"] = np.pad(arrays["figures"].T, ((0, 1), (0, 1))).copy()
    arrays |= nest("network", weights) | nest("activity", activity.tables._asdict())
    arrays["values"] = np.zeros(0, np.float32)
    arrays |= {"clock.pauses": np.zeros(0), "clock.skipped": np.zeros(0)}
    return document | {
        "inputs": NAMES,
        "clock": [],
        "kept_events": len(activity.tables.events),
        "typical_affinity": 0.02,
        "repeats_up_to": float(repeats),
        "built_at": None,
        "half_life": HALF_LIVES["30d"],  # the shortest of which it has counts
    }, arrays


def _favours_own_items(inputs: list[str], network: dict[str, Array]) -> bool:
    """Whether a network of format 2 scores an item with middling evidence higher if the user has taken it once."""
    own = {"own_weight": 1.0, "own_count": 0.1, "own_recency": 0.5, "repulsion": 0.0}
    evidence = np.array([[own[name] * has if name in own else 0.3 for name in inputs] for has in (0, 1)])
    without, with_it = np.maximum(evidence @ network["first"].T + network["first_bias"], 0) @ network["last"]
    return bool(with_it >= without)


def upgraded_bandit(document: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    """One with histories builds from them again, at its first request."""
    if document["format"] == FORMAT:
        return document, arrays
    absent: dict[str, Any] = {
        "attributes": {},
        "blocked": [],
        "aliases": {},
        "added": {},
        "encounters": {},
        "uncounted": {},
        "has_events": False,
    }
    document = absent | {"given_item_length": 0, "silence": [[], 0, 0, []], "users": None} | document
    document["recording"] = document.get("recording", [False])[0], (0, 0)
    document["arrivals"] = dict.fromkeys(document["newcomers"], 0.0)
    # After their first fields come what was logged, the placement, the slots and the time.
    document["shown"] = [
        [*row[:4], list(map(logged_row, _at(row, 4, []))), _at(row, 5), _at(row, 6, []), _at(row, 7)]
        for row in document["shown"]
    ]
    for labels in (document["labels"], *(waiting for _, waiting in document["silence"][3])):
        labels[:] = [[*row[:4], logged_row(_at(row, 4, [])), _at(row, 5), _at(row, 6), _at(row, 7)] for row in labels]
    for ring in ("recent", "history"):
        if stored := unnest(ring, arrays):
            count, signals = stored["history"].shape
            stored = {"placements": np.zeros(count, np.int64), "slots": np.zeros(count, np.int32), **stored}
            if signals > (kept := len(_COUNTED_SIGNALS + KEPT_SIGNALS)):
                stored["history"] = np.pad(
                    stored["history"][:, :kept], ((0, 0), (0, len(Signals().with_history()) - kept))
                )
            arrays |= nest(ring, stored)
    if stored := unnest("events", arrays):
        arrays |= nest(
            "events",
            {name: np.zeros(len(stored["items"]), np.int64) for name in ("basket", "type", "value", "is_reward")}
            | stored,
        )
    return document, arrays


def _at(row: list[Any], place: int, absent: Any = None) -> Any:
    return row[place] if place < len(row) else absent
