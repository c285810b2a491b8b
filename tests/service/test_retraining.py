"""A rebuild keeps what was learned, or says that it would not."""

import time

from tests.service.helpers import ABC, play, problem, scores
from tests.service.test_log import read_log

BRIEF_DAYS = 0.05 / 86_400


def leave_the_log(api, **settings):
    api.wait_until_learned()
    api.configure(retention_days=BRIEF_DAYS, **settings)
    time.sleep(0.15)
    api.prune()
    assert read_log(api) == []


def import_segments(api):
    """Each segment clicks only the item of its own name."""
    pairs = [(segment, item) for segment in ABC for item in ABC] * 30
    rows = [
        {"key": n, "context": {"segment": s}, "item_id": i, "reward": int(s == i)} for n, (s, i) in enumerate(pairs)
    ]
    api.call("POST", "/log", {"rows": rows})


def choices(api):
    return [max(ABC, key=scores(api, context={"segment": segment}).get) for segment in ABC]


def test_imported_rows_teach_a_rebuild_after_they_have_left_the_log(new_bandit):
    api = new_bandit(ABC, seed=0)
    import_segments(api)
    leave_the_log(api)
    api.call("POST", "/retrain")
    api.wait_until_learned()
    assert api.call("GET", "/models")["models"][0]["rebuilt"]
    assert choices(api) == ABC


def test_a_rebuild_that_would_forget_most_of_what_was_learned_needs_force(new_bandit):
    api = new_bandit(ABC, seed=0)
    import_segments(api)
    play(api, 10, dict.fromkeys(ABC, 0))
    leave_the_log(api, history_days=BRIEF_DAYS)
    assert "280 labels" in problem(api.request("POST", "/retrain"), 409, "would_forget", "force")
    problem(api.request("PUT", f"/bandits/{api.name}", {"seed": 1}), 409, "would_forget", "force")
    assert (api.stats()["retraining"], api.configure(epsilon=0)["seed"], choices(api)) == (False, 0, ABC)

    assert api.call("PUT", f"/bandits/{api.name}", {"seed": 1}, force=True)["seed"] == 1
    api.call("POST", "/retrain", {"force": True})
    api.wait_until_learned()
    assert choices(api) != ABC
    api.call("POST", "/retrain")  # there is nothing left to forget


def test_a_rebuild_needs_no_force_while_the_log_holds_most_of_what_was_learned(new_bandit):
    api = new_bandit(ABC)
    play(api, 5, dict.fromkeys(ABC, 0))
    leave_the_log(api)
    api.configure(retention_days=90)
    play(api, 6, dict.fromkeys(ABC, 0))
    api.wait_until_learned(11)
    assert api.call("POST", "/retrain")["status"] == "accepted"
