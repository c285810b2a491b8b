"""Waiting until what was imported is served."""

import time
from collections.abc import Callable

from rich.console import Console

from h2n_service.cli.report import say
from h2n_service.client import Client, Stats

POLL_SECONDS = 0.25
# A rebuild publishes nothing until it is done, so a trainer at work cannot be told sooner from none at all.
MOST_SECONDS = 600.0
SECONDS_BEFORE_HINT = 60.0


def wait_until_ready(client: Client) -> None:
    """The import is whole by now, so giving up is no failure."""
    if not client.stats().items:
        say("The bandit has no items to recommend yet. Add them with `h2n import items FILE`.")
        return
    say("Waiting for the trainer. Ctrl-C stops the waiting, and loses nothing.", problem=True)
    began = time.monotonic()
    with Console(stderr=True).status("Training"):
        if not _poll(client, _is_trained, SECONDS_BEFORE_HINT):
            say("Still waiting. That is usual for a large file, if a trainer is running.", problem=True)
            _warn(client)
        trained = _poll(client, _is_trained, MOST_SECONDS - SECONDS_BEFORE_HINT)
        if trained is None:
            say("Stopped waiting. The file is in use once `retraining` in GET /stats is false.")
        elif trained.pinned_version is not None:
            say(f"The file is learned, but version {trained.pinned_version} is pinned and goes on being served.")
        elif _poll(client, lambda stats: stats.serving_version >= trained.model_version, SECONDS_BEFORE_HINT):
            say(f"Recommendations are ready, after {time.monotonic() - began:.0f} s.")
        else:
            say(f"The file is learned, but the server has not loaded version {trained.model_version}. See its log.")
    _warn(client)


def _warn(client: Client) -> None:
    for warning in client.stats().warnings:
        say(f"Warning: {warning}", problem=True)


def _is_trained(stats: Stats) -> bool:
    """Live rewards keep the trainer a moment behind for good, so they are not waited for."""
    return not stats.retraining and (stats.learned >= stats.imported or not stats.unlearned)


def _poll(client: Client, holds: Callable[[Stats], bool], seconds: float) -> Stats | None:
    deadline = time.monotonic() + seconds
    while not holds(stats := client.stats()):
        if time.monotonic() > deadline:
            return None
        time.sleep(POLL_SECONDS)
    return stats
