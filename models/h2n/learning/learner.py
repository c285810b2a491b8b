"""The one writer of a model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from h2n.archive import check_finite, nest, unnest
from h2n.catalog import Catalog
from h2n.catalog.groups import MOST_LEVELS
from h2n.device import Array, send
from h2n.features.block import SKETCH_SIZE, Block, HostBlock, encode_contexts, encode_items, vector_length
from h2n.features.history import item_history, pair_history, visitor_keys
from h2n.learning.arm_training import ArmTrainer, hide_users
from h2n.learning.category_training import CategoryTrainer
from h2n.learning.champions import Champions
from h2n.learning.implicit import scale_implicit, with_negatives
from h2n.learning.ledger import Ledger
from h2n.learning.pairs import Pairs, earlier_totals
from h2n.learning.replay import Replay
from h2n.learning.warm_start import warm_start
from h2n.policy.covariance import accumulate
from h2n.policy.inputs import Contexts, Inputs, Lengths, input_sizes
from h2n.policy.model import PAIRS_PER_ROW, SIDES, initial_networks
from h2n.policy.network import forward
from h2n.policy.snapshot import Snapshot
from h2n.policy.trace import read_traces
from h2n.records import Label, Shown
from h2n.settings import Settings

_MOST_STEPS = 256
_STEPS_PER_SAMPLE = 32
_RECENT_LABELS = 2000
# Past this many labels, each new one gets fewer and smaller steps: it changes less of what is known.
_SETTLED_LABELS = 5000
_LEAST_STEP_SHARE = 0.05
_LEAST_RATE_SHARE = 0.3
# Rewards per id are kept this many times longer than showings.
_REWARD_MEMORY = 10
# On a busy site, counts of rewards are too short a clock. These are the least horizons, in seconds.
_HALF_LIFE_SECONDS = 600
_HISTORY_SECONDS = 86_400
# The learner does not know which items have since been deleted.
_SPARE_CHAMPIONS = 8
_RESUMED_CATEGORY_EXAMPLES = 1000
# What a user's later labels for an item count in that item's history: one fan must not make it look good to all.
_REPEAT_WEIGHT = 0.05


class Learner:
    """Starts from `snapshot`, if given. One thread owns it."""

    @torch.inference_mode()
    def __init__(self, settings: Settings, device: torch.device, snapshot: Snapshot | None = None) -> None:
        snapshot = snapshot or Snapshot.initial(settings, device)
        self.settings, self.device = settings, device
        self.totals = replace(snapshot.totals)
        self.random = np.random.default_rng([settings.seed or 0, self.totals.labels])
        self.replay = Replay(settings.tuning.replay_size)
        # New contexts start apart and new items at zero: items then learn which contexts suit them.
        self.ledgers = (
            Ledger(unnest("context", snapshot.arrays), 1.0, device),
            Ledger(unnest("item", snapshot.arrays), 0.0, device),
        )
        self._pairs = Pairs(unnest("pairs", snapshot.arrays))
        self.champions = Champions(snapshot.champions)
        self._steps_owed = 0.0
        self._adopt(snapshot.arrays, snapshot.lengths, min(_RESUMED_CATEGORY_EXAMPLES, self.totals.labels))

    @property
    def replay_size(self) -> int:
        return self.settings.tuning.replay_size

    @property
    def _unsettled(self) -> float:
        return min(1, _SETTLED_LABELS / max(1, self.totals.labels - self.totals.implicit_labels))

    @torch.inference_mode()
    def observe(self, shown: Sequence[Shown], *, were_tried: bool = True) -> None:
        """Count items in the covariance as they are shown, so that none takes all traffic until its labels come."""
        items = [item for round_ in shown for item in round_.items]
        if not items:
            return
        tuning = self.settings.tuning
        self._learn_lengths([round_.context for round_ in shown], [item.features for item in items])
        blocks = (
            encode_contexts(shown, self._lengths.context, self.settings.feature_types),
            encode_items(items, self._lengths.item, self.settings.feature_types),
        )
        self._follow_rate([round_.time for round_ in shown], len(items))
        decay = self._decay(len(items))
        self._covariance *= decay
        for ledger, block in zip(self.ledgers, blocks, strict=True):
            ledger.decay(decay, "recently_shown")
            ledger.observe(block, tuning.id_rows, self.random, were_tried)

        inputs = self._arms.serving_inputs(self.ledgers, tuning)
        contexts = inputs.contexts(blocks[0].to(self.device))
        rounds = np.repeat(np.arange(len(shown)), [len(round_.items) for round_ in shown])
        ids = blocks[1].tokens[:, 0]
        history = self._history(*self._known_totals(ids, visitor_keys(blocks[0], shown)[rounds] ^ ids))
        *item_parts, sources, history_tensor = send([*blocks[1], rounds, history], self.device)
        x = inputs.join(contexts.take(sources), inputs.items(Block(*item_parts))[0][:, None], history_tensor[:, None])
        accumulate(self._covariance, self._arms.averaged, forward(self._arms.averaged, x[:, 0])[1])
        self._add_traces(inputs, contexts, [round_.trace for round_ in shown])

    @torch.inference_mode()
    def learn(self, labels: Sequence[Label]) -> None:
        """Add the labels and train. The number of steps is bounded, however many come."""
        if not labels:
            return
        self.add(labels)
        share = max(_LEAST_STEP_SHARE, self._unsettled)
        self._steps_owed += len(labels) * self.settings.tuning.steps_per_reward * share
        steps = min(_MOST_STEPS, math.ceil(self._steps_owed))
        self._steps_owed = min(0.0, self._steps_owed - steps)
        self.train_arms(steps, max(int(_RECENT_LABELS * self.totals.rarity(self.settings.tuning)), len(labels)))
        self._train_categories()

    def fit(self, labels: Iterable[Label], catalog: Catalog) -> None:
        """Learn from a log: the arm network first, and then the categories from fresh pseudo-rewards."""
        warm_start(self, labels, catalog)

    @torch.inference_mode()
    def remember(self, labels: Sequence[Label]) -> None:
        """Refill the replay with labels that were learned before a restart."""
        if labels:
            examples = with_negatives(labels, None, self.settings.reward_range[0], self.random)
            self.replay.add(self._encode(examples, is_new=False)[0], 1.0, self.random)
            self.champions.name(label.item.id for label in labels)

    @torch.inference_mode()
    def snapshot(self, version: int) -> Snapshot:
        arrays = self._arms.adam.export() | {"covariance": self._covariance.cpu().numpy().copy()}
        for trainer in self._categories:
            arrays |= trainer.export()
        for side, ledger in zip(SIDES, self.ledgers, strict=True):
            arrays |= nest(side, ledger.export())
        arrays |= nest("pairs", self._pairs.export())
        check_finite(arrays)
        champions = self.champions.best(self.ledgers[1], self.totals, _SPARE_CHAMPIONS * self.settings.tuning.shortlist)
        return Snapshot(self.settings, version, replace(self.totals), champions, arrays, self.device)

    @torch.inference_mode()
    def add(self, labels: Sequence[Label]) -> None:
        """Count the labels and put them in the replay."""
        self._learn_lengths([label.context for label in labels], [label.item.features for label in labels])
        arrays, pairs, item_weights = self._encode(labels, is_new=True)
        totals, tuning = self.totals, self.settings.tuning
        rewards, is_live = arrays["rewards"], ~arrays["implicit"]
        happened, earned = is_live | (rewards > 0), rewards[is_live]
        if tuning.pair_history:
            self._pairs.add(pairs[happened], rewards[happened], PAIRS_PER_ROW * tuning.id_rows)
        decay = self._decay(len(earned) / _REWARD_MEMORY)
        for side, ledger, weights in zip(SIDES, self.ledgers, (np.ones(len(labels)), item_weights), strict=True):
            ledger.decay(decay, "recently_labelled", "recent_reward", "implied")
            ledger.credit(arrays[f"{side}.tokens"], rewards, weights * is_live, weights * (happened & ~is_live))
        implied = self.ledgers[1]["implied"][self.ledgers[1].rows(arrays["item.tokens"][:, 0])]
        totals.most_implied = max(totals.most_implied * decay, float(implied.max()))
        totals.labels += int(happened.sum())
        totals.implicit_labels += int(happened.sum()) - len(earned)
        totals.weight = totals.weight * decay + len(earned)
        totals.reward = totals.reward * decay + float(earned.sum())
        totals.squares = totals.squares * decay + float(earned @ earned)
        self.champions.name(label.item.id for label in labels)
        self.replay.add(arrays, self.replay.history.capacity / max(1.0, totals.rate * _HISTORY_SECONDS), self.random)

    @torch.inference_mode()
    def train_arms(self, steps: int, latest: int | None = None) -> None:
        """Part of each batch comes from the `latest` labels, which lets the model follow a change."""
        tuning, examples = self.settings.tuning, len(self.replay.history)
        rarity = self.totals.rarity(tuning)
        rate_share = max(_LEAST_RATE_SHARE, self._unsettled**0.5)
        for done in range(0, steps if examples else 0, _STEPS_PER_SAMPLE):
            count = min(_STEPS_PER_SAMPLE, steps - done)
            sample = self.replay.sample(
                count, tuning.batch_size, tuning.recent_share if latest else 0, latest or 1, self.random
            )
            hide_users(sample["context.tokens"], tuning.user_dropout, self.random)
            scale_implicit(sample, self.ledgers[1], self.totals, tuning)
            *parts, history, rewards = send([sample[name] for name in _REPLAY_NAMES], self.device)
            batches = Block(*parts[:3]), Block(*parts[3:]), history, rewards
            self._arms.train(
                batches, self.ledgers, tuning, examples / rarity, rate_share, self.totals.dot_prior(tuning)
            )
            # Early on the average is short, or it would hold the model at its random start.
            keep = min(tuning.weight_average, 1 - 10 / (10 + self.totals.labels)) ** count
            self._arms.adam.average(1 - keep)
            for ledger in self.ledgers:
                ledger.averaged.lerp_(ledger.trained, 1 - keep)

    @torch.inference_mode()
    def rehearse(self, rounds: Sequence[Shown]) -> None:
        """Train the category levels on rounds that were decided but never shown."""
        inputs = self._arms.serving_inputs(self.ledgers, self.settings.tuning)
        block = encode_contexts(rounds, self._lengths.context, self.settings.feature_types)
        self._add_traces(inputs, inputs.contexts(block.to(self.device)), [round_.trace for round_ in rounds])
        self._train_categories()

    def _adopt(self, arrays: Mapping[str, Array], lengths: Lengths, least_examples: int) -> None:
        tuning = self.settings.tuning
        self._lengths = lengths
        self._arms = ArmTrainer(arrays, initial_networks(self.settings, lengths), tuning, self.device)
        self._covariance = torch.from_numpy(arrays["covariance"].copy()).to(self.device)
        self._categories = [CategoryTrainer(n, arrays, tuning, least_examples, self.device) for n in range(MOST_LEVELS)]

    def _learn_lengths(self, contexts: list[object], features: list[object]) -> None:
        """The first vector on a side widens the networks, which are then trained again from the replay."""
        lengths = Lengths(
            self._lengths.context or vector_length(contexts), self._lengths.item or vector_length(features)
        )
        if lengths == self._lengths:
            return
        for side, ledger, old, new in zip(SIDES, self.ledgers, self._lengths, lengths, strict=True):
            if old != new:
                ledger.expect_vectors(new)
                self.replay.widen(f"{side}.vectors", new)
        self._adopt(initial_networks(self.settings, lengths), lengths, 0)
        self.train_arms(min(len(self.replay.history), 4 * _MOST_STEPS))

    def _encode(self, labels: Sequence[Label], *, is_new: bool) -> tuple[dict[str, Array], Array, Array]:
        """The replay's arrays, each label's pair, and its weight for its item. No label is in its own history."""
        low, high = self.settings.reward_range
        rewards = ((np.array([label.reward for label in labels]) - low) / (high - low)).clip(0, 1).astype(np.float32)
        contexts = encode_contexts(labels, self._lengths.context, self.settings.feature_types)
        items = encode_items([label.item for label in labels], self._lengths.item, self.settings.feature_types)
        ids = items.tokens[:, 0]
        pairs = visitor_keys(contexts, labels) ^ ids
        implicit = np.array([label.implicit for label in labels])
        of_items, of_pairs = (known.astype(np.float64) for known in self._known_totals(ids, pairs))
        if not is_new:
            of_items[:, :2] = of_pairs[:] = 0
        of_pairs += earlier_totals(pairs, rewards, np.where(implicit, rewards > 0, 1.0))
        is_repeat = (of_pairs[:, 0] > 0) & np.array([label.user_id is not None for label in labels])
        weights = np.where(is_repeat & self.settings.tuning.pair_history, _REPEAT_WEIGHT, 1.0)
        of_items[:, :2] += earlier_totals(ids, rewards, weights * ~implicit)
        of_items[implicit] = 0
        arrays = dict(zip(_REPLAY_NAMES, (*contexts, *items, self._history(of_items, of_pairs), rewards), strict=True))
        return arrays | {"implicit": implicit}, pairs, weights

    def _known_totals(self, ids: Array, pairs: Array) -> tuple[Array, Array]:
        ledger = self.ledgers[1]
        rows = ledger.rows(ids)
        columns = [ledger[name][rows] for name in ("recently_labelled", "recent_reward", "implied")]
        return np.stack(columns, 1), self._pairs.get(pairs)

    def _history(self, of_items: Array, of_pairs: Array) -> Array:
        tuning, (labels, rewards, implied) = self.settings.tuning, of_items.T
        guesses, trials = implied * self.totals.implied_reward, self.totals.implied_trials
        parts = (
            item_history(labels, rewards, guesses, self.totals.rarity(tuning), trials) * tuning.item_history,
            pair_history(*of_pairs.T) * tuning.pair_history,
        )
        return np.concatenate(parts, dtype=np.float32).T.copy()

    def _add_traces(self, inputs: Inputs, contexts: Contexts, traces: Sequence[bytes]) -> None:
        if not any(traces):
            return
        tuning = self.settings.tuning
        stored_width = 2 * (self._lengths.item + SKETCH_SIZE) + 1
        width = stored_width if tuning.inputs == "interactions" else input_sizes(self._lengths, tuning)[1]
        rounds, levels, nodes = read_traces(traces, width)
        for level, trainer in enumerate(self._categories):
            here = levels == level
            if here.any():
                sources, tokens, summaries, rewards = send([part[here] for part in (rounds, *nodes[1:])], self.device)
                x = inputs.join_nodes(contexts.take(sources), inputs.nodes(summaries[:, None], tokens[:, None]))
                trainer.add(x[:, 0], rewards - inputs.node_prior(x)[:, 0])

    def _train_categories(self) -> None:
        for trainer in self._categories:
            trainer.train(self.settings.tuning, self.random)

    def _decay(self, count: float) -> float:
        half_life = self.settings.tuning.half_life
        if half_life is None:
            return 1.0
        # Memory must also outlast one pass through the items in use, or every one of them looks new.
        least = max(self.ledgers[1].size, self.totals.rate * _HALF_LIFE_SECONDS)
        return float(0.5 ** (count / max(half_life * self.totals.rarity(self.settings.tuning), least)))

    def _follow_rate(self, times: list[float | None], count: int) -> None:
        """An exponentially weighted count of showings per second."""
        latest = max((time for time in times if time is not None), default=None)
        if latest is not None:
            totals = self.totals
            totals.rate *= math.exp(min(0.0, totals.clock - latest) / _HALF_LIFE_SECONDS)
            totals.rate += count / _HALF_LIFE_SECONDS
            totals.clock = max(totals.clock, latest)


_REPLAY_NAMES = (*(f"{side}.{part}" for side in SIDES for part in HostBlock._fields), "history", "rewards")
