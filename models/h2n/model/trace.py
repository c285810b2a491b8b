"""What a round logs for the category networks: each kept node with its pseudo-reward (Eq. 6).

Traces only feed the next few training steps, and a rebuild makes new ones, so one that does not parse is skipped.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from h2n.runtime.arrays import Array

_HEADER = struct.Struct("<BI")
_FORMAT = 1


class Kept(NamedTuple):
    """The kept nodes of one level."""

    level: int
    tokens: Array
    summaries: Array
    pseudo_rewards: Array


def write_trace(parts: Sequence[Kept]) -> bytes:
    width = parts[0].summaries.shape[1]
    chunks = [_HEADER.pack(_FORMAT, width)]
    for part in parts:
        records = np.empty(len(part.tokens), _record(width))
        records["level"], records["token"], records["reward"] = part.level, part.tokens, part.pseudo_rewards
        # The upper half of a float32 keeps its range, which float16 would not.
        records["summary"] = np.ascontiguousarray(part.summaries, np.float32).view(np.uint32) >> 16
        chunks.append(records.tobytes())
    return b"".join(chunks)


def read_traces(traces: Sequence[bytes], width: int) -> tuple[Array, Array, Kept]:
    """Per node whose summary has this width: the index of its trace, its level, and the rest."""
    header, record = _HEADER.pack(_FORMAT, width), _record(width)
    bodies = [
        trace[_HEADER.size :]
        if trace.startswith(header) and (len(trace) - _HEADER.size) % record.itemsize == 0
        else b""
        for trace in traces
    ]
    records = np.frombuffer(b"".join(bodies), record)
    sources = np.repeat(np.arange(len(bodies)), [len(body) // record.itemsize for body in bodies])
    summaries = (records["summary"].astype(np.uint32) << 16).view(np.float32)
    return sources, records["level"], Kept(0, records["token"].copy(), summaries, records["reward"].copy())


@lru_cache(maxsize=8)
def _record(width: int) -> np.dtype[Any]:
    return np.dtype([("level", "u1"), ("token", "<i8"), ("reward", "<f4"), ("summary", "<u2", (width,))])
