"""Holds what the service stored and learned against what its clients were told."""

import time
from collections import Counter, defaultdict

import torch

from h2n.history.events import STRONG_WEIGHT
from h2n.schema.settings import Settings
from h2n.storage.models import read_model
from harness import wait_for
from tests.faults.cluster import BANDITS, IMPORTING
from tests.faults.traffic import GIVEN_UP
from tests.faults.visitors import ERASURE, EVENTS, IMPORT, ITEMS, MERGE, REWARD, ROUND, SLATE

OF_BANDIT = "bandit_id = (SELECT id FROM bandits WHERE name = %s)"
# A first `duplicate` answers the retry of a call that was committed and whose own answer was lost.
COUNTED = (["recorded"], ["duplicate"], ["recorded", "duplicate"], ["duplicate", "duplicate"])
LATE, DONE = (["late"], ["late", "late"]), (["done"], ["done", "done"])
RIGHT_ANSWERS = {ROUND: DONE, REWARD: COUNTED + LATE, EVENTS: COUNTED, IMPORT: COUNTED, MERGE: DONE, ERASURE: DONE}
RIGHT_ANSWERS[ITEMS] = DONE
ASKED_AFTER = 10  # of each kind of visitor, in each bandit


def find_violations(cluster, ledger):
    """Returns examples by kind of violation, once the trainers have nothing left to do. Empty means a pass."""
    found = defaultdict(list)
    with cluster.connect() as database:
        waiting = 'SELECT 1 FROM staged_writes WHERE "left" > 0 UNION ALL SELECT 1 FROM tasks LIMIT 1'
        wait_for(lambda: not database.execute(waiting).fetchall(), "the staged writes and the trainer", 300, 0.2)
        # Pulses begin with the first build, which the faults may have cut short each time.
        wait_for(lambda: not any(cluster.api(each).stats()["retraining"] for each in BANDITS), "the builds", 300, 0.5)
        sightings = cluster.sightings()
        violations = [("unexpected answer", surprise) for surprise in ledger.surprises]
        violations += _check_answers(ledger)
        violations += _check_stored_once(sightings)
        for bandit in BANDITS:
            visitors = [visitor for visitor in ledger.visitors if visitor.bandit == bandit]

            def rows(query, bandit=bandit):
                return database.execute(query, [bandit]).fetchall()

            learned = {each.key for each in sightings if each[:2] == (bandit, "labels")}
            violations += _check_rounds(rows, visitors, ledger.gone_rounds)
            violations += _check_histories(rows, visitors)
            violations += _check_items(rows, visitors)
            violations += _check_counts(cluster.api(bandit), visitors)
            violations += _check_served_histories(cluster, bandit, visitors)
            if bandit != IMPORTING:
                violations += _check_experiment(cluster.api(bandit), rows)
                violations += _check_pulses(cluster, bandit, rows)
                violations += _check_learning(cluster.api(bandit), rows, visitors, learned)
    for kind, example in violations:
        found[kind].append(example)
    return dict(found)


def _check_answers(ledger):
    writes = [write for visitor in ledger.visitors for write in visitor.writes]
    for route in RIGHT_ANSWERS.keys() - {write.route for write in writes if write.answers}:
        yield "nothing acknowledged", route
    for write in writes:
        if write.answers.count("recorded") > 1:
            yield "recorded twice", write
        elif write.body.get("round_id") in ledger.gone_rounds:
            if not set(write.answers) <= {GIVEN_UP, "unknown_round"}:
                yield "unexpected answer", write
        elif write.answers not in RIGHT_ANSWERS[write.route]:
            yield "unexpected answer" if write.answers else "never answered", write


def _check_stored_once(sightings):
    """Erased rows count here too."""
    for sighting, times in sightings.items():
        if times > 1:
            yield "learned twice" if sighting.table == "labels" else "stored twice", sighting


def _check_rounds(rows, visitors, gone):
    """A round whose answer was lost may be stored too."""
    stored = dict(rows(f"SELECT id, user_id FROM rounds WHERE {OF_BANDIT}"))
    for visitor in _staying(visitors):
        for write in visitor.sent(ROUND):
            if write.sighting and write.sighting.key not in stored and write.sighting.key not in gone:
                yield "round lost", write.sighting.key
    yield from _check_former_ids(set(stored.values()), visitors)


def _check_histories(rows, visitors):
    """An entry is named by its event's id, its row's key, or its reward."""
    expected = Counter()
    for visitor in _staying(visitors):
        entries = [(each["item_id"], each["event_id"]) for each in _listed([visitor], EVENTS, "events")]
        entries += [(each["item_id"], each["key"]) for each in _listed([visitor], IMPORT, "rows")]
        entries += [(each.body["item_id"], each.body["reward"]) for each in _rewards([visitor], COUNTED + LATE)]
        expected.update((visitor.user, *entry) for entry in entries)
    query = f"SELECT user_id, item_id, event_id, import_key, reward FROM events WHERE {OF_BANDIT}"
    stored = Counter((user, item, event_id or key or reward) for user, item, event_id, key, reward in rows(query))
    for entry in expected - stored:
        yield "entry lost", entry
    for entry in stored - expected:
        yield "entry doubled" if entry in expected else "entry invented", entry
    yield from _check_former_ids({entry[0] for entry in stored}, visitors)


def _check_items(rows, visitors):
    stored = {item_id for (item_id,) in rows(f"SELECT id FROM items WHERE {OF_BANDIT}")}
    return (("item lost", item["id"]) for item in _listed(visitors, ITEMS, "items") if item["id"] not in stored)


def _check_former_ids(stored, visitors):
    for visitor in visitors:
        if visitor.is_erased and not stored.isdisjoint({visitor.guest, visitor.user}):
            yield "erasure undone", visitor.user
        elif visitor.guest != visitor.user and visitor.guest in stored:
            yield "merge undone", visitor.guest


def _check_counts(api, visitors):
    """These are for a bandit's lifetime, so they cover erased users too."""
    imported, stats = len(_listed(visitors, IMPORT, "rows")), api.stats()
    told = {"rewards": len(_rewards(visitors)), "imported": imported}
    told["events"] = imported + len(_listed(visitors, EVENTS, "events"))
    if api.name == IMPORTING:
        told["learned"] = imported
    signs = {"view": 0, "purchase": 1, "return": -1}
    told["revenue"] = round(sum(signs[each["type"]] * each["value"] for each in _listed(visitors, EVENTS, "events")), 2)
    stats["revenue"] = round(stats["revenue"]["total"], 2)
    for name, count in told.items():
        if stats[name] != count:
            yield f"{name} miscounted", f"{api.name}: /stats says {stats[name]}, clients were told {count}"


def _check_experiment(api, rows):
    """Its users are the ids that the stored rounds were served to, and its sums those of its participants."""
    (users,) = rows(f"SELECT count(DISTINCT coalesce(origin, user_id)) FROM rounds WHERE {OF_BANDIT}")[0]
    (revenue,) = rows(f"SELECT sum(revenue) FROM participants WHERE {OF_BANDIT} AND revenue > 0")[0]
    results = api.call("GET", "/experiments/test")["results"].values()
    found = (
        sum(each["users"] for each in results),
        sum(each["users"] * (each["revenue_per_user"] or 0) for each in results),
    )
    if found[0] != users or abs(found[1] - (revenue or 0)) > 0.005:
        yield "experiment miscounted", f"{api.name}: {found}, and not {(users, revenue)}"


def _check_served_histories(cluster, bandit, visitors):
    """Through the caches, of the latest visitors."""
    erased = [(each.user, 0, 0) for each in visitors if each.is_erased]
    merged = [(each.guest, 0, 0) for each in visitors if each.guest != each.user]
    staying = [
        (each.user, len({event["item_id"] for event in _listed([each], EVENTS, "events")}), float("inf"))
        for each in _staying(visitors)
    ]
    for user, least, most in (each for kind in (erased, merged, staying) for each in kind[-ASKED_AFTER:]):
        for replica in cluster.replicas:
            if not least <= replica.api(bandit).recommend(user_id=user, preview=True)["history_items"] <= most:
                yield "wrong history served", user


def _check_pulses(cluster, bandit, rows):
    """A user counts once for an item's strong events, and once for its weak ones. Imports wait for a build."""
    query = f"SELECT item_id, coalesce(origin, user_id), type, reward FROM events WHERE {OF_BANDIT}"
    weights = Settings().weights_by_type
    takings = {
        (item, user, (weights[kind] if kind else reward) >= STRONG_WEIGHT)
        for item, user, kind, reward in rows(query)
        if (weights[kind] if kind else reward) > 0
    }
    expected, ids = Counter(item for item, *_ in takings), list(cluster.shop.products)

    def differences(api):
        answers = (
            api.recommend(only=ids[n : n + 100], k=100, preview=True, debug=True) for n in range(0, len(ids), 100)
        )
        found = {item["id"]: item.get("users", 0) for answer in answers for item in answer["debug"]["items"]}
        return [(item, found[item], expected[item]) for item in ids if abs(found[item] - expected[item]) > 0.01]

    for replica in cluster.replicas * 2:  # a replica's workers take turns
        deadline = time.monotonic() + 2
        while (wrong := differences(replica.api(bandit))) and time.monotonic() < deadline:
            time.sleep(0.2)
        yield from (("wrong pulse", (bandit, *each)) for each in wrong)


def _check_learning(api, rows, visitors, ever_learned):
    def by_slot(query):
        return {f"{round_id} {slot}": reward for round_id, slot, reward in rows(query)}

    promised = {write.sighting.key: write.body["reward"] for write in _rewards(_staying(visitors))}
    stored = by_slot(f"SELECT round_id, slot, sum(reward) FROM rewards WHERE {OF_BANDIT} AND NOT late GROUP BY 1, 2")
    yield from _compare(promised, stored, "reward")

    rounds = {round_id for (round_id,) in rows(f"SELECT id FROM rounds WHERE {OF_BANDIT}")}
    # An erasure may come before or after the trainer.
    due, erased = dict(promised), {key for key in ever_learned if key.split()[0] not in rounds}
    if (default := BANDITS[api.name].get("default_reward")) is not None:
        due = {f"{round_id} {slot}": default for round_id in rounds for slot in range(SLATE)} | promised
    else:
        yield from (("label invented", key) for key in erased - {each.sighting.key for each in _rewards(visitors)})
    yield from _compare(due, by_slot(f"SELECT round_id, slot, reward FROM labels WHERE {OF_BANDIT}"), "label")

    # The model counts what it was trained on by itself, so this does not rest on the service's own books.
    stats, total = api.stats(), len(due.keys() | erased)
    file = api.request("GET", f"/models/{stats['model_version']}/file").content
    in_model = read_model(file, torch.device("cpu")).labels_learned
    for source, learned in (("/stats", stats["learned"]), ("the model", in_model)):
        if learned != total:
            kind = "learned twice" if learned > total else "not learned"
            yield kind, f"{api.name}: {source} counts {learned} labels, and {total} were due"


def _staying(visitors):
    return [visitor for visitor in visitors if not visitor.is_erased]


def _rewards(visitors, answers=COUNTED):
    return [write for visitor in visitors for write in visitor.sent(REWARD) if write.answers in answers]


def _listed(visitors, route, field):
    return [each for visitor in visitors for write in visitor.sent(route) for each in write.body[field]]


def _compare(expected, actual, what):
    for key in expected.keys() | actual.keys():
        if key not in actual:
            yield f"{what} lost", key
        elif key not in expected:
            yield f"{what} invented", key
        elif abs(expected[key] - actual[key]) > 1e-9:
            yield f"{what} changed", (key, expected[key], actual[key])
