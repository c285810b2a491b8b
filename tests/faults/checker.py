"""Holds what the service stored and learned against what its clients were told."""

from collections import defaultdict

import psycopg
import torch

from h2n.model import Snapshot
from tests.faults.cluster import BANDITS
from tests.faults.traffic import SLATE
from tests.support import wait_for

OF_BANDIT = "bandit_id = (SELECT id FROM bandits WHERE name = %s)"
RIGHT_ANSWERS = (["recorded"], ["duplicate"], ["recorded", "duplicate"], ["duplicate", "duplicate"], ["late"])


def find_violations(cluster, ledger):
    """Returns examples by kind of violation, once the trainers have nothing left to do. Empty means a pass."""
    found = defaultdict(list)
    with psycopg.connect(cluster.database_url, autocommit=True) as database:
        wait_for(lambda: not database.execute("SELECT 1 FROM tasks LIMIT 1").fetchone(), "the trainer", 300, 0.2)
        violations = [("unexpected answer", surprise) for surprise in ledger.surprises]
        violations += _check_answers(ledger)
        for bandit in BANDITS:
            acknowledged = [each for each in ledger.feedback if each.bandit == bandit and each.acknowledged]
            promised = {(each.round_id, each.slot): each.reward for each in acknowledged}
            violations += _check_bandit(cluster, database, bandit, promised)
    for kind, example in violations:
        found[kind].append(example)
    return dict(found)


def _check_answers(ledger):
    for feedback in ledger.feedback:
        if feedback.answers.count("recorded") > 1:
            yield "recorded twice", feedback
        elif feedback.answers == ["unknown_round"]:
            # The one case in which a round may be missing: it was served while the database was away.
            asked, answered = feedback.served
            if not any(began <= answered and asked <= ended for began, ended in ledger.database_outages):
                yield "round lost", feedback
        elif feedback.answers not in RIGHT_ANSWERS:
            yield "unexpected answer", feedback


def _check_bandit(cluster, database, bandit, promised):
    def by_slot(query):
        return {(round_id, slot): reward for round_id, slot, reward in database.execute(query, [bandit])}

    if not promised:
        yield "nothing acknowledged", bandit
    stored = by_slot(f"SELECT round_id, slot, sum(reward) FROM rewards WHERE {OF_BANDIT} AND NOT late GROUP BY 1, 2")
    yield from _compare(promised, stored, "reward")

    due = dict(promised)
    if (default := BANDITS[bandit].get("default_reward")) is not None:
        rounds = database.execute(f"SELECT id FROM rounds WHERE {OF_BANDIT}", [bandit])
        due = {(round_id, slot): default for (round_id,) in rounds for slot in range(SLATE)} | promised
    yield from _compare(due, by_slot(f"SELECT round_id, slot, reward FROM labels WHERE {OF_BANDIT}"), "label")

    api = cluster.api(bandit)
    stats = api.stats()
    if stats["rewards"] != len(promised):
        yield "rewards miscounted", f"{bandit}: /stats says {stats['rewards']}, clients were told {len(promised)}"
    # The model counts what it was trained on by itself, so this does not rest on the service's own books.
    file = api.request("GET", f"/models/{stats['model_version']}/file").content
    in_model = Snapshot.from_bytes(file, torch.device("cpu")).labels_learned
    for source, learned in (("/stats", stats["learned"]), ("the model", in_model)):
        if learned != len(due):
            kind = "learned twice" if learned > len(due) else "not learned"
            yield kind, f"{bandit}: {source} counts {learned} labels, and {len(due)} were due"


def _compare(expected, actual, what):
    for key in expected.keys() | actual.keys():
        if key not in actual:
            yield f"{what} lost", key
        elif key not in expected:
            yield f"{what} invented", key
        elif abs(expected[key] - actual[key]) > 1e-9:
            yield f"{what} changed", (key, expected[key], actual[key])
