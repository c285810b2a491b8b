"""How a version is stored: as what changed since the one before, and now and then whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from h2n.model.snapshot import Snapshot
from h2n.runtime.arrays import Array
from h2n.storage.archive import pack
from h2n.storage.changes import changes_between
from h2n.storage.models import MODEL, model_bytes, model_parts
from h2n_service import clock
from h2n_service.storage.models import ModelRow

# A start reads the last whole version and all changes since, and damage to one of them costs the rest. So these are
# bounded: in time, in number, and in bytes as a multiple of the whole.
_LONGEST_CHAIN_SECONDS, _MOST_CHANGES, _MOST_BYTES = 300, 600, 8


class Published(NamedTuple):
    """The last whole version, the arrays that it and the changes since make up, and the bytes of those changes."""

    base: ModelRow
    arrays: Mapping[str, Array]
    changed_bytes: int = 0


def stored_form(snapshot: Snapshot, row: ModelRow, last: Published | None) -> tuple[ModelRow, Published]:
    """`row` with its data. `last` is what this learner published as the version before."""
    if last and _may_go_on(last, row):
        document, latest = model_parts(snapshot)
        data, arrays = changes_between(last.arrays, (document, latest))
        if 2 * len(data) < last.base.bytes:
            whole = pack(MODEL, document, arrays)  # as it can be downloaded
            row = row._replace(bytes=len(whole), base_version=last.base.version, data=data)
            return row, Published(last.base, arrays, last.changed_bytes + len(data))
    data = model_bytes(snapshot)
    return row._replace(bytes=len(data), data=data), Published(row._replace(bytes=len(data)), snapshot.arrays)


def _may_go_on(last: Published, row: ModelRow) -> bool:
    return (
        row.neighbours_version == last.base.neighbours_version  # a model is pruned with its neighbours
        and row.version - last.base.version <= _MOST_CHANGES
        and last.changed_bytes < _MOST_BYTES * last.base.bytes
        and 0 <= clock.now() - last.base.created_at < _LONGEST_CHAIN_SECONDS
    )
