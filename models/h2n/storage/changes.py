"""A model as what changed since the one before it. A step of training touches few of its rows."""

from collections.abc import Mapping

import numpy as np

from h2n.runtime.arrays import Array, nest, unnest
from h2n.storage.archive import Parts, pack, unpack

_KIND = "model's changes"
# Every step decays these a little, in every row. So a value is stored again only once it has drifted by this share.
_DECAYING = "recently_shown", "recently_labelled", "recent_reward", "recent_expected", "implied", "covariance"
_DRIFT = 0.01


def changes_between(earlier: Mapping[str, Array], later: Parts) -> tuple[bytes, dict[str, Array]]:
    """Also the arrays that `with_changes` will make of them, which the next changes must start from."""
    stored: dict[str, Array] = {}
    for name, new in later[1].items():
        old = earlier.get(name)
        rows = None if old is None else _changed_rows(old, new, _DRIFT * (name.endswith(_DECAYING) and new.ndim == 1))
        if rows is None or 2 * len(rows) > len(new):
            stored |= nest("whole", {name: new})
        elif len(rows):
            stored |= nest("rows", {name: rows.astype(np.int32)}) | nest("values", {name: new[rows]})
    return pack(_KIND, later[0], stored), _applied(earlier, stored)


def with_changes(earlier: Mapping[str, Array], data: bytes) -> Parts:
    document, stored = unpack(_KIND, data)
    return document, _applied(earlier, stored)


def _changed_rows(old: Array, new: Array, drift: float) -> Array | None:
    """Added ones among them. None if the array has changed in another way."""
    if old.shape[1:] != new.shape[1:] or len(new) < len(old):
        return None
    same = new[: len(old)]
    # A count that has risen is news, however little.
    differs = (same > old) | (same < old - drift * abs(old)) if drift else same != old
    return np.append(np.flatnonzero(differs.any(axis=tuple(range(1, new.ndim)))), np.arange(len(old), len(new)))


def _applied(earlier: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Array]:
    arrays = {**earlier, **unnest("whole", stored)}
    for name, rows in unnest("rows", stored).items():
        old = earlier[name]
        arrays[name] = np.concatenate([old, np.zeros((max(0, rows[-1] + 1 - len(old)), *old.shape[1:]), old.dtype)])
        arrays[name][rows] = stored[f"values.{name}"]
    return arrays
