"""The catalogue, the log and the events as files that `h2n import` reads back unchanged."""

import csv
import gzip
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from h2n.schema.items import Item
from h2n_common.tables import EVENT_FIELDS
from h2n_service.client import Event, Round
from h2n_service.files.spreadsheet import protect
from h2n_service.files.times import iso_time

ITEM_COLUMNS = ("id", "categories", "features", "active", "expires_at", "vector", "attributes", "blocked", "aliases")
_VECTORS = {"features": "item", "vector": "item", "context": "context", "context_vector": "context"}
_ASKED = (
    "k",
    "eligible",
    "candidates",
    "placement",
    "seed_items",
    "relation",
    "base_scores",
    "history_items",
    "strategy",
    "objective",
)


def item_rows(items: Iterable[Item]) -> Iterator[dict[str, Any]]:
    for item in items:
        yield {name: getattr(item, name) for name in ITEM_COLUMNS}


def event_rows(events: Iterable[Event], since: float | None, until: float | None) -> Iterator[dict[str, Any]]:
    for event in events:
        if (since is None or event.time >= since) and (until is None or event.time < until):
            yield {name: getattr(event, name) for name in EVENT_FIELDS}


def log_rows(rounds: Iterable[Round]) -> Iterator[dict[str, Any]]:
    """A row for each item of each round. Its reward is the label, so an import learns what the original learned."""
    for logged in rounds:
        for slot, item in enumerate(logged.items):
            yield {
                "key": logged.key or f"{logged.round_id}:{slot}",
                "time": logged.created_at,
                "user_id": logged.user_id,
                "context": logged.context,
                "item_id": item.id,
                "item": {"categories": item.categories, "features": item.features}
                | ({"vector": item.vector} if item.vector else {}),
                "reward": item.label,
                "probability": item.probability,
                "implicit": logged.implicit,
                "round_id": logged.round_id,
                "slot": slot,
                "variant": logged.variant,
                "model_version": logged.model_version,
                "explored": item.explored,
                "seen": item.seen,
                "request": None if slot else request_of(logged),
                "context_vector": logged.context_vector,
            }


def without_outdated_vectors(row: dict[str, Any], lengths: Mapping[str, int | None]) -> dict[str, Any]:
    """Those from before `vector_lengths` changed are not read, and no bandit would take both lengths."""
    outdated = {
        name: None
        for name, side in _VECTORS.items()
        if isinstance(row.get(name), list) and lengths[side] not in (None, len(row[name]))
    }
    return row | outdated | ({"item": without_outdated_vectors(row["item"], lengths)} if "item" in row else {})


def request_of(logged: Round) -> dict[str, Any]:
    """What was asked for and what was eligible, which `h2n evaluate` needs."""
    fields = logged.filters | {name: getattr(logged, name) for name in _ASKED}
    return {name: value for name, value in fields.items() if value is not None}


def is_csv(path: Path) -> bool:
    return path.name.removesuffix(".gz").endswith(".csv")


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> int:
    """Write CSV or JSON Lines, gzipped or not, as the name says. The file appears only once it is whole."""
    as_csv = is_csv(path)
    # The byte-order mark is how Excel knows that a CSV is UTF-8.
    encoding = "utf-8-sig" if as_csv else "utf-8"
    partial = path.with_name(f".{path.name}.partial")
    count = 0
    try:
        with (gzip.open if path.suffix == ".gz" else open)(partial, "wt", encoding=encoding, newline="") as file:
            table = csv.writer(file, quoting=csv.QUOTE_ALL)
            if as_csv:
                table.writerow(columns)
            for row in rows:
                if as_csv:
                    table.writerow([_cell(column, row[column]) for column in columns])
                else:
                    file.write(_json(row) + "\n")
                count += 1
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    if column in ("time", "expires_at") and value >= 0:
        return iso_time(value)
    return protect(value) if isinstance(value, str) else _json(value)
