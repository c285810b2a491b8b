"""What a scorer is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from h2n.catalog.pool import Pool
from h2n.device import Array
from h2n.records import Request

_FEW = 12
_NO_ARM = np.array([-np.inf], np.float32)


class Visit(NamedTuple):
    """One level of one request's descent. Node 0 fills the places that no node takes."""

    nodes: Array  # considered
    exploitation: Array
    exploration: Array
    chosen: Array  # best first
    summaries: Array  # of the chosen, where they depend on the request; otherwise empty


@dataclass(slots=True)
class Job:
    """Arms to score for one context: `rows`, and with a filter also those of the best open leaves.

    Scoring leaves the distinct eligible arms in `rows`, and fills in the fields from `expected` on.
    """

    request: Request
    pool: Pool
    rows: Array
    is_filtered: bool = False
    open_leaves: Array | None = None
    is_traced: bool = False
    # If set, an upper bound may stand in for the bonus of an arm that is neither among this many best, nor traced.
    top: int | None = None
    expected: Array = field(init=False)
    bonus: Array = field(init=False)
    levels: list[Visit] = field(default_factory=list)


def positions(rows: Array, wanted: Sequence[int] | Array) -> Array:
    """Where in `rows` each of `wanted` stands."""
    if len(wanted) <= _FEW:
        return np.array([(rows == row).argmax() for row in wanted], np.int64)
    order = np.argsort(rows)
    return order[np.searchsorted(rows, wanted, sorter=order)]


def padded_rows(jobs: Sequence[Job]) -> Array:
    """[R, n]. Row 0 fills the shorter ones."""
    padded = np.zeros((len(jobs), max(1, *(len(job.rows) for job in jobs))), np.int64)
    for rows, job in zip(padded, jobs, strict=True):
        rows[: len(job.rows)] = job.rows
    return padded


def leaf_maxima(job: Job, scores: Array) -> Array:
    """The highest of the job's `scores` in each chosen leaf, or minus infinity if it has no eligible arm."""
    catalog = job.pool.catalog
    marks = catalog.marks.host
    marks[job.rows] = np.arange(1, len(job.rows) + 1, dtype=marks.dtype)
    members = marks.take(catalog.refresh().leaves.children.host.take(job.levels[0].chosen, 0))
    marks[job.rows] = 0
    maxima: Array = np.concatenate([_NO_ARM, scores]).take(members).max(axis=1)
    return maxima
