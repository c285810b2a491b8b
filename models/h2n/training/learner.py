"""The one writer of a model. It hands each showing and each label to the parts, which own their state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from h2n.catalog import CatalogView
from h2n.encoding.block import Block, HostBlock, encode_contexts, encode_items, vector_length, visitor_keys
from h2n.encoding.tokens import SKETCH_SIZE, place_token
from h2n.model.fading import fading_keys
from h2n.model.history import HistoryModel
from h2n.model.inputs import Contexts, Inputs
from h2n.model.logged import NO_PRIOR, Logged, read_logged
from h2n.model.parameters import SIDES, initial_networks, with_other_inputs
from h2n.model.sizes import PAIRS_PER_ROW, Lengths, input_sizes
from h2n.model.snapshot import Snapshot
from h2n.model.trace import read_traces
from h2n.runtime.arrays import Array, check_finite, nest, unnest
from h2n.runtime.device import send
from h2n.schema.contexts import context_embedding
from h2n.schema.items import Item, embedding_of
from h2n.schema.records import Label, Shown
from h2n.schema.settings import Settings
from h2n.schema.tuning import MOST_LEVELS
from h2n.training.arm_loss import ArmLoss
from h2n.training.category_losses import CategoryLosses
from h2n.training.checking import check_terms, foretold, terms_of
from h2n.training.counts import Counts, Credits
from h2n.training.covariance import GradientSums
from h2n.training.embeddings import EmbeddingTable
from h2n.training.ignored import Ignored, learn_fading
from h2n.training.implicit import scale_implicit, with_negatives
from h2n.training.replay import Examples, Replay
from h2n.training.reranking import RerankingTotals
from h2n.training.slot_effects import SlotEffects, controls_of
from h2n.training.top_items import TopItems
from h2n.training.warm_start import label_categories, warm_start

_STEPS_PER_SAMPLE = 32
_MOST_STEPS_AFTER_WIDENING = 1024
_RECENT_LABELS, _FEWEST_RECENT_LABELS = 2000, 500
# The learner does not know which items have since been deleted.
_SPARE_TOP_ITEMS = 8
_RESUMED_CATEGORY_EXAMPLES = 1000
_HITS_FOR_HALF_WEIGHT = 100
_QUIET_OUTPUT = 0.02


class _Encoded(NamedTuple):
    examples: Examples
    pairs: Array
    item_weights: Array
    credit: Credits
    logged: Logged


class Learner:
    """Starts from `snapshot`, if given. One thread owns it."""

    @torch.no_grad()
    def __init__(self, settings: Settings, device: torch.device, snapshot: Snapshot | None = None) -> None:
        snapshot = snapshot or Snapshot.initial(settings, device)
        self.settings, self.device = settings, device
        self.random = np.random.default_rng([settings.seed or 0, snapshot.totals.labels])
        self.replay = Replay(settings.tuning.replay_size)
        # New contexts start apart and new items at zero: items then learn which contexts suit them.
        self.tables = (
            EmbeddingTable(unnest("context", snapshot.arrays), 1.0, device),
            EmbeddingTable(unnest("item", snapshot.arrays), 0.0, device),
        )
        self.counts = Counts(snapshot, *self.tables)
        self.slot_effects, self.reranking = SlotEffects(snapshot.arrays), RerankingTotals(snapshot.arrays)
        self.ignored = Ignored(snapshot.arrays)
        self.history = snapshot.history
        self.top_items = TopItems(snapshot.top_items)
        self._adopt(snapshot.arrays, snapshot.lengths, min(_RESUMED_CATEGORY_EXAMPLES, snapshot.totals.labels))

    @torch.no_grad()
    def observe(self, shown: Sequence[Shown], *, were_tried: bool = True) -> None:
        """Count items in the covariance as they are shown, so that none takes all traffic until its labels come."""
        items = [item for round_ in shown for item in round_.items]
        if not items:
            return
        tuning = self.settings.tuning
        self._learn_lengths([round_.context for round_ in shown], items)
        rounds = np.repeat(np.arange(len(shown)), [len(round_.items) for round_ in shown])
        logged = self._read([row for round_ in shown for row in _each(round_.evidence, round_, ())])
        kinds = np.zeros(len(shown), np.int64)
        kinds[rounds] = logged.kinds
        blocks = self._encode_contexts(shown, kinds), self._encode_items(items)
        placements = np.array([place_token(round_.placement) for round_ in shown])[rounds]
        slots = np.array([slot for round_ in shown for slot in _each(round_.slots, round_, 0)])
        credit, clock = (
            Credits.of(self.slot_effects.exposures(placements, slots), logged.kinds),
            self.counts.totals.clock,
        )
        decay = self.counts.pass_time(credit, [round_.time for round_ in shown], tuning)
        tries = np.ones(len(shown)), credit.exposures * credit.shares
        for table, block, tried in zip(self.tables, blocks, tries, strict=True):
            table.observe(block, tuning.id_rows, self.random, tried * were_tried)

        ids = blocks[1].tokens[:, 0]
        pairs = visitor_keys(blocks[0], shown)[rounds] ^ ids
        if tuning.inputs == "interactions":
            has_user = np.array([round_.user_id is not None for round_ in shown])[rounds]
            keys = fading_keys(pairs, self.counts.signals.own_counts(logged.history))
            self.ignored.pass_time(clock, self.counts.totals.clock)
            self.ignored.add(
                keys[has_user & logged.has_header & (logged.kinds == NO_PRIOR)], PAIRS_PER_ROW * tuning.id_rows
            )

        inputs = self.arm_loss.inputs(tuning)
        contexts = inputs.contexts(blocks[0].to(self.device))
        known = self.counts.signals_now(ids, pairs, logged.history, tuning)
        *item_parts, sources, signals = send([*blocks[1], rounds, known], self.device)
        x = inputs.arms(contexts.take(sources), inputs.items(Block(*item_parts))[:, None], signals[:, None])[0]
        self.covariance.add(self.arm_loss.weights, x[:, 0], decay)
        self._add_traces(inputs, contexts, shown)

    @torch.no_grad()
    def learn(self, labels: Sequence[Label]) -> None:
        """Add the labels and train. The number of steps is bounded, however many come."""
        if labels:
            self.add(labels)
            tuning, totals = self.settings.tuning, self.counts.totals
            latest = int(_RECENT_LABELS * totals.label_scale(tuning))
            if totals.outdated_labels:
                latest = min(latest, max(totals.current_labels, _FEWEST_RECENT_LABELS))
            latest = max(latest, len(labels))
            self.train_arms(self.arm_loss.steps_due(len(labels), totals, tuning), latest)
            self._train_categories()

    def fit(self, labels: Iterable[Label], catalog: CatalogView) -> None:
        """Learn from a log: the arm network first, and then the categories from fresh pseudo-rewards."""
        self.fit_categories(self.fit_arms(labels), catalog)

    def fit_arms(self, labels: Iterable[Label]) -> list[Label]:
        """Returns the last of the labels, for `fit_categories`."""
        return warm_start(self, filter(self._adds_to_history, labels))

    def fit_categories(self, labels: Sequence[Label], catalog: CatalogView) -> None:
        label_categories(self, labels, catalog)

    @torch.no_grad()
    def use_history(self, history: HistoryModel) -> None:
        """Serve with these neighbours from the next snapshot on, and unmask the history's signals if need be."""
        totals, before = self.counts.totals, self.counts.signals
        counts_twice = history.is_fitted and not (self.history and self.history.is_fitted) and totals.implicit_labels
        self.history, self.counts.signals = history, before.with_history()
        totals.history_weight = history.hits / (history.hits + _HITS_FOR_HALF_WEIGHT)
        totals.affinity_unit = history.affinity_unit
        if added := len(self.counts.signals) - len(before):
            arrays = with_other_inputs(self._networks(), 0, added)
            if not totals.labels:
                self._quieten(arrays, added)
            self.replay.widen("history", len(self.counts.signals))
            self._adopt(arrays, self._lengths, min(_RESUMED_CATEGORY_EXAMPLES, totals.labels))
        if counts_twice and self.replay.forget_bare_positives():
            self._start_again_without_positives()

    @torch.no_grad()
    def remember(self, labels: Sequence[Label]) -> None:
        """Refill the replay with labels that were learned before a restart."""
        if labels := list(filter(self._adds_to_history, labels)):
            examples = with_negatives(labels, self.settings.reward_range[0], self.random)
            self.replay.add(self._encode(examples, are_counted=True).examples, 0.0, self.random)
            self.top_items.name(label.item.id for label in labels)

    @torch.no_grad()
    def snapshot(self, version: int) -> Snapshot:
        arrays = self._networks() | self.counts.export()
        arrays |= self.slot_effects.export() | self.reranking.export() | self.ignored.export()
        for side, table in zip(SIDES, self.tables, strict=True):
            arrays |= nest(side, table.export())
        check_finite(arrays)
        totals = replace(self.counts.totals)
        best = self.top_items.best(self.tables[1], totals, _SPARE_TOP_ITEMS * self.settings.tuning.shortlist)
        return Snapshot(self.settings, version, totals, best, self.counts.signals, arrays, self.device, self.history)

    @torch.no_grad()
    def add(self, labels: Sequence[Label]) -> None:
        """Count the labels and put them in the replay."""
        self._learn_lengths([label.context for label in labels], [label.item for label in labels])
        examples, pairs, item_weights, credit, logged = self._encode(labels, are_counted=False)
        totals, tuning, outputs = self.counts.totals, self.settings.tuning, None
        signals = dict(zip(self.counts.signals.names, examples.signals.T, strict=True))
        if self.history is not None and (is_live := logged.has_header & (logged.kinds == NO_PRIOR)).any():
            outputs, visitors = self.arm_loss.predict(examples, totals, tuning), pairs ^ examples.items.tokens[:, 0]
            terms = terms_of(totals, signals, outputs) * credit.exposures
            check_terms(totals, terms[:, is_live], examples.rewards[is_live], visitors[is_live])
        self.counts.follow_changes(examples.rewards, credit, logged, tuning)
        self.counts.add(examples, [label.item for label in labels], pairs, item_weights, credit, tuning)
        if outputs is not None:  # now, or the first labels would be held against a scale that none had set
            is_chosen = is_live & ~logged.is_imposed
            totals.promised += float((foretold(totals, signals, outputs) * credit.exposures) @ is_chosen)
            totals.delivered += float(examples.rewards @ is_chosen)
        is_rewarded = np.array([label.reward > self.settings.silence for label in labels])
        self.ignored.forgive(fading_keys(pairs, self.counts.signals.own_counts(logged.history))[is_rewarded])
        learn_fading(self.counts.totals, logged, examples.rewards, credit.exposures)
        self._add_to_places(labels, examples, credit.exposures, logged)
        self.top_items.name(label.item.id for label in labels)
        self.replay.add(examples, self.counts.totals.rate, self.random)

    @torch.no_grad()
    def train_arms(self, steps: int, latest: int | None = None) -> None:
        """Part of each batch comes from the `latest` labels, which lets the model follow a change."""
        tuning = self.settings.tuning
        for done in range(0, steps if len(self.replay) else 0, _STEPS_PER_SAMPLE):
            count, recent_share = min(_STEPS_PER_SAMPLE, steps - done), tuning.recent_share if latest else 0
            sample = self.replay.sample(count, tuning.batch_size, recent_share, latest or 1, self.random)
            scale_implicit(sample, self.counts, tuning)
            exposures = self.slot_effects.exposures(sample.placements, sample.slots)
            self.arm_loss.train(sample, exposures, len(self.replay), self.counts.totals, tuning, self.random)

    @torch.no_grad()
    def rehearse(self, rounds: Sequence[Shown]) -> None:
        """Train the category levels on rounds that were decided but never shown."""
        inputs = self.arm_loss.inputs(self.settings.tuning)
        block = self._encode_contexts(rounds, np.full(len(rounds), NO_PRIOR))
        self._add_traces(inputs, inputs.contexts(block.to(self.device)), rounds)
        self._train_categories()

    def _adds_to_history(self, label: Label) -> bool:
        """A bare purchase or rating has told the neighbours all it can. As a label it would count a second time."""
        is_bare = (label.implicit or label.is_rating) and not label.context and label.user_id is not None
        return not (is_bare and self.history is not None and self.history.is_fitted)

    def _quieten(self, arrays: dict[str, Array], history_signals: int) -> None:
        """An untrained network's output is noise, which would drown the affinity."""
        arrays["arm.0"][-history_signals:] = 0
        arrays[f"arm.{self.settings.tuning.depth - 1}"] *= _QUIET_OUTPUT

    def _networks(self) -> dict[str, Array]:
        arrays = self.arm_loss.export() | self.covariance.export()
        for losses in self.category_losses:
            arrays |= losses.export()
        return arrays

    def _adopt(self, arrays: Mapping[str, Array], lengths: Lengths, least_examples: int) -> None:
        tuning, signals, device = self.settings.tuning, self.counts.signals, self.device
        self._lengths = lengths
        origin = initial_networks(self.settings, lengths, signals)
        self.arm_loss = ArmLoss(arrays, origin, self.tables, signals, tuning, device)
        self.covariance = GradientSums(arrays["covariance"], device)
        self.category_losses = [CategoryLosses(n, arrays, tuning, least_examples, device) for n in range(MOST_LEVELS)]

    def _learn_lengths(self, contexts: list[object], items: Sequence[Item]) -> None:
        known, vectors = self._lengths, (map(context_embedding, contexts), map(embedding_of, items))
        self.use_lengths(Lengths(known.context or vector_length(vectors[0]), known.item or vector_length(vectors[1])))

    @torch.no_grad()
    def use_lengths(self, lengths: Lengths) -> None:
        """New lengths need new networks, which are trained from the replay. Vectors of another length are not read."""
        if lengths == self._lengths:
            return
        for side, table, old, new in zip(SIDES, self.tables, self._lengths, lengths, strict=True):
            if old != new:
                table.expect_vectors(new)
                self.replay.clear(f"{side}.vectors", new)
        self._start_again(lengths)

    def _start_again_without_positives(self) -> None:
        """Purchases that were learned as labels are in the history now, and would count twice."""
        self.tables[1].embedding.zero_()
        for table in self.tables:
            table.decay(0, "implied")
        self.counts.totals.most_implied = 0.0
        self._start_again(self._lengths)

    def _start_again(self, lengths: Lengths) -> None:
        arrays, of_history = (
            initial_networks(self.settings, lengths, self.counts.signals),
            self.counts.signals.columns("history"),
        )
        if self.history is not None:
            self._quieten(arrays, of_history.stop - of_history.start)
        self._adopt(arrays, lengths, 0)
        self.train_arms(min(len(self.replay), _MOST_STEPS_AFTER_WIDENING))

    def _add_to_places(self, labels: Sequence[Label], examples: Examples, exposures: Array, logged: Logged) -> None:
        """Teaches each placement its slots' effects, and each place with a prior how far to depart from it."""
        ids, rewards, mean_reward = examples.items.tokens[:, 0], examples.rewards, self.counts.totals.mean_reward
        if self.settings.tuning.inputs == "interactions":
            has_slot = logged.has_header & [label.slot is not None for label in labels]
            controls = controls_of(logged, mean_reward)
            for key in np.unique(examples.placements[has_slot]).tolist():
                here = has_slot & (examples.placements == key)
                self.slot_effects.add(key, ids[here], examples.slots[here], controls[here], rewards[here])
        if logged.kinds.any():
            places = np.array([*map(place_token, (label.placement for label in labels), logged.kinds.tolist())])
            for place in np.unique(places[logged.kinds != NO_PRIOR]).tolist():
                here, rows = places == place, self.settings.tuning.id_rows
                own = Logged._make(column[here] for column in logged)
                self.reranking.add(place, ids[here], own, rewards[here], exposures[here], mean_reward, rows)

    def _read(self, evidence: Sequence[Sequence[float]]) -> Logged:
        """What was chosen before the model took a history has zeros."""
        columns = self.counts.signals.columns("history")
        return read_logged(evidence, columns.stop - columns.start)

    def _encode_contexts(self, sources: Sequence[Shown | Label], prior_kinds: Array) -> HostBlock:
        return encode_contexts(sources, self._lengths.context, self.settings.feature_types, prior_kinds.tolist())

    def _encode_items(self, items: Sequence[Item]) -> HostBlock:
        """The labels of a log share their items, and each is encoded once."""
        _, first, owners = np.unique(list(map(id, items)), return_index=True, return_inverse=True)
        block = encode_items(
            [items[place] for place in first.tolist()], self._lengths.item, self.settings.feature_types
        )
        return HostBlock._make(part[owners] for part in block)

    def _encode(self, labels: Sequence[Label], *, are_counted: bool) -> _Encoded:
        low, high = self.settings.reward_range
        rewards = ((np.array([label.reward for label in labels]) - low) / (high - low)).clip(0, 1).astype(np.float32)
        logged = self._read([label.evidence for label in labels])
        contexts, items = (
            self._encode_contexts(labels, logged.kinds),
            self._encode_items([label.item for label in labels]),
        )
        examples = Examples(
            contexts,
            items,
            logged.history,
            rewards,
            np.array([each.implicit for each in labels]),
            np.array([place_token(label.placement) for label in labels], np.int64),
            np.array([label.slot or 0 for label in labels], np.int32),
        )
        credit = Credits.of(self.slot_effects.exposures(examples.placements, examples.slots), logged.kinds)
        pairs = visitor_keys(contexts, labels) ^ items.tokens[:, 0]
        has_user, tuning = np.array([label.user_id is not None for label in labels]), self.settings.tuning
        signals, weights = self.counts.signals_before(
            examples, pairs, has_user, credit, tuning, are_counted=are_counted
        )
        return _Encoded(examples._replace(signals=signals), pairs, weights, credit, logged)

    def _add_traces(self, inputs: Inputs, contexts: Contexts, rounds: Sequence[Shown]) -> None:
        tuning, traces = self.settings.tuning, [round_.trace for round_ in rounds]
        if not any(traces):
            return
        stored_width = 2 * (self._lengths.item + SKETCH_SIZE) + 1
        width = stored_width if tuning.inputs == "interactions" else input_sizes(self._lengths, tuning, 0)[1]
        owners, levels, nodes = read_traces(traces, width)
        for level, losses in enumerate(self.category_losses):
            here = levels == level
            if here.any():
                sources, tokens, summaries, rewards = send([part[here] for part in (owners, *nodes[1:])], self.device)
                x, prior = inputs.nodes(contexts.take(sources), summaries[:, None], tokens[:, None])
                losses.add(x[:, 0], rewards - prior[:, 0])

    def _train_categories(self) -> None:
        for losses in self.category_losses:
            losses.train(self.settings.tuning, self.random)


def _each(values: Sequence[Any], round_: Shown, default: object) -> Sequence[Any]:
    return values if len(values) else [default] * len(round_.items)
