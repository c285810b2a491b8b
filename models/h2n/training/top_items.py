"""The best-performing items. The id table holds only hashes, so this keeps the ids behind them."""

from collections.abc import Iterable

import numpy as np

from h2n.encoding.tokens import ID_FLAG, id_token
from h2n.model.totals import Totals
from h2n.training.embeddings import EmbeddingTable


class TopItems:
    def __init__(self, ids: Iterable[str]) -> None:
        self._id_of: dict[int, str] = {}
        self.name(ids)

    @property
    def ids(self) -> list[str]:
        return list(self._id_of.values())

    def name(self, ids: Iterable[str]) -> None:
        self._id_of.update((id_token(identifier), identifier) for identifier in ids)

    def best(self, items: EmbeddingTable, totals: Totals, count: int) -> list[str]:
        keys = items["keys"]
        if len(self._id_of) > 2 * len(keys) + 1000:
            self._id_of = {key: self._id_of[key] for key in keys.tolist() if key in self._id_of}
        rows = np.flatnonzero((keys & ID_FLAG != 0) & (items["recent_reward"] + items["implied"] > 0))
        # Each starts as if it had earned half the usual reward for a while, so that one lucky click ranks low.
        start = 1 / max(totals.mean_reward, 1e-6)
        earned = items["recent_reward"][rows] + 0.5 + start * totals.implied_reward * items["implied"][rows]
        scores = earned / (items["recently_labelled"][rows] + start)
        if len(rows) > 2 * count:
            top = np.argpartition(-scores, 2 * count)[: 2 * count]
            rows, scores = rows[top], scores[top]
        ranked = keys[rows[np.argsort(-scores, kind="stable")]].tolist()
        return [self._id_of[key] for key in ranked if key in self._id_of][:count]
