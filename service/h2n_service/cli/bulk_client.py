"""Sending an import. It is for `h2n import`, and no part of the public client."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import orjson

from h2n.schema.items import Item
from h2n_client._client import Client, _read
from h2n_client._errors import Refused
from h2n_client._results import Imported, ItemsMerged
from h2n_client._transport import BATCH_BYTES, BATCH_ROWS, batched_bodies, encode

ColumnBatch = Mapping[str, Sequence[Any]]


class BulkClient(Client):
    """Sending anything again counts once: a batch of columns has a list for each field of a row, keys included."""

    def merge_items(self, items: Iterable[Item], clear: Sequence[str]) -> int:
        """Returns how many were reactivated."""
        bodies = batched_bodies("items", items, clear=clear)
        return sum(_read(ItemsMerged, self._send("POST", "/items/merge", body)).reactivated for body in bodies)

    def fit_columns(self, batches: Iterable[ColumnBatch]) -> Imported:
        return self._import("/log/columns", iter(batches))

    def record_columns(self, batches: Iterable[ColumnBatch]) -> Imported:
        return self._import("/events/columns", iter(batches))

    def _import(self, path: str, batches: Iterator[ColumnBatch]) -> Imported:
        answers: list[Imported] = []
        waiting = list(islice(batches, 1))
        # The next batch is made while the server stores this one.
        with ThreadPoolExecutor(1) as maker:
            while waiting:
                following = maker.submit(next, batches, None)
                while waiting:
                    answers += self._send_or_split(path, waiting)
                waiting = list(filter(None, [following.result()]))
        imported, duplicates = sum(each.imported for each in answers), sum(each.duplicates for each in answers)
        return Imported(imported=imported, duplicates=duplicates)

    def _send_or_split(self, path: str, waiting: list[ColumnBatch]) -> list[Imported]:
        """Takes the first batch off the list, or halves it if it is too large for the server or a proxy before it."""
        batch = waiting[0]
        body, size = _encoded(batch), len(batch["item_id"])
        if len(body) <= BATCH_BYTES or size == 1:
            try:
                answer = _read(Imported, self._send("POST", path, body))
            except Refused as refused:
                has_too_many = refused.problem.get("field") in batch and size > BATCH_ROWS
                if size == 1 or not (refused.status == 413 or has_too_many):
                    raise
            else:
                del waiting[0]
                return [answer]
        halves = slice(size // 2), slice(size // 2, None)
        waiting[:1] = [{name: column[half] for name, column in batch.items()} for half in halves]
        return []


def _encoded(batch: ColumnBatch) -> bytes:
    try:
        return orjson.dumps(batch)
    except orjson.JSONEncodeError:  # an integer past 64 bits
        return encode(batch)
