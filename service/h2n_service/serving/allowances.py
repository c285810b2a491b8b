"""How much a browser may do. Each worker counts for itself, in bounded memory."""

from __future__ import annotations

import itertools
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable

from h2n_service.config import Config
from h2n_service.domain.settings import DAY
from h2n_service.errors import RateLimited

_MOST_REMEMBERED = 100_000
_USERS_AT_FULL_RATE = 20  # of one address
_MOST_ITEMS_A_DAY = 2000  # that one address has a say in
_ROUNDS_PER_VOICE = 6  # an honest visitor is shown an item several times
_BEHIND_A_PROXY = " If a proxy stands before this server, name it in H2N_TRUSTED_PROXIES."


class Rate:
    """A token bucket for each name, which holds a minute's worth."""

    def __init__(self, per_minute: int, refusal: str) -> None:
        self._per_minute, self._refusal = per_minute, refusal.format(f"{per_minute:,} a minute")
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()

    def spend(self, name: Hashable, count: int = 1) -> None:
        now = time.monotonic()
        full_at = max(now, self._full_at.setdefault(name, now)) + 60 * min(1, count / self._per_minute)
        self._full_at.move_to_end(name)
        if len(self._full_at) > _MOST_REMEMBERED:
            self._full_at.popitem(last=False)
        if full_at > now + 60:
            raise RateLimited(self._refusal, full_at - now - 60)
        self._full_at[name] = full_at


class Voices:
    """Which of a speaker's voices count toward an item for everyone: the first of a day.

    The model counts an item's users and its rewards, and both cost nothing to make. A rate would only slow a push down.
    """

    def __init__(self, per_item: int) -> None:
        self._per_item, self._size = per_item, 0
        self._heard: OrderedDict[Hashable, tuple[float, dict[int, tuple[int, ...]]]] = OrderedDict()

    def hears(self, speaker: Hashable, items: Iterable[Hashable], voice: Hashable) -> bool:
        """On all of the items, or on none."""
        now = time.monotonic()
        if speaker in self._heard and now > self._heard[speaker][0] + DAY:
            self._forget(speaker)
        _, heard = self._heard.setdefault(speaker, (now, {}))
        self._heard.move_to_end(speaker)
        new = {key: others for key in map(hash, items) if hash(voice) not in (others := heard.get(key, ()))}
        is_full = len(heard) >= _MOST_ITEMS_A_DAY
        if any(len(others) >= self._per_item or (is_full and not others) for others in new.values()):
            return False
        heard |= {key: (*others, hash(voice)) for key, others in new.items()}
        self._size += len(new)
        while self._size > _MOST_REMEMBERED or len(self._heard) > _MOST_REMEMBERED:
            self._forget(next(iter(self._heard)))
        return True

    def _forget(self, speaker: Hashable) -> None:
        self._size -= sum(map(len, self._heard.pop(speaker)[1].values()))


class Allowances:
    def __init__(self, config: Config) -> None:
        calls, advice = config.token_calls_per_minute, "" if config.trusted_proxies else _BEHIND_A_PROXY
        self.new_visitors = Rate(
            config.visitors_per_minute, "The limit on new visitors from one address is {}." + advice
        )
        self.voices = Voices(config.visitors_per_item)
        self._rounds, self._serials = Voices(_ROUNDS_PER_VOICE * config.visitors_per_item), itertools.count()
        self._of_users = Rate(calls, "The limit on a user's requests and events is {}.")
        self._of_addresses = Rate(_USERS_AT_FULL_RATE * calls, "The limit on an address's calls is {}." + advice)

    def spend(self, address: str, user: Hashable, count: int) -> None:
        self._of_users.spend(user, count)
        self._of_addresses.spend(address, count)

    def teaches(self, speaker: Hashable, bandit_id: int, item_ids: Iterable[str]) -> bool:
        """Decided for a whole round and before its outcome, so that the rounds that teach are a fair sample."""
        return self._rounds.hears(speaker, [(bandit_id, item) for item in item_ids], next(self._serials))
