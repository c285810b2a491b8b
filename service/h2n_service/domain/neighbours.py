"""When a bandit's neighbours are built again."""

from __future__ import annotations

import math

from h2n.storage.archive import FORMAT
from h2n_service.codec import digest
from h2n_service.domain.bandits import BanditState, Build
from h2n_service.domain.settings import DAY

_BULK_SHARE, _LEAST_BULK, _YOUNG_BULK_SHARE = 0.01, 30, 0.2
# Anything less than a bulk waits this many times as long as the last build took, so building takes little of a core.
_REST_FACTOR, _LEAST_REST_SECONDS = 20, 10.0


def basis_of(state: BanditState) -> str:
    """Changes when the same stored events would give other neighbours, or a retrain asks for new ones."""
    learning = state.settings.learning
    weighing = learning.event_weights, learning.default_reward
    return digest(FORMAT, *weighing, state.settings.history_days, state.rebuilds_requested)


def begin_build(state: BanditState, now: float) -> Build:
    """The record of a build that starts now, with the last one's results."""
    return state.last_build._replace(
        started_at=now,
        failed=False,
        basis=basis_of(state),
        events=state.events,
        revisions=state.revisions,
        items=state.item_count,
        erased=state.erased,
    )


def has_other_basis(state: BanditState) -> bool:
    return _are_wanted(state) and state.last_build.basis != basis_of(state)


def are_outdated(state: BanditState) -> bool:
    """Whether a build is due now: for a bulk of new or erased events, a doubled catalogue, or another basis."""
    build = state.last_build
    bulk = max(1, _BULK_SHARE * build.entries, min(_LEAST_BULK, _YOUNG_BULK_SHARE * build.entries))
    has_grown = state.events - build.events + state.erased - build.erased >= bulk or state.item_count >= 2 * build.items
    return has_other_basis(state) or (_are_wanted(state) and has_grown)


def are_stale(state: BanditState, now: float) -> bool:
    """Whether smaller changes, such as an erasure, have waited long enough."""
    build = state.last_build
    has_changed = build.failed or (state.events, state.revisions) != (build.events, build.revisions)
    return _are_wanted(state) and has_changed and not rest_left(state, now)


def rest_left(state: BanditState, now: float) -> float:
    build = state.last_build
    rest = max(_LEAST_REST_SECONDS, _REST_FACTOR * build.seconds)
    # A wrong clock may have put the build in the future, or made it seem to take days.
    return max(0.0, build.started_at + min(build.seconds + rest, DAY) - now) if now >= build.started_at else 0.0


def newest_version(state: BanditState) -> int | None:
    """Of the neighbours that a model made now would take."""
    return state.last_build.version if state.settings.learning.takes_history else None


def await_a_model(state: BanditState) -> bool:
    return newest_version(state) not in (None, state.neighbours_version)


def imports_ready_until(state: BanditState) -> float:
    """Rows imported later wait for their neighbours: what is left to learn from a row depends on those."""
    if await_a_model(state):
        return -math.inf
    return state.last_build.started_at if are_outdated(state) else math.inf


def _are_wanted(state: BanditState) -> bool:
    """Rewards alone start no neighbours: they hold only what the policy itself chose to show."""
    return state.settings.learning.takes_history and state.events > 0 and state.item_count > 0
