"""Policies side by side on the same steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from h2n.errors import InvalidInput
from h2n.evaluation.arrays import Floats, Ints
from h2n.evaluation.event_log import DAY
from h2n.evaluation.own_log.play import ndcg
from h2n.evaluation.replay.past import Past
from h2n.evaluation.replay.players import BanditPlayer, Player, RivalPlayer
from h2n.evaluation.replay.results import Results, periods_of
from h2n.evaluation.replay.rivals import RIVALS, Trending
from h2n.evaluation.replay.steps import Replay
from h2n.evaluation.specs import parse_policy
from h2n.evaluation.standings import Outcome
from h2n.evaluation.tuning import check_bandit_settings, check_rival_settings, climb

SLOTS, ASKED_STEPS = 10, 3000
# By name, whether it gets rewards.
BANDITS = {"h2n": True, "h2n-events": False}
POLICIES = (*BANDITS, *RIVALS)
_TUNING_STEPS = 2000
# EASE takes seconds to fit. So a long future has fewer fits than days, and a try of a setting has two.
_MOST_FITS, _TUNING_FITS = 60, 2


def play(replay: Replay, asked: Ints, past: Past, player: Player, step: Callable[[], None] = lambda: None) -> Floats:
    """NDCG at each asked step. `step` is called after each."""
    gains, log = [], replay.log
    for start, end in zip(replay.starts[asked].tolist(), replay.starts[asked + 1].tolist(), strict=True):
        past.advance(start)
        user, taken = int(log.users[start]), set(log.items[start:end].tolist())
        had = [] if replay.repeats else past.items[past.of_user(user)].tolist()
        gains.append(ndcg(player.recommend(user, float(replay.times[start]), SLOTS, had), taken))
        player.learn(taken)
        step()
    return np.array(gains)


class Comparison:
    """Making one checks everything, and `notes` then say what will be played."""

    def __init__(self, replay: Replay, policies: Sequence[str] | None, seeds: Sequence[int]) -> None:
        self._replay, self._specs = replay, _choose_policies(policies, replay.repeats)
        self._asked = {seed: replay.asked(seed, ASKED_STEPS) for seed in seeds}
        self._tuned = cache(self._tune)
        (start, end), steps = replay.span, replay.end - replay.first
        again = "Taking an item again counts" if replay.repeats else "Only a user's first event with an item counts"
        self.notes = [
            f"{replay.log}.",
            f"The future is the last {(end - start) / DAY:,.1f} days: {steps:,} steps, "
            f"of which {min(steps, ASKED_STEPS):,} are asked about.",
            f"{again}.",
        ]

    def run(self, progress: Callable[[float], None] = lambda _: None) -> Results:
        """`progress` is called with the share of all requests that have been served."""
        # A rival learns nothing from being asked, so one pass serves all seeds.
        replay, everywhere = self._replay, np.unique(np.concatenate(list(self._asked.values())))
        each_seed = sum(map(len, self._asked.values()))
        total = sum(each_seed if parse_policy(spec)[0] in BANDITS else len(everywhere) for spec in self._specs)
        served = iter(range(1, total + 1))

        def step() -> None:
            progress(next(served) / total)

        outcomes, curves = [], {}
        for spec in self._specs:
            name, settings = parse_policy(spec)
            if name in BANDITS:
                gains = [self._play_bandit(name, settings, seed, step) for seed in self._asked]
            else:
                settings = self._tuned(name, tuple(settings.items()))
                found = self._play_rival(replay, everywhere, name, settings, _MOST_FITS, step)
                gains = [found[everywhere.searchsorted(asked)] for asked in self._asked.values()]
            for seed, own in zip(self._asked, gains, strict=True):
                measures = {"ndcg": float(own.mean()), "hit_rate": float(np.mean(own > 0))}
                outcomes.append(Outcome(spec, seed, False, settings, measures))
            curves[spec] = periods_of(replay, np.concatenate(list(self._asked.values())), np.concatenate(gains))
        options = {"protocol": "replay", "data": replay.log.name, "seeds": list(self._asked), "notes": self.notes}
        return Results(options | {"repeats": replay.repeats, "curves": curves}, outcomes)

    def _play_bandit(self, name: str, settings: Mapping[str, Any], seed: int, step: Callable[[], None]) -> Floats:
        past = Past(self._replay)
        player = BanditPlayer(past, seed, settings, rewards=BANDITS[name])
        return play(self._replay, self._asked[seed], past, player, step)

    def _play_rival(
        self, replay: Replay, asked: Ints, name: str, settings: Mapping[str, Any], fits: int, step: Callable[[], None]
    ) -> Floats:
        past, (start, end) = Past(replay), replay.span
        period = {"period": max(DAY, (end - start) / fits)} if name == "ease" else {}
        model = RIVALS[name].make(past, **settings, **period)
        trending = model if name == "trending" else Trending(past, **self._tuned("trending", ()))
        return play(replay, asked, past, RivalPlayer(past, model, trending), step)

    def _tune(self, name: str, given: tuple[tuple[str, float], ...]) -> dict[str, float]:
        earlier = self._replay.earlier()
        asked = earlier.asked(0, _TUNING_STEPS)
        return climb(
            {**RIVALS[name].ladders, **{setting: [value] for setting, value in given}},
            lambda tried: float(self._play_rival(earlier, asked, name, tried, _TUNING_FITS, lambda: None).mean()),
        )


def _choose_policies(asked: Sequence[str] | None, repeats: bool) -> list[str]:
    able = [name for name in POLICIES if repeats or name != "buy-again"]
    usual = [name for name in able if name != "h2n-events"]
    specs = list(dict.fromkeys(each for spec in asked or usual for each in (able if spec == "all" else [spec])))
    for name, settings in map(parse_policy, specs):
        if name not in POLICIES:
            raise InvalidInput("policy", f"{name!r} is not one of the replay's: {', '.join(POLICIES)}")
        if name not in able:
            raise InvalidInput("policy", f"{name} needs repeats to count; see --repeats")
        if name in BANDITS:
            check_bandit_settings(settings)
        else:
            check_rival_settings(name, settings, RIVALS[name].ladders)
    return specs
