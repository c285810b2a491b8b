"""The catalogue and the log as files that `h2n import` reads back unchanged."""

import csv
import gzip
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from h2n.items import Item
from h2n_service.client import Round
from h2n_service.files.spreadsheet import protect
from h2n_service.files.times import iso_time

ITEM_COLUMNS = ("id", "categories", "features", "active", "expires_at")


def item_rows(items: Iterable[Item]) -> Iterator[dict[str, Any]]:
    for item in items:
        yield {name: getattr(item, name) for name in ITEM_COLUMNS}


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
                "item": {"categories": item.categories, "features": item.features},
                "reward": item.label,
                "probability": item.probability,
                "implicit": logged.implicit,
                "round_id": logged.round_id,
                "slot": slot,
                "variant": logged.variant,
                "model_version": logged.model_version,
                "explored": item.explored,
                "seen": item.seen,
                "request": None if slot else _request(logged),
            }


def _request(logged: Round) -> dict[str, Any]:
    """What was eligible, which `h2n evaluate` needs."""
    fields = {"k": logged.k, "eligible": logged.eligible, **logged.filters, "candidates": logged.candidates}
    return {name: value for name, value in fields.items() if value is not None}


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> int:
    """Write CSV or JSON Lines, gzipped or not, as the name says. The file appears only once it is whole."""
    as_csv = path.name.removesuffix(".gz").endswith(".csv")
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
